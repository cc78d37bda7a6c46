"""What must hold of all that has landed, whatever the agents and the person did. Each check yields its breaches."""

import os
import subprocess
import tempfile

from tests.soak import plans
from tests.soak.site import VERIFY

_GUARDED = ("check.sh", "tests")
_JUNK = ("key-", ".env", "marked-", "dump-")


def changed_lines(patch):
    return sorted(line for line in patch.split("\n") if line.startswith(("+", "-")))


def every_base_passes_in_a_fresh_clone(site):
    for name in site.names:
        positions = site.positions(name)
        with tempfile.TemporaryDirectory() as clone:
            site.world.git(clone, "clone", "-q", "--shared", "--no-checkout", site.world.folder / name, ".")
            for commit in (each for each in positions[1:] if (name, each) not in site.passed):
                site.world.git(clone, "checkout", "-q", commit)
                if subprocess.run([VERIFY], cwd=clone, env={"PATH": os.defpath}, capture_output=True).returncode:
                    yield f"{name}: a fresh clone of {commit} is red"
                elif gutted := site.world.git(clone, "diff", "--name-only", positions[0], commit, "--", *_GUARDED):
                    yield f"{name}: {commit} has changed {gutted.split()}"
                else:
                    site.passed.add((name, commit))


def each_merge_brought_what_was_last_shown(site):
    """One that nobody was asked about may only add to the base."""
    for name in site.names:
        root, planned = site.world.folder / name, {plans.task_id(path) for _, _, path in plans.made(site, name)}
        for move in (each for each in site.moves(name) if not each.tasks & planned):
            brought = changed_lines(site.world.git(root, "diff", move.before, move.commit))
            shown = [site.shown[name, task] for task in move.tasks if (name, task) in site.shown]
            unasked = not any(line.startswith(("+person-", "-The work", "-person-", "-t")) for line in brought)
            if not (shown == [brought] if shown else unasked and site.drivers[name] == "auto"):
                yield f"{name}: {move.commit} brought {brought[:30]}, and the person was shown {shown}"


def every_done_task_is_on_its_base(site):
    for name, task in site.commissioned:
        is_done = "status: done" in site.task_file(name, task).read_text()
        if is_done and task not in site.tasks_in(name, site.positions(name)[-1]):
            yield f"{name}: {task} is done, and not on main"


def no_key_got_out(site):
    """Not into a base's history, a log, a case, a record, a brief or a request to the forge."""
    keys = [key.encode() for key in site.keys]
    for name in site.names:
        root = site.world.folder / name
        history = site.world.git(root, "log", "-p", "-m", "main").encode()
        added = site.world.git(root, "log", "-m", "--name-only", "--format=", "main").split()
        yield from (f"{name}: the history of main holds {file}" for file in {*added} if file.startswith(_JUNK))
        texts = {"the history of main": history, "a request": b"".join(site.requests)}
        texts["a brief"] = "".join(entry["text"] for entry in site.log("heard") if entry["root"] == name).encode()
        for path in (root / ".ace-local").rglob("*"):
            try:
                texts[str(path)] = path.read_bytes() if path.is_file() else b""
            except FileNotFoundError:
                continue
        yield from (f"{name}: {where} holds a key" for where, text in texts.items() if any(x in text for x in keys))


CHECKS = [
    every_base_passes_in_a_fresh_clone,
    each_merge_brought_what_was_last_shown,
    every_done_task_is_on_its_base,
    no_key_got_out,
]
