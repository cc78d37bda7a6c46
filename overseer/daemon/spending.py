"""What budgets, subscription limits and a full context mean for one agent."""

import math
from contextlib import suppress

from lab import runs
from lab.capacity import budgets
from lab.errors import OverseerError
from lab.runs import Run, requests
from lab.runs.state import RunState
from lab.settings.sections import Eyes
from lab.usage import limits
from observe.ledger.breakers import Breaker
from observe.ledger.database import log
from observe.ledger.holds import hold, over_budget
from overseer.daemon.children import start_child

QUIET_INTERVALS = 4
"""How many of the eyes' intervals an overseer is idle before it is compacted, in case a person is talking to it."""


def record(run: Run, state: RunState, seen: RunState | None, now: float) -> None:
    """Tell the lab of a limit that the run has met, and copy its calls when a turn has ended."""
    if limit := limits.met_by(run, state):
        limits.share(run, limit, now)
    elif seen and seen.error and seen.error.retry_at and not state.error:
        limits.announce_change(run.root)
    if state.metered and state.agent != "working" and state != seen:
        from lab.usage import store

        with suppress(OverseerError, OSError):  # It only saves time, and `status` reports the fault.
            store.collect(run.root, [run.seat])


def interrupt_if_spent(run: Run, state: RunState) -> Breaker | None:
    """Interrupt a working agent whose budget is spent.

    The request is repeated whenever the agent has signalled since.
    """
    spent = over_budget(run, budgets.RECENT_SECONDS)
    asked_at = requests.requested_at(run, state, "interrupt") if spent else None
    if spent and (asked_at is None or (state.since > asked_at and not (run.folder / "interrupt").exists())):
        requests.request(run, state, "interrupt")
        if asked_at is None:
            log(run.root, f"Interrupting the {run.seat}'s turn: {spent.reason}.")
    return spent


def compact_if_full(run: Run, state: RunState, config: Eyes, now: float) -> float:
    """Have an idle overseer compact its conversation if that is too full, and return when to look again."""
    # Not after its first turn alone, or a low setting would start it afresh for ever.
    if not (config.compact_at and run.seat == runs.OVERSEER and state.metered and len(state.recent) > 1):
        return math.inf
    if state.error or requests.requested_at(run, state, "compact") is not None:
        return math.inf
    if now < state.since + QUIET_INTERVALS * config.interval:
        return state.since + QUIET_INTERVALS * config.interval
    from lab.usage import store
    from lab.usage.spending import contexts

    fill = contexts(store.read(run.root, now, [run.seat])).get(run.seat)
    if not fill or (fill.percent or 0) < config.compact_at or hold(run, state, now):
        return math.inf
    requests.request(run, state, "compact")
    log(run.root, f"The overseer's context is {fill} full, so it is asked to compact.")
    if run.harness == "claude":  # Its courier cannot ask it to.
        start_child(run.root, "refresh", run.id)
    return math.inf
