"""Carrying out a plan's steps in its home. What comes next is decided in `lab.lifecycle.plans`."""

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from lab.errors import OverseerError, describe
from lab.lifecycle.decisions import Do
from lab.lifecycle.look_at_plan import look_at_plan
from lab.lifecycle.plans import PlanView, course, decide_plan, unsent
from lab.lifecycle.scene import Scene
from lab.plans.records import Plan, hold_plans, load_plan, save_plan
from lab.settings import Settings
from lab.work.notes import Failure
from overseer import questions
from overseer.plans import asking, orders, planner, submitting

_MOST_STEPS = 50  # For one plan in one command. More means that a step does not have its effect.


def steer(settings: Settings, plan_id: str, at_once: bool = False) -> Iterator[tuple[Do, str | None]]:
    """Take a plan's steps until it waits, and yield each with its error, if any.

    `at_once` is for a command that someone runs: it does not wait for a back-off to end.
    """
    root = settings.root
    for _ in range(_MOST_STEPS):
        with hold_plans(root):
            plan = load_plan(root, plan_id)
            assert plan
            view = look_at_plan(Scene(settings), plan)
            decision = course(view) if at_once else decide_plan(view, time.time())
            if not isinstance(decision, Do):
                return
            error = _attempt(settings, view, decision.step.kind)
        yield decision, error
        if error:
            return
    raise OverseerError(f"the plan {plan_id} does not come any closer to its end", f"See `overseer why {plan_id}`")


def _attempt(settings: Settings, view: PlanView, step: str) -> str | None:
    root, last = settings.root, view.plan.failure
    try:
        plan, error = replace(_apply(settings, view, step), failure=None), None
    except (OverseerError, OSError) as failure:
        error, tries = describe(failure), last.count + 1 if last and last.step == step else 1
        plan = replace(view.plan, failure=Failure(step, "", error, tries, time.time(), ""))
    if plan != view.plan:
        save_plan(root, plan)
    return error


def _apply(settings: Settings, view: PlanView, step: str) -> Plan:
    """Take one of a plan's steps, and return the plan to save. A step is safe to kill at any point."""
    root, plan = settings.root, view.plan
    match step:
        case "ask_planner":
            planner.commission(settings, plan, view.draft.projects if view.draft else ())
        case "drop_planner":
            return replace(plan, awaits_planner=False, cancelled=not plan.text, round=plan.round + 1)
        case "take_edit":
            assert view.edit is not None
            return submitting.with_text(settings, view.edit, Path(plan.file), plan)
        case "ask_captain":
            asking.ask_captain(settings, view)
        case "take_answer":
            assert view.case
            return asking.answered(view, view.case)
        case "void_case":
            return replace(plan, round=plan.round + 1)
        case "close_cases":
            _close_cases(root, view)
        case "send_orders":
            for order in unsent(view):
                orders.send(root, order)
        case "cancel_plan":
            return replace(plan, cancelled=True)
        case "end_plan":
            return replace(plan, ended_at=time.time())
        case _:
            raise AssertionError(f"the step {step} is not a plan's")
    return plan


def _close_cases(root: Path, view: PlanView) -> None:
    """Close the plan's cases that no longer stand. Only an answer that was taken is recorded as applied."""
    for case in view.stale_cases:
        if case.id == view.plan.taken:
            with suppress(OverseerError):  # A kill came after its receipt was written, and this has closed it.
                questions.apply(root, case.id)
        else:
            why = "The plan was cancelled." if view.plan.cancelled else "What it asks about has changed."
            questions.cancel(root, case.id, why)
