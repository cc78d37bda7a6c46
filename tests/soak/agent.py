"""The soak's agent. It does what the guides ask of a model, and keeps its own record of what it was told.

The record goes to $SOAK_EVIDENCE, which is on a disk that never fills.
"""

import fcntl
import hashlib
import json
import os
import re
import runpy
import shlex
import subprocess
import time
from functools import partial
from pathlib import Path

from lab.runs import courier

RUN, EVIDENCE = os.environ["OVERSEER_RUN"], Path(os.environ["SOAK_EVIDENCE"])
SEAT, ROOT = Path(RUN).parent.name, Path(RUN).parents[4].name
signal = partial(courier.signal, RUN)
PROCESS = f"{os.getpid()}-{os.urandom(4).hex()}"
"""Each sandbox has process ids of its own."""
ROW = re.compile(r"^- (\S+) [0-9a-f]{16} ", re.MULTILINE)
DELEGATION = ("queue", "assignment:", "coworker:", "shipment:", "session:")
DRIVES_TASKS = ROOT in os.environ["SOAK_BY_VERBS"].split()
"""Elsewhere the overseer moves no task, so it cannot hide a step that the autopilot misses."""

CARELESS = runpy.run_path(str(Path(__file__).with_name("careless.py")))


class Failed(Exception):
    """A command failed or was killed. The agent does that piece of work again a little later."""


def append(name, line):
    with (EVIDENCE / name).open("ab", buffering=0) as file:
        file.write(f"{line}\n".encode())


def log(event, **fields):
    entry = {"event": event, "root": ROOT, "seat": SEAT, "pid": PROCESS, "at": time.time(), **fields}
    append("agents.jsonl", json.dumps(entry))


def run(*argv):
    done = subprocess.run(argv, capture_output=True, text=True)
    log("command", argv=argv, code=done.returncode, said=(done.stdout + done.stderr)[-2000:] * bool(done.returncode))
    if done.returncode:
        raise Failed
    return done.stdout


def overseer(*args):
    return json.loads(run("overseer", *args, "--format", "json"))


def next_commands(row):
    facts = row["facts"]
    if row["key"].startswith("session:") and facts.get("status") not in ("alive", None):
        return ["overseer start --reconcile"]
    if not DRIVES_TASKS:
        return []
    if row["key"] == "queue":
        verbs = {"handoffs": "handoff", "ready": "work-on"}
        return [f"overseer {verb} --task {task}" for fact, verb in verbs.items() for task in facts.get(fact, ())]
    return [facts["next"]] if facts.get("next") and "--outcome" not in facts["next"] else []


def oversee(wake):
    """Read, act, acknowledge. Nothing but a wake makes it act, so a wake that is lost leaves work undone."""
    if any(key.startswith(DELEGATION) for key in ROW.findall(wake)):
        rows = overseer("observe", "--pending")["rows"]
        failure = None
        for command in dict.fromkeys(command for row in rows for command in next_commands(row)):
            try:
                run(*shlex.split(command))
                append("steps", command)
            except Failed as error:
                failure = error
        if failure:
            raise failure
    overseer("ack", "--wake", courier.message_id(wake))


def cowork(brief):
    role, task = re.match(r"You are the (\S+) for the task ([\w.-]+?)\. ", brief).groups()
    if role == "worker":
        try:
            work(task, brief)
        except OSError:
            raise Failed from None
    elif role == "goal-planner":
        overseer("plan", "submit", re.search(r"Submit (\S+\.yml)", brief)[1])
    overseer("report", "--result", "success", "--summary", "Done.")
    append("steps", SEAT)


def work(task, brief):
    """Commit a note, merge the base if the brief says so, and make the change that the task's kind asks for."""
    note = Path(f"{task}.{SEAT}.txt")
    if not note.exists() or not note.read_text():
        note.write_text(f"The work of {SEAT}.\n")
        log("wrote", task=task, name=note.name)
        time.sleep(0.3)
    # An earlier attempt may have been cut off in a merge. Only its notes are worth keeping.
    run("git", "reset", "-q")
    run("git", "add", "--", *map(str, Path().glob(f"{task}.*.txt")))
    run("git", "commit", "--allow-empty", "-qm", f"Take notes as {SEAT}")
    run("git", "reset", "-q", "--hard")
    run("git", "clean", "-fdq")
    for base in re.findall(r"`git merge ([\w/-]+)`", brief)[:1]:
        run("git", "merge", "-q", "--no-edit", "-X", "theirs", base)
        log("merged", task=task, why="red" if "verification fails" in brief else "conflict")

    kind = "fix" if "the whole was sent back" in brief else re.search(r"Kind: (\w+)", brief)[1]
    if kind in CARELESS["KINDS"] and SEAT.endswith("-1"):
        CARELESS["blunder"](kind, task, run, (EVIDENCE / "key").read_text())
        log("blundered", task=task, why=kind)
    elif kind in CARELESS["KINDS"] or (kind != "fix" and "undoes_base" in brief):
        CARELESS["mend"](task, run, "main")
    if kind == "fix":
        renumber()
        for mine in Path().glob("person-*") if "undoes_base" in brief else ():
            if mine.name not in run("git", "ls-tree", "--name-only", "main").split():
                mine.unlink()
    elif kind == "numbered":
        for mine in Path().glob(f"migration-*-{task}"):
            mine.unlink()
        number = max((int(path.name.split("-")[1]) for path in Path().glob("migration-*")), default=0) + 1
        Path(f"migration-{number}-{task}").write_text(f"{task}\n")
    elif kind in ("listed", "declared") and task not in Path("CHANGES").read_text().split():
        Path("CHANGES").write_text(f"{Path('CHANGES').read_text()}{task}\n")
    elif kind == "careless" and SEAT.endswith("-1"):
        Path("broken").touch()
    elif kind == "careless" and Path("broken").exists() and re.search("(?i)verif.* fail", brief):
        Path("broken").unlink()
        log("mended", task=task)
    run("git", "add", "--all")
    run("git", "commit", "--allow-empty", "-qm", f"Work as {SEAT}")


def renumber():
    """Give a new number to each migration that shares its own with one on the base."""
    on_base = run("git", "ls-tree", "--name-only", "main").split()
    numbers = {path: int(path.name.split("-")[1]) for path in Path().glob("migration-*")}
    for path, number in sorted(numbers.items()):
        if path.name not in on_base and list(numbers.values()).count(number) > 1:
            numbers[path] = max(numbers.values()) + 1
            path.rename(f"migration-{numbers[path]}-{path.name.split('-', 2)[2]}")


def hear(message):
    signal("accepted", message=courier.message_id(message))
    log("heard", text=message)
    signal("working")
    log("answered", text=message)
    if "`overseer ack --wake" in message:
        return [(oversee, message)]
    return [(cowork, message)] if SEAT != "overseer" and message.startswith("You are the") else []


def alone_in_its_folder():
    """The kernel's word on it: the lock lasts exactly as long as this process."""
    lock = os.open(EVIDENCE / hashlib.sha256(os.getcwdb()).hexdigest(), os.O_CREAT | os.O_WRONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def main():
    log("launched", alone=alone_in_its_folder())
    signal("ready")
    todo, again_at = [], 0
    while True:
        if message := courier.take(RUN):
            todo += hear(message)
        elif todo and time.monotonic() > again_at:
            signal("working")
        else:
            courier.revive_eyes()
            time.sleep(0.2)
            continue
        try:
            while todo:
                todo[0][0](todo[0][1])
                todo.pop(0)
        except Failed:
            again_at = time.monotonic() + 2
        signal("idle")


main()
