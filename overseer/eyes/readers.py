"""Reading one root's sources side by side, so that a slow one keeps no other waiting for long."""

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import anyio
from anyio.abc import TaskGroup

from observe.faults import fault_of
from observe.observation import Unlisted, read_source
from observe.reading import Reading, Source
from observe.sources._local import LocalSource
from observe.threads import in_thread
from observe.watch.folders import locate
from observe.watch.sweeping import Footprint
from observe.watch.trigger import Trigger
from observe.watch.workqueue import WorkQueue

PATIENCE = 2
"""Seconds for which a slow source may keep the others' changes waiting."""


class Result(NamedTuple):
    source: Source
    reading: Reading
    queued_at: float
    """When the last event that asked for it came, by the event loop's clock."""
    began: float
    """By the monotonic clock."""
    began_at: float
    """By the wall clock."""
    since: int
    """The ledger's newest transition when it began."""


@dataclass
class _Reader:
    source: Source
    scope: anyio.CancelScope = field(default_factory=anyio.CancelScope)
    began: float | None = None
    """When the read under way began."""

    def patience_left(self) -> float:
        return 0 if self.began is None else self.began + PATIENCE - anyio.current_time()


class Readers:
    def __init__(
        self,
        queue: WorkQueue,
        watch: Callable[[str, Footprint | None, float], None],
        report: Callable[[str, str], None],
    ) -> None:
        """`watch` is told where each source's changes show, and `report` of a failure to find that out."""
        self._queue, self._watch, self._report = queue, watch, report
        self._readers: dict[str, _Reader] = {}
        self._results: dict[str, Result] = {}
        self._one_ended = Trigger()

    @property
    def sources(self) -> dict[str, Source]:
        return {name: reader.source for name, reader in self._readers.items()}

    @property
    def local(self) -> list[str]:
        return [name for name, reader in self._readers.items() if not reader.source.remote]

    def replace(self, listed: Mapping[str, Source], new_settings: bool) -> None:
        """Read these sources from now on, and queue those that are new or may have changed."""
        for name in self._readers.keys() - listed.keys():
            self._readers.pop(name).scope.cancel()
            self._results.pop(name, None)
            self._queue.forget(name)
            self._watch(name, None, 0)
            self._report(name, "")
        for name, source in listed.items():
            reader = self._readers.get(name)
            if not reader or (new_settings and not source.remote) or not _alike(source, reader.source):
                self._readers.setdefault(name, _Reader(source)).source = source
                self._queue.add(name)

    def is_behind(self, name: str) -> bool:
        """Whether a newer reading of the source is about to be recorded."""
        reader = self._readers.get(name)
        if not reader:
            return False
        return name in self._results or (name in self._queue if reader.began is None else reader.patience_left() > 0)

    async def read_queued(self, group: TaskGroup, since: int) -> list[Result]:
        """Start reading the queued sources, and return what has come in. A slow or remote read ends in a later pass."""
        for name, reader in self._readers.items():
            queued_at = self._queue.take(name) if reader.began is None else None
            if queued_at is not None:
                reader.began, reader.scope = anyio.current_time(), anyio.CancelScope()
                group.start_soon(self._read, reader, queued_at, since)
        while True:
            left = max((self._readers[name].patience_left() for name in self.local), default=0)
            if left <= 0:
                break
            await self._one_ended.wait(left)
        results, self._results = self._results, {}
        return list(results.values())

    async def _read(self, reader: _Reader, queued_at: float, since: int) -> None:
        source, began, began_at = reader.source, time.monotonic(), time.time()
        with reader.scope:
            reading = await read_source(source)
            self._results[source.name] = Result(source, reading, queued_at, began, began_at, since)
            if not source.remote:
                await self._locate(source, began_at)
        reader.began = None
        self._one_ended.set()
        self._queue.wake()

    async def _locate(self, source: Source, since: float) -> None:
        try:
            self._watch(source.name, await in_thread(_footprint, source), since)
            self._report(source.name, "")
        except Exception as error:
            self._report(source.name, fault_of(error).error)


def _footprint(source: Source) -> Footprint:
    return Footprint(locate(source.watches()), probe=source.probe if isinstance(source, LocalSource) else None)


def _alike(source: Source, other: Source) -> bool:
    """Say whether two listings of a source are the same.

    A local source is made of new functions at each listing, but only new settings can make it differ.
    """
    if source.remote or isinstance(source, Unlisted) or isinstance(other, Unlisted):
        return repr(source) == repr(other)
    return True


def seconds_until_stale(result: Result, interval: float) -> float:
    """Return how long a local reading holds if no file changes."""
    reading = result.reading
    if reading.holds_until <= result.began_at:
        return interval
    left = reading.holds_until - time.time()
    return min(left if left > 0 else 1, interval if reading.fault else math.inf)
