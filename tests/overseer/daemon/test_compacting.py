"""An idle overseer whose context is full is asked to compact, once."""

import pytest

from lab import runs
from tests.support.autopilot import project, script
from tests.support.eyes import let_the_eyes_look
from tests.support.spending import spend
from tests.support.world import wait_until


@pytest.mark.slow
def test_a_full_overseer_is_asked_once_and_never_in_a_turn(world):
    root = project(world, eyes={"compact_at": 60, "interval": 0.1})
    script(world, "overseer", spend(0, context=70, context_limit=100))
    script(world, "overseer.next", "await end")
    world.run("start", "--scope", "project", cwd=root)
    request = runs.latest(root).folder / "compact"
    let_the_eyes_look(root)
    assert not request.exists()  # A new conversation would be no emptier.

    world.run("send", ".", "Think", cwd=root)
    let_the_eyes_look(root)
    assert not request.exists()
    (world.folder / "end").touch()
    wait_until(request.exists)
    request.unlink()
    let_the_eyes_look(root)
    assert not request.exists() and "70% full" in world.run("eyes", "log", cwd=root).stdout
