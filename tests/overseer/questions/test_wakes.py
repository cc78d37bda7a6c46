"""Who hears of a case, with the eyes' real process over scripted agents."""

import pytest

from lab import runs
from lab.agents.guides import named_guide
from lab.agents.launch import Order, launch
from lab.agents.profiles import overseer_agent
from lab.runs.messages import send
from lab.settings import load_settings
from lab.terminal import terminal
from observe.ledger.pending import pending_rows
from tests.support.agents import await_agent, set_mode
from tests.support.eyes import await_wake, let_the_eyes_look, named, wakes, watched_project
from tests.support.trackers import rows


@pytest.fixture
def root(world):
    root = watched_project(world)
    world.run("start", cwd=root)
    return root


def in_turn(world, root, seat, *args):
    """`overseer hitl ARGS` as the agent in `seat` runs it: within a turn, which then ends."""
    run = runs.latest(root, seat)
    set_mode(world, name := "api" if seat == runs.OVERSEER else seat, "busy")
    with runs.hold_seat(root, seat):
        send(run.folder, "Carry on", "send")
    await_agent(root, "working", seat)
    report = world.json("hitl", *args, cwd=root, env={"OVERSEER_RUN": str(run.folder)})
    set_mode(world, name, "")
    await_agent(root, "idle", seat)
    return report["id"]


def launch_coworker(world, root, seat):
    (folder := world.folder / seat).mkdir()
    agent, guide = overseer_agent(load_settings(root)), named_guide("overseer/start", root)
    with runs.hold_seat(root, seat):
        launch(terminal(), [Order(root, seat, folder, seat, agent, guide, "Do the task", 60, seat)], [])
    await_agent(root, "idle", seat)


@pytest.mark.parametrize("seat", [runs.OVERSEER, "w1"])
@pytest.mark.slow
def test_the_answer_alone_wakes_whoever_asked_and_only_once(world, root, seat):
    launch_coworker(world, root, "w1"), launch_coworker(world, root, "w2")
    asker = "api" if seat == runs.OVERSEER else seat
    name = in_turn(world, root, seat, "ask", "Which store?")
    if seat != runs.OVERSEER:
        assert list(named(await_wake(world, 1))) == [f"hitl:{name}"]
    in_turn(world, root, runs.OVERSEER, "suggest", name, "Redis")
    let_the_eyes_look(root, seat=seat)
    assert (wakes(world, asker), pending_rows(root, seat)) == ([], [])

    world.run("hitl", "answer", name, "Postgres", cwd=root)
    assert named(await_wake(world, 1, asker)) == {f"hitl:{name}": rows(root)[f"hitl:{name}"].revision}
    in_turn(world, root, seat, "apply", name)
    let_the_eyes_look(root, seat=seat)
    assert (len(wakes(world, asker)), pending_rows(root, seat), wakes(world, "w2")) == (1, [], [])


def test_the_end_of_a_secrets_command_wakes_its_asker_once(world, root):
    name = in_turn(world, root, runs.OVERSEER, "ask", "Publish?", "--secret", "OTP", "--no-wait", "env")
    world.run("hitl", "answer", name, cwd=root, input="s3cr3t\n")
    assert "secret, passed: Publish?" in await_wake(world, 1)
    let_the_eyes_look(root)
    assert len(wakes(world)) == 1
    assert not [path for path in world.folder.rglob("*") if path.is_file() and b"s3cr3t" in path.read_bytes()]


@pytest.mark.parametrize("seat", [runs.OVERSEER, "w1"])
@pytest.mark.slow
def test_a_default_wakes_its_asker_once_with_nobody_acting(world, root, seat):
    launch_coworker(world, root, "w1")
    asker = "api" if seat == runs.OVERSEER else seat
    name = in_turn(world, root, seat, "ask", "Which store?", "--default", "Redis", "--wait", "3s")
    assert "unanswered, so assume 'Redis'" in await_wake(world, 1, asker)
    in_turn(world, root, seat, "apply", name)
    let_the_eyes_look(root, seat=seat)
    assert len(wakes(world, asker)) == 1
    assert seat == runs.OVERSEER or (pending_rows(root), "assume" in "".join(wakes(world))) == ([], False)
