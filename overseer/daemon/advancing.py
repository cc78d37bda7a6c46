"""Running the driver in a child when a reading says that the autopilot has a step to do."""

import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import anyio

from lab.system.backoff import doubling
from observe.reading import Reading
from observe.watch.trigger import Trigger
from overseer.daemon.children import run_child

AT_ONCE = 4
"""How many roots of a lab may advance at the same time."""
RETRIES = doubling(1, 60)
_LASTING = 3  # Failures in a row that are shown among the eyes' errors.
_CLOCK_SECONDS = 1  # A timer stands still while a laptop sleeps, so the wall clock is checked this often.

_Due = dict[str, dict[str, str]]
"""For each source that is due, its rows' revisions."""


class _Noted(NamedTuple):
    reading: Reading
    began: float


class Advancer:
    """Runs one root's `overseer advance`, one at a time, and backs off while that does not help."""

    def __init__(
        self, root: Path, slots: anyio.Semaphore, read_again: Callable[[], None], report: Callable[[str], None]
    ) -> None:
        """`read_again` asks for new readings of the local sources. `report` gets a lasting failure, or "" after it."""
        self._root, self._slots, self._read_again, self._report = root, slots, read_again, report
        self._noted: dict[str, _Noted] = {}
        self._changed = Trigger()
        self._ended_at = -math.inf
        self._idle = anyio.Event()
        self._idle.set()

    async def while_busy(self, seconds: float) -> None:
        """Wait for the `advance` that is running to end, for at most so long."""
        with anyio.move_on_after(seconds):
            await self._idle.wait()

    def note(self, source: str, reading: Reading | None, began: float = math.inf) -> None:
        """Take in a local source's reading, which `began` at this monotonic time. None if the source is gone."""
        if reading and reading.advance_at < math.inf:
            self._noted[source] = _Noted(reading, began)
            self._changed.set()
        elif self._noted.pop(source, None):
            self._changed.set()

    async def run(self) -> None:
        failures = 0
        while True:
            await self._wait_until_due()
            async with self._slots:
                before = self._due()
                if not before:  # Someone else did the step while this root was queued.
                    continue
                self._idle = anyio.Event()
                failure = (await run_child(self._root, "advance", outlives=True)).said
                self._idle.set()
            self._ended_at = time.monotonic()
            self._read_again()
            while any(each.began <= self._ended_at for each in self._noted.values()):
                await self._changed.wait()
            after = self._due()
            if after and (failure or after == before):
                failures += 1
                if failures >= _LASTING:
                    why = failure or "the step that is due stays undone"
                    self._report(f"`overseer advance` keeps failing: {why}")
                await self._back_off(failures, after)
                if self._due():
                    continue
            failures = 0
            self._report("")

    def _due(self) -> _Due:
        now = time.time()
        return {
            source: {row.key: row.revision for row in each.reading.rows}
            for source, each in self._noted.items()
            if each.reading.advance_at <= now
        }

    async def _wait_until_due(self) -> None:
        while not self._due():
            soonest = min((each.reading.advance_at for each in self._noted.values()), default=math.inf)
            await self._changed.wait(min(soonest - time.time(), _CLOCK_SECONDS) if self._noted else math.inf)

    async def _back_off(self, failures: int, stuck: _Due) -> None:
        """Wait longer after each failure. A change cuts that short, so that one stuck task holds up no other."""
        with anyio.move_on_after(RETRIES.after(failures)):
            await anyio.sleep(RETRIES.after(1))
            while self._due() == stuck:
                await self._changed.wait()
