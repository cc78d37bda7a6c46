"""The one report on a task. Its rows, `status`, `why`, `gate`, `record`, the digest and the board are views of it."""

import time
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, cast

from lab import state
from lab.lifecycle import gate
from lab.lifecycle.assignments import read_coworker
from lab.lifecycle.decide import decide, is_automatic, next_command
from lab.lifecycle.decisions import Ask, Decision, Do, Over, Phase, WaitsFor
from lab.lifecycle.look import look
from lab.lifecycle.scene import Scene
from lab.lifecycle.view import Coworker, Progress, StepOutcome, View
from lab.settings import Settings
from lab.state.transitions import Event
from lab.verifying.results import evidence_of
from lab.work import Assignment, Work, work_key
from lab.work.errands import ends_unmerged
from lab.work.findings import REFUTER
from lab.work.flags import Evidence
from lab.work.notes import load_notes
from lab.work.shipment import Condition
from observe.routine import seen_of_pull

_SHIPPING_PHASES: frozenset[Phase] = frozenset(
    (
        *("rework", "unreviewed", "unpublished", "published", "reviewed", "verifying", "awaiting_approval"),
        *("answered", "approved", "held", "landed", "merged", "awaiting_secret"),
        *("step_running", "step_failed", "step_unknown", "done", "cancelled"),
    )
)


class AssignmentReport(NamedTuple):
    assignment: Assignment
    progress: Progress
    coworker: Coworker | None


class Shipping(NamedTuple):
    stage: Phase
    command: str | None = None
    """What moves it on. None to wait, or if it is over."""
    detail: str = ""
    step: StepOutcome | None = None


@dataclass(frozen=True)
class TaskReport:
    settings: Settings
    view: View

    @property
    def root(self) -> Path:
        return self.settings.root

    @property
    def work(self) -> Work | None:
        return self.view.work

    @property
    def autopilot(self) -> bool:
        return self.view.handover is not None

    @cached_property
    def decision(self) -> Decision:
        return decide(self.view, self.settings.config, time.time())

    @property
    def need(self) -> Ask | None:
        """What someone must do, also while a step is due that changes nothing about that."""
        decision = self.decision
        return decision if isinstance(decision, Ask) else decision.meanwhile if isinstance(decision, Do) else None

    @property
    def next(self) -> str | None:
        """The command that moves the task on. None to wait, or if it is over."""
        return next_command(self.view, self.decision)

    @property
    def is_due(self) -> bool:
        """Whether `advance` has something to do for it."""
        return is_automatic(self.view, self.decision) or (self.autopilot and isinstance(self.decision, Over))

    @property
    def waits_for(self) -> WaitsFor:
        """A step that is due waits for nothing under the autopilot, and else for the overseer's command."""
        if isinstance(self.decision, Do):
            return (
                "nothing"
                if is_automatic(self.view, self.decision)
                else "overseer"
                if self.view.has_overseer
                else "captain"
            )
        return "nothing" if isinstance(self.decision, Over) else self.decision.waits_for

    @cached_property
    def assignments(self) -> list[AssignmentReport]:
        view, work = self.view, self.work

        def report(each: Assignment, is_current: bool) -> AssignmentReport:
            coworker = view.coworker if is_current and view.coworker else read_coworker(self.root, each, ())
            progress = view.progress if is_current and view.progress else cast(Progress, each.state)
            return AssignmentReport(each, progress, coworker)

        return [report(each, each == work.current) for each in work.assignments] if work else []

    @cached_property
    def shipping(self) -> Shipping | None:
        """How far its shipping has come; None if there has been nothing to ship yet."""
        work, decision = self.work, self.decision
        if not (work and work.branch) or ends_unmerged(self.view.errand, work):
            return None
        last_roles = (each for each in work.assignments if each.role in (work.roles[-1], REFUTER))
        if not (any(each.state == "succeeded" for each in last_roles) or work.shipment.pull or work.shipment.merge):
            return None
        if isinstance(decision, Over) or work.pruned:
            return Shipping("done" if work.shipment.done_at else "cancelled")
        if not (work.finished or work.shipment.merged) or decision.phase == "taken":
            return Shipping("rework")
        stage = decision.phase if decision.phase in _SHIPPING_PHASES else "held"
        return Shipping(stage, self.next, decision.reason, self.view.last_step)

    @cached_property
    def conditions(self) -> tuple[Condition, ...]:
        """The gate, of a view that was taken with `gate=True`. A merged task gives it as it stood then."""
        merged = self.work and self.work.shipment.merged
        return merged.conditions if merged else gate.conditions(self.view, self.settings.config)

    @cached_property
    def evidence(self) -> Evidence:
        """Its flags and test counts, as they stand for its head or stood at its last inspection."""
        view = self.view
        return view.evidence if view.heads else evidence_of(self.root, load_notes(self.root, view.task))

    @cached_property
    def events(self) -> list[Event]:
        return state.events(self.root, work_key(self.view.task))


def report_on(
    scene: Scene, task_id: str, work: Work | None = None, *, holding: bool = False, private: bool = False
) -> TaskReport:
    return TaskReport(scene.settings, view_of(scene, task_id, work, holding, private))


def view_of(scene: Scene, task_id: str, work: Work | None = None, holding: bool = False, private: bool = False) -> View:
    """Look at a task, and add what only the eyes know: whether its pull request has changed since it was read."""
    view = look(scene, task_id, work, holding=holding, private=private)
    answer = view.notes.forge
    if view.handover and view.work and view.heads and answer:
        return replace(view, forge_is_old=answer.revisions != seen_of_pull(scene.root, view.work))
    return view


def next_of(settings: Settings, work: Work, despite_obstacle: bool = False) -> str | None:
    """Return a task's next command, for a caller that holds its lock or has just let go of it."""
    view = look(Scene(settings), work.task, work, holding=True)
    return TaskReport(settings, replace(view, obstacle="") if despite_obstacle else view).next
