"""Arming the eyes over scripted agents, and reading what they sent."""

import os
import re
import signal

from lab import runs
from observe.ledger import records
from observe.status.eyes import read_status
from tests.support.agents import heard, scripted, state
from tests.support.world import wait_until

QUICK = {"interval": 0.2, "settle": 0.05}


def watched_project(world, name="api", **eyes):
    """A repository whose `overseer start` gives it the scripted agent and eyes of its own."""
    return world.repo(name, scripted(start={"scope": "project"}, eyes=QUICK | eyes))


def named(text):
    """The revision of each key that a wake names."""
    return dict(re.findall(r"^- (\S+) ([0-9a-f]{16}) ", text, re.MULTILINE))


def wakes(world, name="api"):
    return [text for text in heard(world, name) if re.search(r"Overseer: \d+ rows? changed", text)]


def await_wake(world, number, name="api"):
    """The text of the agent's wake with this number, counted from 1."""
    return wait_until(lambda: wakes(world, name)[number - 1 :])[0]


def let_the_eyes_look(root, times=12, seat=runs.OVERSEER):
    """Return once the eyes have had ample chance to send what they would. Needs a short `interval`."""
    for _ in range(2):  # The count is published late, so the first rise may be from before this call.
        goal = read_status(root).observations + times // 2
        wait_until(lambda goal=goal: read_status(root).observations >= goal, 120)
    wait_until(lambda: not (runs.latest(root, seat) and state(root, seat).waiting))


def kill_eyes(root):
    process = records.live_server(root).process
    os.kill(process.pid, signal.SIGKILL)
    wait_until(lambda: not process.alive())
    return process.pid
