"""`python -m tests.upgrade.make_fixture NAME` stores the state that a released commit writes, as `NAME.json`.

Each state is a lab with one project, whose work is midway. It needs a checkout with history.
"""

import json
import re
import sqlite3
import sys
import sysconfig
from contextlib import closing
from functools import partial
from pathlib import Path

from tests.support import autopilot, scouting
from tests.support import world as worlds
from tests.support.agents import scripted, set_mode
from tests.support.hosts import lab_with
from tests.support.plans import by_key, plan_file, task
from tests.support.spending import spend
from tests.support.trackers import write_task
from tests.support.work import commit
from tests.support.world import REPOSITORY, new_world, wait_until, write
from tests.upgrade.fixture import placeholders

TASKS = ("done", "merged", "approval", "reported", "working")


def install(world, version):
    """Install the commit in a new environment that borrows this one's dependencies. Return its folder."""
    source, prefix = world.folder / "released/source", world.folder / "released/venv"
    source.mkdir(parents=True)
    world.git(REPOSITORY, "archive", "-o", source / "all.tar", version)
    world.call("tar", "-xf", "all.tar", cwd=source)
    world.call(sys.executable, "-m", "venv", "--without-pip", prefix)
    write(next(prefix.glob("lib/*/site-packages")) / "released.pth", f"{source}\n{sysconfig.get_path('purelib')}\n")
    write(prefix / "bin/overseer", f'#!/bin/sh\nexec {prefix}/bin/python -P -m overseer "$@"\n').chmod(0o755)
    assert world.call(prefix / "bin/python", "-Pc", "import lab; print(lab.__file__)").startswith(str(source))
    return prefix


def advance(world, root, task):
    """Take a task as far as its name says."""

    def overseer(*args, **options):
        return world.json(*args, cwd=root, code=None, **options)

    def report(role, summary):
        (run,) = root.glob(f".ace-local/overseer/runs/{role}-{task}-1/0*")
        world.run("report", "--result", "success", "--summary", summary, cwd=worktree, env={"OVERSEER_RUN": str(run)})

    set_mode(world, task, "busy" if task == "working" else "")
    worktree = overseer("work-on", "--task", task)["worktree"]
    commit(world, worktree, f"{task}.txt")
    if task == "working":
        return
    report("worker", "Done.")
    if task == "reported":
        return
    overseer("process-reports")
    overseer("handoff", "--task", task)
    report("reviewer", "Looks right.")
    overseer("process-reports")
    case = overseer("merge", "--task", task)["case"]
    if task == "approval":
        return
    overseer("hitl", "answer", case, "yes")
    assert overseer("merge", "--task", task)["status"] == "merged"
    if task == "merged":
        assert overseer("ship", "--task", task, "--no-wait")["status"] == "running"
        wait_until(lambda: list(root.glob(f".ace-local/overseer/jobs/{task}/*step*/result.json")))
    else:
        assert overseer("ship", "--task", task)["status"] == "done"


def by_hand(world):
    """Five tasks, each at another stage."""
    record = 'sleep 1; echo "$OVERSEER_TASK $0" >> "$TEST_WORLD/steps.log"'
    steps = [{"name": name, "command": ["sh", "-c", record, name]} for name in ("first", "second")]
    world.settings(world.home, scripted(eyes={}))
    work = {"max_active": 5, "verify": [["test", "-f", "README.md"]]}
    root = world.repo("api", {"work": work, "ship": {"steps": steps}})
    for name in TASKS:
        write_task(root, name, f"# Task {name}")
    lab = world.lab("api")
    world.run("start", "--scope", "lab", cwd=lab)
    for name in TASKS:
        advance(world, root, name)
    world.end()


def night(world, on_a_host=False):
    """A finished task, one that awaits approval after rework, a scan, and a plan whose second task is being worked."""
    step = {"name": "release", "command": ["sh", "-c", 'echo "$OVERSEER_TASK" >> "$TEST_WORLD/steps.log"']}
    settings = autopilot.settings(approval="captain", ship={"steps": [step]})
    own = {name: settings.pop(name) for name in ("harnesses", "profiles")}  # No commit may hold a path of this machine.
    world.settings(world.home, own | ({"hosts": {"box": {"command": [worlds.OVERSEER]}}} if on_a_host else {}))
    root = world.repo("api", settings)
    for name in ("done", "reworked"):
        write_task(root, name, f"# Task {name}")
    lab = world.lab("api")
    if on_a_host:
        lab_with(world, {"box": [root]})

    def overseer(*args):
        return world.json(*args, cwd=lab, code=None)

    def await_phase(task, phase):
        wait_until(lambda: overseer("why", f"api/{task}")["phase"] == phase, 120, every=0.5)

    autopilot.script(world, "worker-done-1", f"{spend(1.5)}; usual")
    autopilot.script(world, "reviewer-reworked-1", "report error 'It lacks a test.'")
    by_key(world, "worker", "second", 'touch "$TEST_WORLD/began"; await the-upgrade')
    scouting.scripts(world, [scouting.proposal()], ["new"])
    overseer("run", "api/done")
    await_phase("done", "awaiting_approval")
    overseer("approve", "api/done")
    await_phase("done", "done")
    overseer("task", "update", "api/reworked", "--note", "Mind the edge cases.")
    overseer("run", "api/reworked")
    await_phase("reworked", "awaiting_approval")
    world.run("scout", cwd=root)
    await_phase("scout-1", "done")
    tasks = task("first", project="api"), task("second", project="api", after=["first"])
    overseer("approve", overseer("plan", "submit", plan_file(world, *tasks))["id"])
    wait_until((world.folder / "began").exists, 120)
    world.run("pause", "--reason", "For the upgrade.", cwd=lab)
    world.end()


BUILDS = {"df3b5e3": by_hand, "b354b44": night, "b354b44-host": partial(night, on_a_host=True)}


def capture(world):
    root = world.folder / "api"
    tops = [root / ".ace-local", root / ".ace-tasks", world.folder / "lab", world.home / ".ace"]
    tops += [each for each in world.home.glob(".local/s*/overseer/*") if each.name not in ("bin", "log")]
    paths = sorted(path for top in tops for path in top.rglob("*") if path.is_file())
    files, databases = {}, {}
    for path in [*paths, world.folder / "steps.log"]:
        name = str(path.relative_to(world.folder))
        if path.name.endswith(("-wal", "-shm")):
            continue
        if path.read_bytes().startswith(b"SQLite"):
            with closing(sqlite3.connect(path)) as db:
                version = db.execute("PRAGMA user_version").fetchone()[0]
                databases[name] = ["PRAGMA journal_mode = WAL;", *db.iterdump(), f"PRAGMA user_version = {version};"]
        else:
            files[name] = path.read_text()
    worktrees = {
        str(tree.relative_to(world.folder)): world.git(tree, "branch", "--show-current")
        or world.git(tree, "rev-parse", "HEAD")
        for tree in sorted(world.folder.glob("api.worktrees/*"))
    }
    history = world.git(root, "fast-export", "--branches") + "\n"
    return {"history": history, "worktrees": worktrees, "files": files, "databases": databases}


def main(fixture):
    with new_world() as world:
        worlds.OVERSEER = str(install(world, fixture.partition("-")[0]) / "bin/overseer")
        BUILDS[fixture](world)
        text = json.dumps(capture(world), indent=1)
        for name, value in placeholders(world).items():
            text = text.replace(value, name)
    text = re.sub(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", "an earlier boot", text)
    Path(__file__).with_name(f"{fixture}.json").write_text(text + "\n")


if __name__ == "__main__":
    main(sys.argv[1])
