"""How far a task's shipping has come: the life cycle's answer, in the words of the `shipment:` row."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, cast, get_args

from lab.cases import Case
from lab.lifecycle.assignments import last_step, step_job, step_outcome
from lab.lifecycle.decide import decide, next_command
from lab.lifecycle.decisions import Decision, Over
from lab.lifecycle.landing import decide_steps
from lab.lifecycle.look import look
from lab.lifecycle.scene import Scene
from lab.lifecycle.view import StepOutcome, View
from lab.settings import Settings
from lab.settings.sections import Config
from lab.work import Work
from lab.work.errands import ends_unmerged
from lab.work.findings import REFUTER

__all__ = ["StepOutcome", "last_step", "step_job", "step_outcome"]

Stage = Literal[
    "rework",
    "unreviewed",
    "unpublished",
    "published",
    "reviewed",
    "verifying",
    "awaiting_approval",
    "answered",
    "approved",
    "held",
    "landed",
    "merged",
    "awaiting_secret",
    "step_running",
    "step_failed",
    "step_unknown",
    "done",
    "cancelled",
]


@dataclass(frozen=True)
class Standing:
    stage: Stage
    command: str | None = None
    """What moves it on. None to wait, or if it is over."""
    detail: str = ""
    step: StepOutcome | None = None


def standing_of(view: View, decision: Decision) -> Standing | None:
    """Return the shipping stage that a decision implies, or None if there has been nothing to ship yet."""
    work = view.work
    if not (work and work.branch) or ends_unmerged(view.errand, work):
        return None
    shipment = work.shipment
    reviewed_once = any(
        each.role in (work.roles[-1], REFUTER) and each.state == "succeeded" for each in work.assignments
    )
    if not (reviewed_once or shipment.pull or shipment.merge):
        return None
    if isinstance(decision, Over) or work.pruned:
        return Standing("done" if shipment.done_at else "cancelled")
    if not (work.finished or shipment.merged):
        return Standing("rework")
    stage = cast(Stage, decision.phase) if decision.phase in get_args(Stage) else "held"
    return Standing(stage, next_command(view, decision), decision.reason, view.last_step)


def standing(settings: Settings, work: Work, cases: Sequence[Case]) -> Standing | None:
    """Return the task's shipping stage, or None if there has been nothing to ship yet."""
    view = look(Scene(settings, cases), work.task, work)
    return standing_of(view, decide(view, settings.config, time.time()))


def after_merge(work: Work, step: StepOutcome | None) -> Standing:
    """Return the shipping stage of a merged task whose last ship step ended as `step`."""
    view = View(work.task, None, work, last_step=step)
    held = work.shipment.obstacle
    decision = decide(view, Config(), time.time()) if held else decide_steps(view, work, Config())
    return Standing(cast(Stage, decision.phase), next_command(view, decision), decision.reason, step)
