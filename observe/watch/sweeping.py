"""The check at each interval for changes that file events missed. While idle it costs one `stat` a file."""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

from lab.system.stamps import COARSEST_TICK, Stamp, stamp_of
from observe.pool import submit
from observe.watch.folders import Survey, WatchedFolder, survey


@dataclass(frozen=True)
class Footprint:
    """Where a change to one source shows."""

    folders: frozenset[WatchedFolder] = frozenset()
    files: Sequence[str] = ()
    probe: Callable[[], bool] | None = None
    """Whether something has changed that these paths do not show."""


@dataclass(frozen=True)
class _Last:
    footprint: Footprint
    survey: Survey
    conclusive: bool
    """False if a file was so new that a further write could leave its stamp as it is."""


class Sweeper:
    """Checks one root's footprints in a thread, and calls `found` with the names of those that have changed."""

    def __init__(self, began: Callable[[], None], found: Callable[[list[str]], None]) -> None:
        self.footprints: dict[str, Footprint] = {}
        self._began, self._found = began, found
        self._last: dict[str, _Last] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._checking = False

    def start(self, interval: float) -> None:
        """Check every `interval` from now on. All roots do so together, so that an idle process wakes once."""
        self.stop()
        loop = asyncio.get_running_loop()
        self._timer = loop.call_at((loop.time() // interval + 1) * interval + 0.001, self._sweep, interval)

    def stop(self) -> None:
        if self._timer:
            self._timer.cancel()

    def _sweep(self, interval: float) -> None:
        self.start(interval)
        if not self._checking:  # On a dead disk, the last check may never return.
            self._checking = True
            self._began()
            loop, footprints = asyncio.get_running_loop(), dict(self.footprints)
            submit(lambda: self._check(loop, footprints))

    def _check(self, loop: asyncio.AbstractEventLoop, footprints: dict[str, Footprint]) -> None:
        stamp = cache(stamp_of)  # Sources share folders.
        changed = [name for name, footprint in footprints.items() if self._changed(name, footprint, stamp)]
        self._checking = False
        if changed:
            with suppress(RuntimeError):  # The loop has ended.
                loop.call_soon_threadsafe(self._found, changed)

    def _changed(self, name: str, footprint: Footprint, stamp: Callable[[str], Stamp]) -> bool:
        probed = bool(footprint.probe and footprint.probe())
        last = self._last.get(name)
        comparable = last and last.conclusive and last.footprint is footprint
        if last and comparable and list(map(stamp, last.survey.stamps)) == list(last.survey.stamps.values()):
            return probed
        now = survey(footprint.folders, footprint.files)
        self._last[name] = _Last(footprint, now, abs(time.time() - now.changed_at) >= COARSEST_TICK)
        return probed or not (last and last.conclusive and last.survey.fingerprint == now.fingerprint)
