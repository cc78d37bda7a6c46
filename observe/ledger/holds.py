"""What holds an agent's wakes: an error, too many wakes, a budget or a subscription's limit."""

import math
from sqlite3 import Connection

from lab.capacity import budgets
from lab.runs import Run
from lab.runs.state import RunState
from lab.settings.last_good import known_settings
from lab.usage import limits
from observe.ledger import breakers, journal
from observe.ledger.breakers import Breaker


def over_budget(run: Run, max_age: float = 0) -> Breaker | None:
    covering = budgets.budgets_over(known_settings(run.root), run.seat, max_age)
    last = max((each for each in covering if each.spent), key=lambda each: each.until or math.inf, default=None)
    return Breaker("usd", last.spent_reason, last.until) if last else None


def at_limit(run: Run, state: RunState, now: float) -> Breaker | None:
    limit = limits.standing(run.root, now, [run]).get((run.profile, run.harness))
    if limit:
        return Breaker("limit", limit.reason(now), limit.until)
    own = limits.met_by(run, state)
    if own and state.error and state.error.resumes and now < own.until + limits.RESUME_SECONDS:
        return Breaker(
            "limit", "its limit has ended, and it is about to go on by itself", own.until + limits.RESUME_SECONDS
        )
    return None


def hold(run: Run, state: RunState, now: float, max_age: float = 0) -> Breaker | None:
    """Why this agent must be sent nothing now."""
    return over_budget(run, max_age) or at_limit(run, state, now)


def breaker_of(db: Connection, seat: str, state: RunState, limit: int, now: float) -> Breaker | None:
    error = breakers.after_error(state, journal.resumed_at(db, now), now) if state.agent != "dead" else None
    return error or breakers.out_of_wakes(journal.spent(db, seat, now), limit)
