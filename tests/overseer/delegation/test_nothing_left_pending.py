"""An overseer that does as its guides say has nothing pending afterwards, and misses nobody else's change."""

import re

import pytest

from lab import runs
from lab.runs.messages import send
from observe.ledger.pending import pending_rows
from observe.rows import make_row
from overseer.eyes.own_changes import is_outcome, is_side_effect
from tests.support.agents import await_agent, set_mode
from tests.support.eyes import QUICK, let_the_eyes_look, wakes
from tests.support.work import as_seat, commit, project, report


class Overseer:
    def __init__(self, world):
        self.world, self.acknowledged = world, 0
        self.root = project(world, "t1", "t2", sections={"eyes": QUICK}, verify=[["sleep", "0.5"]])
        set_mode(world, "t1", "busy")  # Its coworkers stay at work until the test reports for them.
        world.run("start", "--scope", "project", cwd=self.root)

    def turn(self, *commands, meanwhile=lambda: None):
        """Take the wakes, run the commands, acknowledge those wakes, and return the keys that are still pending."""
        world, root, env = self.world, self.root, as_seat(self.root, runs.OVERSEER)
        let_the_eyes_look(root)
        await_agent(root, "idle")
        set_mode(world, "api", "busy")
        with runs.hold_seat(root):
            send(runs.latest(root).folder, "Carry on", "send")
        await_agent(root, "working")
        meanwhile()
        for command in commands:
            world.run(*command.split(), cwd=root, env=env, code=None)
        for wake in wakes(world)[self.acknowledged :]:
            world.run("ack", "--wake", re.search(r"--wake ([\w-]+)", wake)[1], cwd=root, env=env)
            self.acknowledged += 1
        let_the_eyes_look(root)
        left = [row.key for row in pending_rows(root)]
        set_mode(world, "api", "")
        return left


@pytest.mark.slow
def test_from_the_first_launch_to_the_prune(world):
    overseer = Overseer(world)
    root = overseer.root
    assert overseer.turn("work-on --task t1") == []
    commit(world, root.parent / "api.worktrees/t1")
    report(world, root, "t1")
    assert overseer.turn("process-reports", "handoff --task t1") == []
    report(world, root, "t1")
    assert overseer.turn("process-reports", "merge --task t1") == []
    world.run("hitl", "answer", world.json("hitl", "list", cwd=root)["cases"][0]["id"], "yes", cwd=root)
    assert overseer.turn("merge --task t1", "ship --task t1", "prune --yes", "task create Next") == []

    def the_captain_acts():
        world.run("task", "update", "t2", "--status", "blocked", cwd=root)

    assert overseer.turn("task create Another", meanwhile=the_captain_acts) == ["queue", "task:t2"]


def rows(key, open=False, **facts):
    return {key: make_row(key, "", "", facts, open=open)}


@pytest.mark.parametrize(("task", "open", "own"), [("t1", False, True), ("t1", True, False), ("t2", False, False)])
def test_a_row_of_another_task_or_with_a_next_step_is_no_outcome(task, open, own):
    assert is_outcome("coworker:w", {}, rows("coworker:w", open, task=task), {"t1"}) is own


@pytest.mark.parametrize(("status", "own"), [("applied", True), ("answered", False)])
def test_an_approval_that_the_command_applied_is_its_outcome_even_if_no_wake_told_of_the_answer(status, own):
    assert is_outcome("hitl:c", {}, rows("hitl:c", task="t1", kind="approval", status=status), {"t1"}) is own


@pytest.mark.parametrize(("ready", "own"), [([], True), (["t0", "t1"], True), (["t2"], False)])
def test_a_queue_that_gains_another_task_is_news(ready, own):
    before, after = (rows("queue", ready=each, handoffs=[], dispatch="asked") for each in (["t0"], ready))
    assert is_side_effect("queue", before, after, {"t1"}) is own


@pytest.mark.parametrize(("ready", "handoffs"), [([], ["t1"]), (["t2"], [])])
def test_a_queue_stays_pending_until_all_that_it_offers_is_launched(ready, handoffs):
    def queue(ready, handoffs):
        return rows("queue", bool(ready), ready=ready, handoffs=handoffs, dispatch="ready")

    before, midway = queue(["t1", "t2"], []), queue(ready, handoffs)
    assert not is_side_effect("queue", before, midway, {"t1"}) and not is_outcome("queue", before, midway, {"t1"})
    assert is_outcome("queue", midway, queue([], []), {*ready, *handoffs})
