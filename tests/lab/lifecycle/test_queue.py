"""The merge queue and blame, as pure decisions."""

from dataclasses import replace

import pytest

from lab.lifecycle import steps
from lab.lifecycle.decide import decide
from lab.lifecycle.decisions import Ask, Do, Wait
from lab.lifecycle.merge_queue import MOST_TRIES, next_move
from lab.lifecycle.view import FailedLaunch, Queued, RedBase, Turn
from lab.work.notes import Notes, Trial
from tests.support.views import HANDED, NOW, config, job, queued, reviewed

AUTO = config("auto")
BEHIND = {"behind": True, "tree": "merged"}


def play(count, culprits=()):
    """Return the runs of `verify`, what landed and what went back. A tree is the set of its tasks."""
    waiting, landed, back, runs = list(range(count)), [], [], {}
    while waiting:
        trees = [frozenset([*landed, *waiting[: place + 1]]) for place in range(len(waiting))]
        queue = [Queued(reviewed(), "", "", "", result=runs.get(tree, "unknown")) for tree in trees]
        if queue[0].result == "red":
            back.append(waiting.pop(0))
            continue
        step = next_move(queue)
        tree = trees[step.count - 1]
        if isinstance(step, steps.Merge):
            assert runs[tree] == "green"
            landed, waiting = landed + waiting[: step.count], waiting[step.count :]
        else:
            assert tree not in runs or (step.count, runs[tree]) == (1, "green")
            if tree in runs:
                landed.append(waiting.pop(0))
            runs[tree] = "red" if tree & set(culprits) else "green"
    return len(runs), landed, back


def test_a_green_batch_takes_one_run():
    assert play(12) == (1, list(range(12)), [])


@pytest.mark.parametrize("culprit", range(12))
def test_only_the_culprit_goes_back_and_the_rest_land_in_order(culprit):
    runs, landed, back = play(12, [culprit])
    assert (landed, back) == ([each for each in range(12) if each != culprit], [culprit]) and runs <= 10


def test_several_culprits_are_each_found():
    assert play(9, [0, 4, 8])[1:] == ([1, 2, 3, 5, 6, 7], [0, 4, 8])


def test_on_a_red_base_each_task_is_tried_alone():
    assert next_move([Queued(reviewed(), "", "", "")] * 3, base_is_red=True) == steps.BeginTrial(count=1)


def test_nobody_overtakes_a_merge_that_is_being_verified_or_has_passed():
    running, passed = Turn(("t2",), job("running")), Turn(("t2",), until=NOW + 9)
    for turn in (running, passed):
        decision = decide(reviewed(turn=turn), AUTO, NOW)
        assert isinstance(decision, Wait) and "t2 is ahead" in decision.reason
    assert decide(reviewed(turn=passed), AUTO, NOW + 10).step == steps.Merge()


def test_a_base_that_keeps_moving_is_a_need_until_the_task_is_run_again():
    def after(wasted, **changes):
        trial = Trial("a", "older", "", "check", ("t1",), NOW - 5, wasted)
        return decide(reviewed(BEHIND, notes=Notes(trial=trial), **changes), AUTO, NOW)

    assert after(MOST_TRIES - 2).step == steps.BeginTrial()
    assert after(MOST_TRIES - 1).need == "shipping_held" and f"{MOST_TRIES} times" in after(MOST_TRIES - 1).reason
    assert after(MOST_TRIES - 1, handover=replace(HANDED, renewed_at=NOW)).step == steps.BeginTrial()


def test_a_red_base_blames_no_task():
    def on(**facts):
        base = RedBase("main", "0", "base.log", NOW - 1, **facts)
        return decide(reviewed(BEHIND, trial=job("failed"), red_base=base), AUTO, NOW)

    assert (on().need, on().step) == ("base_red", steps.MendBase("main", "base.log"))
    assert on(has_moved=True).step == steps.Verify()
    assert on(mender="t9").waits_for == "dependency"
    assert on(is_behind=True).step == steps.CatchUp()
    assert isinstance(decide(reviewed(BEHIND, trial=job("failed")), AUTO, NOW).step, steps.Rework)


def test_a_killed_check_is_a_need_and_no_rework():
    decision = decide(reviewed(BEHIND, trial=job("failed", killed=True)), AUTO, NOW)
    assert isinstance(decision, Ask) and "was killed" in decision.reason


def test_a_held_profile_launches_nothing():
    decision = decide(queued(launch_hold=FailedLaunch("fast", "claude", NOW, "Please log in")), AUTO, NOW)
    assert (decision.need, decision.awaited) == ("launch_failed", "fast") and "Please log in" in decision.reason


def test_short_memory_holds_a_check_but_not_a_merge():
    assert decide(reviewed(BEHIND, short_of_memory="it is short"), AUTO, NOW).waits_for == "slot"
    assert isinstance(decide(reviewed(short_of_memory="it is short"), AUTO, NOW), Do)
