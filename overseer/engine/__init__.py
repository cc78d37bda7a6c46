"""The one driver: look, decide, take the step, and look again, for a task or for a plan."""

import logging
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

from lab import jobs
from lab.errors import OverseerError, describe
from lab.lifecycle.decisions import Decision, Wait
from lab.lifecycle.steps import Step

_log = logging.getLogger(__name__)
_MOST_STEPS = 200  # For one subject in one command. More means that a step does not have its effect.

Seen = TypeVar("Seen")
Error = OverseerError | OSError


class Subject(Protocol[Seen]):
    """A task or a plan, and how far this command may take it. `first` holds until a step is taken or waited for."""

    @property
    def name(self) -> str: ...

    def hold(self) -> AbstractContextManager[None]: ...

    def look(self, first: bool, locks: ExitStack) -> tuple[Seen, Decision | None]:
        """Read the facts and decide. What is put on `locks` is held until the step has been taken."""

    def confirm(self, view: Seen, decision: Decision, locks: ExitStack) -> tuple[Seen, Decision | None]:
        """Decide once more, on facts that are too costly to read at every look."""

    def due(self, view: Seen, decision: Decision | None, first: bool) -> Step | None:
        """Return the decision's step if it is this command's to take."""

    def apply(self, view: Seen, step: Step) -> object:
        """Take a step. It is safe to kill at any point: the next look finds it undone, half done or done."""

    def failed(self, view: Seen, step: Step, error: Error) -> None:
        """Record that the step which is still due has failed, so that it is put off."""

    def ends_with(self, step: Step, error: Error | None) -> bool:
        """Whether the command goes no further after this step. It may also raise the error."""


@dataclass(frozen=True)
class Taken:
    step: Step
    reason: str
    error: Error | None
    result: object = None
    """What the step's handler returned."""


@dataclass(frozen=True)
class Outcome(Generic[Seen]):
    view: Seen
    decision: Decision | None
    """The last one. Its step has been taken only if the command ended with that step."""
    taken: list[Taken]


def reconcile(
    subject: Subject[Seen],
    waits: Callable[[Seen, Wait], bool] | None = None,
    taken: list[Taken] | None = None,
) -> Outcome[Seen]:
    """Take the subject's steps until none is due. Where `waits` says so, wait with no lock held, and then go on.

    The steps are appended to `taken`, which holds those that this command has already taken for the subject.
    """
    taken, first = [] if taken is None else taken, True
    while True:
        with subject.hold():
            view, decision = _take_steps(subject, first, taken)
        if not (waits and isinstance(decision, Wait) and waits(view, decision)):
            return Outcome(view, decision, taken)
        first = False
        if decision.job:
            jobs.wait(decision.job)
        else:
            time.sleep(2 if decision.waits_for in ("forge", "slot") else 0.1)


def _take_steps(subject: Subject[Seen], first: bool, taken: list[Taken]) -> tuple[Seen, Decision | None]:
    error: Error | None = None
    while True:
        with ExitStack() as locks:
            view, decision = subject.look(first, locks)
            step = subject.due(view, decision, first)
            if not (decision and step):  # A step that lost a race, as for the last free slot, has not failed.
                return view, decision
            if len(taken) >= _MOST_STEPS:
                name = subject.name
                raise OverseerError(f"{name} does not come any closer to its end", f"See `overseer why {name}`")
            if error:
                subject.failed(view, step, error)
                error = None
                continue
            reason, result = decision.reason, None
            try:
                view, decision = subject.confirm(view, decision, locks)
                confirmed = subject.due(view, decision, first)
                if not (decision and confirmed):
                    return view, decision
                step, reason = confirmed, decision.reason
                result = subject.apply(view, step)
            except (OverseerError, OSError) as failure:
                error = failure
        _log.info("%s: %s. %s", subject.name, step.name, describe(error) if error else reason)
        taken.append(Taken(step, reason, error, result))
        if subject.ends_with(step, error):
            return view, decision
        first = False
