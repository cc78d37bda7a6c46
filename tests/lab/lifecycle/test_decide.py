"""`decide`, as a table."""

import math
from dataclasses import replace

import pytest

from lab.capacity.slots import Hold
from lab.lifecycle.concerns import concerns
from lab.lifecycle.decide import decide, next_command
from lab.lifecycle.decisions import Ask, Do, Wait
from lab.lifecycle.view import Blocker, StepOutcome, TaskFacts, Turn
from lab.work.flags import Evidence, Flag
from lab.work.notes import Failure, Notes
from lab.work.shipment import Merge, Shipment, StepRun
from tests.support.views import HANDED, NOW, OPEN, case, config, having, job, queued, reviewed, work, working

YES = (case("c1", "yes", head="a"),)
MERGED = Shipment(merge=Merge("a", (), commit="m", at=5))
BEHIND = {"base": "1", "behind": True}


def waiting_for(state):
    return queued(facts=replace(OPEN, blockers=(Blocker("t0", state, "its dependency t0 is not done"),)))


def waiting_for_another_machine(seconds):
    facts = replace(OPEN, blockers=(Blocker("api/t0", "idle", "its dependency api/t0 is not done", distant=True),))
    return queued(facts=facts, handover=replace(HANDED, at=NOW - seconds))


def failing(count, at=NOW - 1, **more):
    return queued(notes=Notes(failure=Failure("launch", "", "No tmux.", count, at, "", **more)))


def reported(progress, verify=None):
    return queued(work=work("worker:reported", "reviewer:planned"), progress=progress, verify=verify)


def merged(step=None, **shipment):
    record = work("worker:succeeded", "reviewer:succeeded", shipment=replace(MERGED, **shipment))
    last = step and StepOutcome(StepRun("release", ("true",), "m", 6), step)
    return queued(work=record, progress="succeeded", last_step=last)


def by_hand(view):
    return replace(view, handover=None, changed_at=NOW - 1)


def words(decision):
    if isinstance(decision, Do):
        return f"do {decision.step.name}" + " for free" * getattr(decision.step, "excused", False)
    if isinstance(decision, Wait):
        return f"wait for {decision.waits_for}"
    return f"ask {decision.waits_for}: {decision.need}" if isinstance(decision, Ask) else f"over: {decision.phase}"


