"""Restore what `make_fixture.py` stored into a test's world."""

import hashlib
import json
import sqlite3
import subprocess
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

from lab.system.processes import identify
from overseer.link.wiring import _machine_id
from tests.support import world as worlds
from tests.support.agents import AGENT
from tests.support.autopilot import COWORKER
from tests.support.world import write


def placeholders(world):
    programs = {"<OVERSEER>": worlds.OVERSEER, "<PYTHON>": AGENT[0], "<AGENT>": AGENT[-1], "<COWORKER>": COWORKER}
    satellite = hashlib.sha256(f"{_machine_id()}\0{world.folder / 'lab'}\0box".encode()).hexdigest()[:16]
    return programs | {"<SATELLITE>": satellite, "<WORLD>": str(world.folder)}


def restore(world, name):
    """Return the lab and its project. No process of the stored state is alive."""
    text = Path(__file__).with_name(f"{name}.json").read_text()
    for placeholder, value in placeholders(world).items():
        text = text.replace(placeholder, value)
    stored = json.loads(text)
    root = world.folder / "api"
    world.git(world.folder, "init", "-q", root)
    subprocess.run(
        ["git", "fast-import", "--quiet"], cwd=root, env=world.env, input=stored["history"].encode(), check=True
    )
    world.git(root, "reset", "-q", "--hard")
    for name, head in stored["worktrees"].items():
        world.git(root, "worktree", "add", "-q", world.folder / name, head)
    for name, content in stored["files"].items():
        write(world.folder / name, content)
    world.distrust()  # What an earlier release ran with is trusted as it stands.
    world.confine(**world.sandbox)
    for name, statements in stored["databases"].items():
        with closing(sqlite3.connect(world.folder / name)) as db:
            db.executescript("\n".join(statements))
    for run in world.folder.glob("*/.ace-local/overseer/runs/*/0*"):
        (run / "inbox").mkdir(exist_ok=True)
    return world.folder / "lab", root


def revive(world, root, seat, cwd):
    """Put a live agent behind a stored run, as if it had been running since before the upgrade."""
    (run,) = root.glob(f".ace-local/overseer/runs/{seat}/0*")
    window = [
        "-d",
        "-s",
        seat,
        "-c",
        cwd,
        "-e",
        f"OVERSEER_RUN={run}",
        "-P",
        "-F",
        "#{pane_pid} #{pane_id} #{socket_path}",
    ]
    pid, pane, server = world.tmux("new-session", *window, *AGENT).split()
    live = {"process": asdict(identify(int(pid))), "pane": pane, "server": server}
    write(run / "run.json", json.dumps(json.loads((run / "run.json").read_text()) | live))
