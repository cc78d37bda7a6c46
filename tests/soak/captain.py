"""The person's commands during the soak. Any of them may be killed, or meet a full disk."""

import json
import threading
from contextlib import contextmanager, suppress

START = ("start", "--scope", "lab")


def command(site, *args, cwd):
    with site.world.spawn(*args, cwd=cwd) as process:
        stdout, stderr = process.communicate()
    with (site.evidence / "captain.log").open("a") as log:
        print(f"$ overseer {' '.join(args)}, in {cwd}: exit {process.returncode}", file=log)
        print(stdout + stderr if process.returncode else stderr, file=log)
    return stdout


def start(site):
    command(site, *START, cwd=site.lab)


def decide(site):
    """Approve each merge, and say what became of each step that was cut short. Everything else is the agents' job."""
    with suppress(ValueError, KeyError):
        for need in json.loads(command(site, "status", "--format", "json", cwd=site.lab))["needs"]:
            if need["kind"] == "approval":
                command(site, "hitl", "answer", need["subject"], "yes", cwd=need["cwd"])
            elif need["kind"] == "step_unknown":
                outcome = "passed" if need["subject"] in site.released() else "failed"
                command(site, "ship", "--task", need["subject"], "--outcome", outcome, cwd=need["cwd"])


def prune(site):
    """In one of the projects that have a worktree."""
    if trees := sorted(site.world.folder.glob("*.worktrees/*"), key=lambda tree: tree.name not in site.released()):
        command(site, "prune", "--yes", cwd=trees[0].parent.with_suffix(""))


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
