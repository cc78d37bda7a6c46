"""What the agents' model calls used and cost, and the budgets and subscription limits that follow from it."""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

COUNTS = ("input", "output", "cache_read", "cache_write")
NO_MODEL = "(unnamed)"
DAY = 86400
WARNING_SHARE = 0.8


@dataclass(frozen=True)
class Total:
    input: int = 0
    """Without the tokens that were read from or written to the cache."""
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    usd: float = 0.0
    """Of the calls that have a price."""
    unpriced: int = 0
    """The number of calls with no known price."""
    calls: int = 0

    def __str__(self) -> str:
        """`$1.23`, `$1.23 + 4 unpriced calls`, or `4 unpriced calls`: an unknown price never shows as zero."""
        unknown = f"{self.unpriced:,} unpriced call{'' if self.unpriced == 1 else 's'}"
        if self.unpriced and self.unpriced == self.calls:
            return unknown
        return dollars(self.usd) + (f" + {unknown}" if self.unpriced else "")


class Spend(NamedTuple):
    """The calls that one run made to one model at about one time."""

    seat: str
    task: str | None
    """None for an overseer."""
    role: str
    profile: str
    model: str
    """Empty if the courier named none."""
    at: float
    input: int
    output: int
    cache_read: int
    cache_write: int
    usd: float | None
    """None if none of the calls has a price; otherwise all have."""
    calls: int


@dataclass(frozen=True)
class Context:
    """How full a conversation is, in tokens."""

    used: int
    limit: int | None

    @property
    def percent(self) -> int | None:
        return round(100 * self.used / self.limit) if self.limit else None

    def __str__(self) -> str:
        return f"{self.used:,} tokens" if self.percent is None else f"{self.percent}%"


@dataclass(frozen=True)
class Budget:
    """A cap on what one task may cost, or a project or a lab in any 24 hours. The field names are public."""

    scope: Literal["task", "project", "lab"]
    root: Path
    task: str | None
    limit: float
    used: float
    unpriced: tuple[str, ...] = ()
    """The models whose calls it cannot count."""
    lifted_at: float = 0
    """The dollars that the task had used when `retry` last gave it a new budget. `limit` includes them."""
    until: float | None = None
    """If a day's budget is spent: when enough of the spending will be over 24 hours old."""
    by_default: bool = False
    """Whether no setting gives it. Such a budget does not cover overseers."""

    @property
    def spent(self) -> bool:
        return self.used >= self.limit

    @property
    def low(self) -> bool:
        share = WARNING_SHARE * (self.limit - self.lifted_at)
        return not self.spent and round(self.used - self.lifted_at - share, 9) >= 0

    @property
    def setting(self) -> str:
        return "work.max_usd_per_task" if self.scope == "task" else "work.max_usd_per_day"

    @property
    def owner(self) -> str:
        return self.task or f"the {self.scope}"

    @property
    def spent_reason(self) -> str:
        """Say that the budget is spent.

        The sum is left out, so that the text stays the same while a last turn runs on.
        """
        period = "" if self.task else " for 24 hours"
        return f"{self.owner} has spent its budget of {dollars(self.limit)}{period} ({self.setting})"

    @property
    def used_words(self) -> str:
        period = "" if self.task else " for 24 hours"
        return f"has used {dollars(self.used)} of its budget of {dollars(self.limit)}{period}"

    def __str__(self) -> str:
        return f"{self.owner} {self.used_words}"


@dataclass(frozen=True)
class Limit:
    """A subscription's limit that an agent has met. It holds every agent of the lab on that profile."""

    profile: str
    harness: str
    until: float
    met_at: float

    def reason(self, now: float) -> str:
        return f"the profile {self.profile} is at its subscription's limit, and waits until {clock(self.until, now)}"


def total(spends: Iterable[Spend]) -> Total:
    parts = list(spends)
    return Total(
        input=sum(part.input for part in parts),
        output=sum(part.output for part in parts),
        cache_read=sum(part.cache_read for part in parts),
        cache_write=sum(part.cache_write for part in parts),
        usd=round(sum((part.usd or 0 for part in parts), 0.0), 9),  # So that ten times $0.10 reaches a limit of $1.
        unpriced=sum(part.calls for part in parts if part.usd is None),
        calls=sum(part.calls for part in parts),
    )


def unpriced_models(spends: Iterable[Spend]) -> tuple[str, ...]:
    return tuple(sorted({spend.model or NO_MODEL for spend in spends if spend.usd is None}))


def clock(moment: float, now: float) -> str:
    """Format a moment as `03:00`, in local time, with the date if it is a day or more away."""
    return time.strftime("%H:%M" if abs(moment - now) < DAY else "%b %d %H:%M", time.localtime(moment))


def dollars(usd: float) -> str:
    return "<$0.01" if 0 < usd < 0.005 else f"${usd:,.2f}"
