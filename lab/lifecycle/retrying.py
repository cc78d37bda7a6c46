"""What becomes of a step of Overseer's own that has failed. Nothing here reads or writes."""

import math

from lab.lifecycle.decisions import Ask, Decision, Do, Phase, Wait
from lab.lifecycle.steps import Step
from lab.system.backoff import Backoff
from lab.text import count
from lab.work.notes import Failure

RETRIES = Backoff((2, 5, 15, 300))
"""Before the last delay the failure becomes a need. Only an outage is tried again after that."""


def is_lasting(failure: Failure) -> bool:
    return failure.count >= len(RETRIES.delays)


def backed_off(due: Do, failure: Failure, now: float, *, phase: Phase, need: str, remedy: Step) -> Decision:
    """Put off a step that has failed. Once that is lasting, it is a `need` in this `phase`."""
    at = failure.at + RETRIES.after(failure.count) if failure.outage or not is_lasting(failure) else math.inf
    if now >= at or (now < failure.at and at < math.inf):  # The clock may have been set back.
        return due
    if not is_lasting(failure):
        return Wait(due.phase, f"{failure.cause} It is tried again shortly.", "time", due.step, at)
    reason = f"{failure.cause} That has failed {count(failure.count, 'time')}."
    return Ask(phase, reason, "captain", remedy, need, failure.at, at)
