"""What the agents' model calls used and cost, and the budgets and subscription limits that follow from it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

COUNTS = ("input", "output", "cache_read", "cache_write")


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


def dollars(usd: float) -> str:
    return "<$0.01" if 0 < usd < 0.005 else f"${usd:,.2f}"