TABLE = {
    "new": (queued(), "do begin"),
    "dependency under way": (waiting_for("moving"), "wait for dependency"),
    "dependency that nobody has begun": (waiting_for("idle"), "ask dependency: dependency"),
    "its handover elsewhere may not be heard of yet": (waiting_for_another_machine(2), "wait for dependency"),
    "nobody has begun it elsewhere": (waiting_for_another_machine(20), "ask dependency: dependency"),
    "cancelled dependency": (waiting_for("hopeless"), "ask captain: dependency"),
    "a plan's branch before its order": (queued(task="plan-x1", notes=Notes(plan="x1")), "wait for dependency"),
    "no slot": (queued(holds=(Hold("no slot", 0),)), "wait for slot"),
    "paused": (queued(holds=(Hold("paused", math.inf),)), "wait for captain"),
    "halted": (queued(halted_at=5), "ask captain: halted"),
    "launch failed just now": (failing(1), "wait for time"),
    "launch failed a while ago": (failing(3, NOW - 60), "do begin"),
    "launch keeps failing": (failing(4, 5), "ask captain: work_failed"),
    "an outage is tried again": (failing(4, 5, outage=True), "do begin"),
    "run again after failures": (replace(failing(4), handover=replace(HANDED, renewed_at=NOW)), "do begin"),
    "at work": (working(), "wait for agent"),
    "silent": (working(since=NOW - 4000), "ask captain: silent"),
    "at a dialog": (working("blocked"), "ask captain: None"),
    "asking": (working(question="q1", awaits_answer=True), "ask captain: None"),
    "just idle": (working("stale", NOW - 1), "wait for agent"),
    "idle": (working("stale"), "do remind"),
    "idle after its reminder": (working("stale", reminded=True), "do new_attempt"),
    "exited": (working("stale", alive=False), "do new_attempt"),
    "exited for the last time": (working("stale", attempts=3, alive=False), "ask captain: attempts_spent"),
    "rebooted": (working("stale", attempts=3, alive=False, interrupted=True), "do new_attempt for free"),
    "rebooted, with a session": (working("stale", alive=False, interrupted=True, session="s"), "do resume"),
    "stopped by a person": (working("stale", alive=False, stopped_at=5), "ask captain: stale"),
    "task edited": (having(working(), "worker-t1-1", asked="old"), "do tell_edit"),
    "file says cancelled": (replace(working(), facts=TaskFacts("cancelled")), "do stop"),
    "file says blocked": (replace(working(), facts=TaskFacts("blocked", barred="t1 is blocked")), "do stop"),
    "reported": (reported("reported"), "do take_report"),
    "verifying": (reported("verifying", job("running")), "wait for job"),
    "verify cannot start": (reported("checked", job("failed", never_started=True)), "ask captain: work_failed"),
    "worker's error": (queued(work=work("worker:failed"), progress="failed"), "ask overseer: work_failed"),
    "reviewer is next": (queued(work=work("worker:succeeded", "reviewer:planned")), "do launch"),
    "reviewed": (reviewed(), "do ask_approval"),
    "asked": (reviewed(cases=(case("c1", head="a"),)), "ask captain: None"),
    "conflict while asked": (reviewed({"conflicts": ("f",)}, cases=(case("c1", head="a"),)), "do rework"),
    "declined": (reviewed(cases=(case("c1", "no, rename it", head="a"),)), "do rework"),
    "unclear": (reviewed(cases=(case("c1", "No objections, merge it", head="a"),)), "do ask_approval"),
    "approved": (reviewed(cases=YES), "do merge"),
    "another head approved": (reviewed(cases=(case("c1", "yes", head="z"),)), "do ask_approval"),
    "edited after review": (
        having(reviewed(cases=YES), "reviewer-t1-1", asked="old"),
        "do new_attempt for free",
    ),
    "commit by hand": (reviewed({"tip": "b", "head": "b", "checkout": "b"}, verify=None), "do verify"),
    "base moved": (reviewed(BEHIND, cases=YES), "do begin_trial"),
    "second in the queue": (reviewed(BEHIND, cases=YES, turn=Turn("t2", job("running"))), "wait for job"),
    "merge is green": (reviewed(BEHIND, cases=YES, trial=job("passed")), "do merge"),
    "merge is red": (reviewed(BEHIND, cases=YES, trial=job("failed")), "do rework"),
    "base moved since it was inspected": (reviewed(BEHIND | {"inspection": "older"}, cases=YES), "do inspect"),
    "base rewritten": (reviewed({"inspection": "none"}, cases=(case("c1", head="a"),)), "do inspect"),
    "worktree edited": (reviewed({"changed": ("f",)}, cases=YES), "ask captain: shipping_held"),
    "merged": (merged(), "do run_step"),
    "step running": (merged("running"), "wait for job"),
    "step failed": (merged("failed"), "ask captain: step_failed"),
    "step cut short": (merged("unknown"), "ask captain: step_unknown"),
    "step passed": (merged("passed"), "do finish"),
    "done": (merged(done_at=7), "do prune"),
    "done, begun with work-on": (by_hand(merged(done_at=7)), "over: done"),
    "report that was acknowledged and ignored": (
        replace(by_hand(reported("reported")), left_undone=True),
        "ask overseer: stalled",
    ),
}


@pytest.mark.parametrize("name", TABLE)
def test_what_comes_next(name):
    view, expected = TABLE[name]
    assert words(decide(view, config(steps=["release"]), NOW)) == expected


@pytest.mark.parametrize(
    ("view", "command"),
    [
        (by_hand(reported("reported")), "overseer process-reports"),
        (by_hand(reviewed(cases=YES)), "overseer merge --task t1"),
        (by_hand(merged()), "overseer ship --task t1"),
        (reviewed(cases=YES), "overseer advance --task t1"),
        (working(), None),
    ],
)
def test_next_is_the_printed_step(view, command):
    assert next_command(view, decide(view, config(steps=["release"]), NOW)) == command


def flagged(kind):
    return reviewed(evidence=Evidence((Flag(kind, "a", "It is so."),)))


@pytest.mark.parametrize(
    ("view", "why"),
    [
        (flagged("lock_file"), None),
        (flagged("guarded_path"), "It is so."),
        (reviewed(untrusted=True), "await your trust"),
        (reviewed(facts=replace(OPEN, critical="it says so")), "it is critical"),
        (reviewed(cases=(case("c1", "no", head="z"),)), "declined it before"),
    ],
)
def test_approval_auto_still_asks(view, why):
    settings = config("auto")
    assert words(decide(view, settings, NOW)) == ("do ask_approval" if why else "do merge")
    assert [why in each for each in concerns(view)] == [True] * bool(why)
