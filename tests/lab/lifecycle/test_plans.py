"""`decide_plan` and the orders that it sends, as tables."""

from dataclasses import replace

import pytest

from lab.lifecycle.decisions import Ask, Do, Wait
from lab.lifecycle.plans import PlanView, decide_plan, unsent
from lab.plans.parts import Member, Report
from lab.plans.records import Declined, Plan
from lab.plans.text import Draft, PlannedTask, digest_of
from lab.work.notes import Failure
from tests.support.views import NOW, case

DRAFT = Draft("T", "G", (), (PlannedTask("a", "A", project="api"), PlannedTask("b", "B", after=("a",), project="web")))
HEADS = {"api": "a1", "web": "w1"}


def proposed(*cases, **plan):
    return PlanView(Plan("p", 0, "captain", text="text", **plan), DRAFT, cases=cases)


def about_text(answer="", text="text", round=1):
    return case("c1", answer, round=round, digest=digest_of(text))


def about_merge(answer=""):
    return case("c2", answer, round=1, heads=[f"0..{head} {project}" for project, head in HEADS.items()])


def running(api, web, *cases, asks=True, now=HEADS, **plan):
    """An approved plan whose parts are at these stages, and have taken their orders."""
    landed = {task.project: (Member(task.key, task.title, task.project, state="landed"),) for task in DRAFT.tasks}
    stages = {"api": api, "web": web}
    reports = {name: Report(stage, members=landed[name], head=now[name], asks=asks) for name, stage in stages.items()}
    view = replace(proposed(*cases, draft=DRAFT, **plan), reports=reports)
    return replace(view, orders={order.project: order for order in unsent(view)})


def words(decision):
    if isinstance(decision, Do):
        return f"do {decision.step.name}"
    if isinstance(decision, Wait):
        return f"wait for {decision.waits_for}"
    return f"ask: {decision.need or decision.phase}" if isinstance(decision, Ask) else f"over: {decision.phase}"


MOVED = HEADS | {"web": "w2"}
TABLE = {
    "a goal": (proposed(awaits_planner=True), "do ask_planner"),
    "its planner works": (replace(proposed(awaits_planner=True), planner="in-progress"), "wait for agent"),
    "its planner is cancelled": (replace(proposed(awaits_planner=True), planner="cancelled"), "do drop_planner"),
    "a text": (proposed(), "do ask_captain"),
    "asked": (proposed(about_text()), "ask: proposed"),
    "approved": (proposed(about_text("yes")), "do take_answer"),
    "edited after the yes": (replace(proposed(about_text("yes")), edit="other"), "do void_case"),
    "a yes to another text": (proposed(about_text("yes", "other")), "do void_case"),
    "a yes from an earlier round": (proposed(about_text("yes"), round=2), "do close_cases"),
    "edited after a no": (replace(proposed(about_text("no: more")), edit="other"), "do take_answer"),
    "edited into nonsense": (replace(proposed(), problem="a cycle"), "ask: invalid"),
    "halted": (replace(proposed(), halted_at=1), "ask: halted"),
    "a step has just failed": (proposed(failure=Failure("ask_captain", "", "Full.", 1, NOW, "")), "wait for time"),
    "it keeps failing": (proposed(failure=Failure("ask_captain", "", "Full.", 9, NOW, "")), "ask: work_failed"),
    "no order sent": (proposed(draft=DRAFT), "do send_orders"),
    "one part works": (running("ready", "working"), "wait for dependency"),
    "all are ready": (running("ready", "ready"), "do ask_captain"),
    "all await the forge": (running("ready", "ready", asks=False), "wait for forge"),
    "the merge is asked": (running("ready", "ready", about_merge()), "ask: awaiting_approval"),
    "a head moves before the yes counts": (running("ready", "ready", about_merge("yes"), now=MOVED), "do void_case"),
    "a head moves after it": (running("ready", "ready", heads=HEADS, now=MOVED), "do ask_captain"),
    "a no still counts then": (running("ready", "ready", about_merge("no: x"), now=MOVED), "do take_answer"),
    "the no is not heard yet": (running("ready", "ready", declined=Declined("c2", "web", "x")), "wait for dependency"),
    "half merged": (running("merged", "approved", heads=HEADS), "wait for dependency"),
    "a part is cancelled": (running("ready", "cancelled"), "do cancel_plan"),
    "all are done": (running("done", "done", heads=HEADS), "do end_plan"),
    "ended": (running("done", "done", ended_at=1), "over: done"),
}


@pytest.mark.parametrize(("view", "expected"), TABLE.values(), ids=TABLE)
def test_what_comes_next(view, expected):
    assert words(decide_plan(view, NOW)) == expected


@pytest.mark.parametrize(
    ("view", "may_merge"),
    [
        (running("ready", "ready"), []),
        (running("approved", "ready", heads=HEADS), []),
        (running("approved", "approved", heads=HEADS), ["api"]),
        (running("approved", "approved", heads=HEADS, now=MOVED), []),
        (running("merged", "approved", heads=HEADS), ["web"]),
    ],
)
def test_parts_merge_in_order_and_only_while_every_head_is_the_approved_one(view, may_merge):
    assert [name for name, order in view.orders.items() if order.head and not order.waits] == may_merge
