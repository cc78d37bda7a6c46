"""A plan in its home, as the driver takes it through its steps."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from lab.errors import OverseerError, describe
from lab.lifecycle import steps
from lab.lifecycle.decisions import Decision, Do
from lab.lifecycle.look_at_plan import look_at_plan
from lab.lifecycle.plans import PlanView, decide_plan, unsent
from lab.lifecycle.scene import Scene
from lab.plans import part_task
from lab.plans.records import Plan, hold_plans, load_plan, save_plan
from lab.settings import Settings
from lab.work.notes import Failure
from overseer import questions
from overseer.engine import Error
from overseer.plans import asking, orders, planner, submitting


@dataclass(frozen=True)
class PlanSubject:
    settings: Settings
    plan: str
    afresh: bool = False
    """For a command that someone runs: it waits neither for a back-off nor for a halt to end."""

    @property
    def name(self) -> str:
        return part_task(self.plan)

    def hold(self) -> AbstractContextManager[None]:
        return hold_plans(self.settings.root)

    def look(self, first: bool, locks: ExitStack) -> tuple[PlanView, Decision]:
        plan = load_plan(self.settings.root, self.plan)
        assert plan
        view = look_at_plan(Scene(self.settings), plan)
        seen = replace(view, halted_at=None) if self.afresh else view
        seen = replace(seen, plan=replace(plan, failure=None)) if self.afresh and first else seen
        return view, decide_plan(seen, time.time())

    def confirm(self, view: PlanView, decision: Decision, locks: ExitStack) -> tuple[PlanView, Decision]:
        return view, decision

    def due(self, view: PlanView, decision: Decision | None, first: bool) -> steps.Step | None:
        return decision.step if isinstance(decision, Do) else None

    def apply(self, view: PlanView, step: steps.Step) -> None:
        plan = replace(_HANDLERS[type(step)](self.settings, view) or view.plan, failure=None)
        if plan != view.plan:
            save_plan(self.settings.root, plan)

    def failed(self, view: PlanView, step: steps.Step, error: Error) -> None:
        last = view.plan.failure
        tries = last.count + 1 if last and last.step == step.name else 1
        failure = Failure(step.name, "", describe(error), tries, time.time(), "")
        save_plan(self.settings.root, replace(view.plan, failure=failure))

    def ends_with(self, step: steps.Step, error: Error | None) -> bool:
        return False


def _drop_planner(settings: Settings, view: PlanView) -> Plan:
    return replace(view.plan, awaits_planner=False, cancelled=not view.plan.text, round=view.plan.round + 1)


def _take_edit(settings: Settings, view: PlanView) -> Plan:
    assert view.edit is not None
    return submitting.with_text(settings, view.edit, Path(view.plan.file), view.plan)


def _take_answer(settings: Settings, view: PlanView) -> Plan:
    plan = asking.take_answer(settings, view)
    return submitting.keep(settings.root, plan) if plan.text != view.plan.text else plan


def _close_cases(settings: Settings, view: PlanView) -> None:
    """Close the plan's cases that no longer stand. Only an answer that was taken is recorded as applied."""
    for case in view.stale_cases:
        if case.id == view.plan.taken:
            with suppress(OverseerError):  # A kill came after its receipt was written, and this has closed it.
                questions.apply(settings.root, case.id)
        else:
            why = "The plan was cancelled." if view.plan.cancelled else "What it asks about has changed."
            questions.cancel(settings.root, case.id, why)


def _send_orders(settings: Settings, view: PlanView) -> None:
    for order in unsent(view):
        orders.send(settings.root, order)


_HANDLERS: dict[type[steps.Step], Callable[[Settings, PlanView], Plan | None]] = {
    steps.AskPlanner: planner.commission,
    steps.DropPlanner: _drop_planner,
    steps.TakeEdit: _take_edit,
    steps.AskCaptain: asking.ask_captain,
    steps.TakeAnswer: _take_answer,
    steps.VoidCase: lambda settings, view: replace(view.plan, round=view.plan.round + 1),
    steps.CloseCases: _close_cases,
    steps.SendOrders: _send_orders,
    steps.CancelPlan: lambda settings, view: replace(view.plan, cancelled=True),
    steps.EndPlan: lambda settings, view: replace(view.plan, ended_at=time.time()),
}
"""Each returns the plan to save, if it has changed that."""
