"""Setting up and questioning the scripted agent in `agent.py`."""

import json
import os
import signal
import sys
from pathlib import Path

from lab import runs
from lab.runs.state import read_state
from tests.support.world import OVERSEER, wait_until, write

AGENT = [sys.executable, "-I", str(Path(__file__).with_name("agent.py"))]


def scripted(*args, profile=None, **sections):
    """Settings whose overseer is the scripted agent. The eyes are off unless `eyes` is given."""
    return {
        "harnesses": {"scripted": {"command": [*AGENT, *args]}},
        "profiles": {"overseer-default": {"harness": "scripted", **(profile or {})}},
        "eyes": {"enabled": False},
        **sections,
    }


def set_mode(world, name, mode):
    write(world.folder / "mode.tmp", mode).replace(world.folder / f"{name}.mode")


def _log(world, name, field):
    path = world.folder / "agents.jsonl"
    entries = [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []
    return [entry for entry in entries if field in entry and name in (None, entry["name"])]


def launches(world, name=None):
    return _log(world, name, "argv")


def heard(world, name=None):
    return [entry["message"] for entry in _log(world, name, "message")]


def state(root, seat=runs.OVERSEER):
    return read_state(runs.latest(root, seat))


def await_agent(root, agent, seat=runs.OVERSEER, timeout=60):
    wait_until(lambda: runs.latest(root, seat) and state(root, seat).agent == agent, timeout)


def kill_agent(root, seat=runs.OVERSEER):
    os.kill(runs.latest(root, seat).process.pid, signal.SIGKILL)
    await_agent(root, "dead", seat)


def in_terminal(world, *args, cwd, size=(120, 40)):
    """Run `overseer ARGS` on a real terminal that is not a tmux pane as far as it can tell.

    Returns a function that runs a tmux command on the server which lends the terminal.
    """

    def outer(*command):
        return world.tmux("-L", "terminal", *command)

    name = f"t{len(world.tmux('-L', 'terminal', 'ls', check=False).splitlines())}"
    script = 'unset TMUX TMUX_PANE; "$@"; echo "exit $?"; exec sleep 600'
    window = ["-s", name, "-x", size[0], "-y", size[1], "-c", cwd]
    outer("new-session", "-d", *window, "sh", "-c", script, "sh", OVERSEER, *args)
    return lambda verb, *rest: outer(verb, "-t", f"={name}:", *rest)


def await_screen(terminal, text, timeout=60):
    """The screen of an `in_terminal`, once it shows `text`."""
    return wait_until(
        lambda: text in (screen := terminal("capture-pane", "-p", "-J", "-S", "-200")) and screen, timeout
    )
