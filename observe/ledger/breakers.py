"""When to hold back a run's wakes, and what to send again after an error. Pure."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Literal

from lab.runs.messages import FIRST
from lab.runs.state import Message, RunState
from lab.system.backoff import doubling
from lab.text import count
from observe.ledger.journal import HOUR

WAKE = "wake"
CARRY_ON = "carry-on"
"""The kind of message that follows a turn which an error cut short."""

RETRIES = doubling(5, 900)
_OURS = (WAKE, CARRY_ON)


@dataclass(frozen=True)
class Breaker:
    kind: Literal["budget", "backoff", "error", "usd", "limit"]
    """`budget` is that of wakes, `usd` one of dollars, and `limit` a subscription's."""
    reason: str
    until: float | None
    """When it opens by itself. None if it waits for a person."""


def after_error(state: RunState, resumed_at: float, now: float) -> Breaker | None:
    """Return the breaker that an error has tripped. It is derived from the run's logs, so it ends with the run."""
    sent = state.recent
    last = next((message for message in reversed(sent) if message.sent.kind in _OURS), None)
    if last and last.error and not last.error.retry and last.sent.at > resumed_at:
        return Breaker("error", f"a wake ended in an error: {last.error.detail}", None)
    if state.error and state.error.retry:
        reason = f"the model is limited or out of reach: {state.error.detail}"
    elif last and last is sent[-1] and last.status == "failed":
        reason = f"a wake failed: {last.reason}"
    else:
        return None
    failures = len(list(takewhile(lambda message: message.error or message.status != "confirmed", reversed(sent))))
    since = max([state.since, *(message.sent.at for message in sent[-1:])])
    until = since + RETRIES.after(failures)
    # `since` lies ahead only if the clock was set back.
    return Breaker("backoff", reason, until) if resumed_at < since < now + HOUR and now < until else None


def out_of_wakes(spent: Sequence[float], limit: int) -> Breaker | None:
    if len(spent) < limit:
        return None
    reason = f"eyes.max_wakes_per_hour is spent: {count(len(spent), 'wake')} in the last hour"
    return Breaker("budget", reason, spent[-limit] + HOUR if limit else None)


def to_repeat(state: RunState) -> list[Message]:
    """Return the messages that a limit or an outage kept from the model, and that were not sent again."""
    newest = {message.sent.kind: message for message in state.recent if message.sent.kind not in _OURS}
    if state.first_turn == "confirmed":
        newest.pop(FIRST, None)
    return [each for each in newest.values() if each.status == "failed" and each.error and each.error.retry]


def cut_short(state: RunState) -> bool:
    """Whether the model was in the middle of a turn when an error ended it, and should go on when it can."""
    sent = state.recent
    if not (state.error and sent):
        return False
    if not (state.error.retry or (sent[-1].error and sent[-1].sent.kind in _OURS)):
        return False
    return sent[-1].status == "confirmed" or sent[-1].sent.kind == CARRY_ON
