"""How far each command may take a task."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from lab.lifecycle import steps
from lab.lifecycle.coworkers import decide_reserved
from lab.lifecycle.decide import decide, is_automatic
from lab.lifecycle.decisions import Ask, Decision, Do
from lab.lifecycle.landing import decide_dropped, decide_merge, decide_steps
from lab.lifecycle.reports import decide_reports
from lab.lifecycle.view import View
from lab.settings.sections import Config

Decide = Callable[[View, Config, float], Decision | None]


@dataclass(frozen=True)
class Verb:
    decide: Decide
    """The part of the life cycle that it follows."""
    takes: tuple[type[steps.Step], ...] = ()
    """Its steps. None stands for all that are the autopilot's."""
    last: tuple[type[steps.Step], ...] = ()
    """The steps after which it stops."""
    reads: Literal["task", "gate", "forge"] = "task"
    """What it looks at: the `task`, also its `gate`, or also the `forge`, with the merge queue held."""

    @property
    def by_hand(self) -> bool:
        """Whether someone waits for it, and so hears of a failure. The autopilot records one, and tries again later."""
        return bool(self.takes)

    def due(self, view: View, decision: Decision | None, first: bool) -> steps.Step | None:
        """Running a command also answers a need that asks for that very command, once."""
        if not self.takes:
            return decision.step if decision and is_automatic(view, decision) else None
        wanted = isinstance(decision, Do) or (first and isinstance(decision, Ask))
        return decision.step if decision and wanted and isinstance(decision.step, self.takes) else None


def _always(step: steps.Step, reason: str) -> Decide:
    return lambda view, config, now: Do("reviewed", reason, step)


def _to_merge(view: View, config: Config, now: float) -> Decision | None:
    if not view.work:
        return None
    if view.work.shipment.merged:
        return None if view.work.shipment.done_at else decide_dropped(view, view.work, by_hand=True)
    decision = decide_merge(view, config, now)
    # `merge` pushes only what it has made itself, by bringing the branch up to date.
    if isinstance(decision.step, steps.Publish) and not (view.heads and view.heads.head in view.notes.updates):
        return Ask(decision.phase, decision.reason, "overseer", None, None)
    return decision


def _to_ship(view: View, config: Config, now: float) -> Decision | None:
    work = view.work
    if not work or work.shipment.done_at:
        return None
    if not work.shipment.merged:
        return Ask("reviewed", "It is no longer recorded as merged.", "overseer", None, None)
    return decide_steps(view, work, config)


ADVANCE = Verb(decide)
TELL = Verb(decide, (steps.Tell,))
LAUNCH = Verb(decide_reserved, (steps.Begin,))
"""`work-on`, `handoff` and `retry`, each of which first reserves the assignment that it asks for."""
PROCESS_REPORTS = Verb(decide_reports, (steps.ReportStep,))
PUBLISH = Verb(_always(steps.Publish(), "It is to be published."), (steps.Publish,), (steps.Publish,))
ASK_APPROVAL = Verb(
    _always(steps.AskApproval(), "The Captain is to be asked."), (steps.AskApproval,), (steps.AskApproval,), "gate"
)
MERGE = Verb(_to_merge, (steps.MergeStep, steps.Publish), last=(steps.Rework,), reads="forge")
SHIP = Verb(_to_ship, (steps.RunStep, steps.Finish))
