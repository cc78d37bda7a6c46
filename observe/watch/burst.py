"""Gathering changes that come close together, so that they make one wake."""

from collections.abc import Callable

import anyio

_LONGEST = 10  # Seconds. A root that never falls quiet still gets its wakes.
_READING_SECONDS = 0.03


class Burst:
    def __init__(self) -> None:
        self._sources: set[str] = set()
        self._first = self._last = 0.0

    def join(self, source: str, at: float) -> None:
        """Add a change to `source`, which happened at this time of the event loop's clock."""
        if not self._sources:
            self._first = self._last = at
        self._last = max(self._last, at)
        self._sources.add(source)

    def settles_in(self, settle: float, is_behind: Callable[[str], bool]) -> float:
        """Return the seconds left to wait: 0 once the sources have been quiet for `settle`, or busy for too long."""
        if not self._sources:
            return 0
        now = anyio.current_time()
        left = self._last + settle - now
        if any(map(is_behind, self._sources)):
            left = max(left, _READING_SECONDS)
        if left <= 0 or now >= self._first + settle + _LONGEST:
            self._sources.clear()
            return 0
        return left
