"""One look at everything in a root."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

from lab.errors import OverseerError
from lab.settings import Settings, load_settings
from lab.settings.sections import Config
from lab.text import one_line
from observe import routine
from observe.faults import fault_of, health_row
from observe.pool import submit
from observe.reading import Fault, Reading, Source, Watch
from observe.rows import Row
from observe.sources import SOURCES
from observe.sources._local import LocalSource

SCHEMA = "overseer.observation/v1"


@dataclass(frozen=True)
class Unlisted:
    """Stands in for sources that could not even be named, as when the settings are broken.

    While one is in a list of sources, a source that is absent from that list is unknown, not removed.
    """

    name: str
    fault: Fault
    deadline: float = 1
    remote: bool = False

    async def read(self) -> Reading:
        return Reading(fault=self.fault)

    def watches(self) -> Sequence[Watch]:
        return ()


@dataclass(frozen=True)
class Observation:
    root: Path
    readings: Mapping[str, Reading]
    warnings: tuple[str, ...] = ()

    @property
    def rows(self) -> list[Row]:
        return sorted((row for reading in self.readings.values() for row in reading.rows), key=attrgetter("key"))

    @property
    def health(self) -> dict[str, dict[str, Any]]:
        return {name: _health(reading) for name, reading in sorted(self.readings.items())}

    def document(self) -> dict[str, Any]:
        rows = list(map(row_document, self.rows))
        return {"schema": SCHEMA, "root": str(self.root), "sources": self.health, "rows": rows}


def row_document(row: Row) -> dict[str, Any]:
    return {"key": row.key, "revision": row.revision, "source": row.source, "summary": row.summary, "facts": row.facts}


def list_sources(root: Path) -> tuple[Settings, list[Source]]:
    """The root's settings, or the defaults if they are broken, and its sources. It never raises."""
    found: list[Source] = []
    try:
        settings = load_settings(root)
    except (OverseerError, OSError) as error:
        settings = Settings(root, Config(), None, None, (), stand_in=True)
        found.append(Unlisted("settings", fault_of(error, "config")))
    for name, sources in SOURCES.items():
        try:
            found += [_with_routine(settings, source) for source in sources(root, settings)]
        except Exception as error:
            found.append(Unlisted(name, fault_of(error, "config")))
    return settings, found


def _with_routine(settings: Settings, source: Source) -> Source:
    if not isinstance(source, LocalSource):
        return source

    def marking(look: Callable[[], Reading]) -> Callable[[], Reading]:
        return lambda: routine.marked(settings.root, look(), settings.config.work.dispatch == "auto")

    return replace(source, look=marking(source.look), look_at_open=source.look_at_open and marking(source.look_at_open))


async def read_source(source: Source, within: float = math.inf) -> Reading:
    """Read under the source's deadline. It never raises; a degraded reading has its `source-health:` row."""
    import asyncio

    seconds = min(source.deadline, within)
    try:
        # Unlike an anyio scope, this also ends a wait that is shielded, as anyio's own threads are by default.
        async with asyncio.timeout(seconds):
            reading = await source.read()
    except TimeoutError:
        reading = _timed_out(seconds)
    except Exception as error:
        reading = Reading(fault=fault_of(error))
    return _with_health(source, reading)


def _timed_out(seconds: float) -> Reading:
    return Reading(fault=Fault("timeout", f"No answer in {seconds:g} s."))


def _with_health(source: Source, reading: Reading) -> Reading:
    return replace(reading, rows=[*reading.rows, health_row(source.name, reading.fault)]) if reading.fault else reading


async def observe(root: Path, within: float = math.inf) -> Observation:
    """Read every source, side by side."""
    settings, sources = list_sources(root)
    return Observation(root, await _read_all(sources, within), settings.warnings)


def observe_now(root: Path, within: float = math.inf) -> Observation:
    """As `observe`, for a command. Local sources need no event loop, which takes as long to import as they to read."""
    settings, sources = list_sources(root)
    local = [source for source in sources if isinstance(source, LocalSource)]
    if len(local) == len(sources):
        return Observation(root, _read_local(local, within), settings.warnings)
    from observe.threads import run_loop

    return Observation(root, run_loop(_read_all(sources, within)), settings.warnings)


async def _read_all(sources: Sequence[Source], within: float) -> dict[str, Reading]:
    import asyncio

    readings = await asyncio.gather(*(read_source(source, within) for source in sources))
    return {source.name: reading for source, reading in zip(sources, readings, strict=True)}


def _read_local(sources: Sequence[LocalSource], within: float) -> dict[str, Reading]:
    def read(source: LocalSource, result: SimpleQueue[Reading]) -> None:
        try:
            result.put(source.look())
        except Exception as error:
            result.put(Reading(fault=fault_of(error)))

    began, results, readings = time.monotonic(), [SimpleQueue[Reading]() for _ in sources], {}
    for source, result in zip(sources, results, strict=True):
        submit(partial(read, source, result))
    for source, result in zip(sources, results, strict=True):
        seconds = min(source.deadline, within)
        try:
            reading = result.get(timeout=max(0, began + seconds - time.monotonic()))
        except Empty:
            reading = _timed_out(seconds)
        readings[source.name] = _with_health(source, reading)
    return readings


def _health(reading: Reading) -> dict[str, Any]:
    health: dict[str, Any] = {"status": "ok"}
    if reading.fault:
        health = {"status": "degraded", "class": reading.fault.kind, "error": one_line(reading.fault.error, 1000)}
    return health | {"unknown": sorted(reading.unknown)} if reading.unknown else health
