"""The person's commands during the soak. Any of them may be killed, or meet a full disk."""

import json
import shlex
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from lab.cases import load_cases
from lab.work.flags import Flag
from tests.soak import evidence, plans

START = ("start", "--scope", "lab")
_MENDED_BY_THEIR_COMMAND = ("step_failed", "work_failed", "shipping_held")


def command(site, *args, cwd):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with site.hands:
        argv, began = [site.python, "-P", "-m", "overseer", *args], time.time()
        process = subprocess.Popen(argv, cwd=cwd, env=site.world.env, text=True, stdin=subprocess.DEVNULL, **pipes)
        site.commands.add(process)
    stdout, stderr = process.communicate()
    site.commands.discard(process)
    with (site.evidence / "captain.log").open("a") as log:
        print(f"{began:.3f} $ overseer {' '.join(args)}, in {cwd}: exit {process.returncode}", file=log)
        print(stdout + stderr if process.returncode else stderr, file=log)
    return subprocess.CompletedProcess(args, process.returncode, stdout, stderr)


@contextmanager
def undivided(site):
    """Let the person's other commands end, and begin no more of them."""
    with site.hands:
        while site.commands:
            time.sleep(0.05)
        yield


def needs(site):
    with suppress(ValueError, KeyError):
        return json.loads(command(site, "status", "--format", "json", cwd=site.lab).stdout)["needs"]
    return []


def start(site):
    command(site, *START, cwd=site.lab)


def hand_over(site):
    """Name each new task to `run` until one such command has succeeded."""
    for name, task in list(site.commissioned):
        due = site.drivers[name] == "run" and task not in site.handed and task in site.open_tasks(name)
        if due and not command(site, "run", f"{name}/{task}", cwd=site.lab).returncode:
            site.handed.add(task)


def propose(site):
    """Submit each new plan, or its goal, until one such command has succeeded."""
    for plan in [plan for plan in site.plans if not plan.id]:
        done = command(site, *plan.command, "--format", "json", cwd=site.lab)
        if not done.returncode:
            plan.id = json.loads(done.stdout)["id"]


def _verdict(site, need):
    """Read the diff, and refuse whatever has a flag that asks."""
    if need["cwd"] == str(site.lab):
        return (answer := plans.answer(site, need["subject"])) and ["hitl", "answer", need["subject"], answer]
    root = Path(need["cwd"])
    task = next((case.task for case in load_cases(root).items if case.id == need["subject"]), "")
    about, shown = (command(site, "diff", task, *more, cwd=root) for more in (("--format", "json"), ()))
    if about.returncode or shown.returncode:
        return None
    if flags := [each["kind"] for each in json.loads(about.stdout)["flags"] if Flag(**each).asks]:
        return ["reject", task, "--reason", f"Mend this: {', '.join(flags)}"]
    site.shown[root.name, task] = evidence.changed_lines(shown.stdout)
    return ["approve", task]


def decide(site):
    """Approve each merge, rule on each step that was cut short, and restart what the autopilot has given up on."""
    for need in needs(site):
        kind, subject = need["kind"], need["subject"]
        if kind == "approval":
            if not (args := _verdict(site, need)):
                continue
        elif kind == "step_unknown":
            outcome = "passed" if (need["project"], subject) in site.releases() else "failed"
            args = ["ship", "--task", subject, "--outcome", outcome]
        elif kind in _MENDED_BY_THEIR_COMMAND and not site.is_moved_by_verbs(need["project"], subject):
            args = shlex.split(need["command"])[1:]
        else:
            continue
        if not command(site, *args, cwd=need["cwd"]).returncode:
            site.needs_met[kind] += 1


def prune(site):
    """In one project that has a released task's worktree. The autopilot prunes its own."""
    trees = (tree for tree in site.world.folder.glob("*.worktrees/*") if tree.name in site.released())
    for tree in trees:
        root = tree.parent.with_suffix("")
        if site.is_moved_by_verbs(root.name, tree.name):
            command(site, "prune", "--yes", cwd=root)
            return


@contextmanager
def every(seconds, chore, site):
    """Repeat a chore in the background. On leaving, the round under way is finished."""
    over = threading.Event()

    def repeat():
        while not over.wait(seconds):
            chore(site)

    (thread := threading.Thread(target=repeat, daemon=True)).start()
    try:
        yield
    finally:
        over.set()
        thread.join()
