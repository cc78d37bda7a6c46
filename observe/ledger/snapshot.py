"""The eyes' latest readings of a root, cached for commands that must be quick and stay off the network."""

import hashlib
import os
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import platformdirs

from lab.errors import OverseerError
from lab.system.files import read_record, write_record
from observe.reading import Fault, Finished, Reading
from observe.rows import Row


@dataclass(frozen=True)
class Snapshot:
    at: float
    """When it was written. It holds only for as long as the eyes run."""
    readings: Mapping[str, Reading]
    """By source. A degraded one has its `fault`, and one not yet read is absent. Finished work is left out."""

    @property
    def rows(self) -> list[Row]:
        return sorted((row for reading in self.readings.values() for row in reading.rows), key=lambda row: row.key)


def cache_file(kind: str, root: Path) -> Path:
    name = hashlib.sha256(os.fsencode(root)).hexdigest()[:16]
    return platformdirs.user_cache_path("overseer") / kind / f"{name}.json"


def snapshot_file(root: Path) -> Path:
    return cache_file("eyes", root)


def save(root: Path, readings: Mapping[str, Reading]) -> None:
    sources = {
        name: [list(map(vars, reading.rows)), reading.fault and vars(reading.fault), sorted(reading.unknown)]
        for name, reading in readings.items()
    }
    counts = {name: reading.finished.task_counts for name, reading in readings.items() if reading.finished}
    snapshot_file(root).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    write_record(snapshot_file(root), {"at": time.time(), "sources": sources, "task_counts": counts})


def latest(root: Path) -> Snapshot | None:
    """Load the snapshot. Return None if the eyes have never looked here, or the cache was just deleted."""
    with suppress(OverseerError, OSError):
        record = read_record(snapshot_file(root))
        if record:
            readings = {
                name: Reading([Row(**row) for row in rows], fault and Fault(**fault), frozenset(unknown))
                for name, (rows, fault, unknown) in record["sources"].items()
            }
            for name, counts in record.get("task_counts", {}).items():
                readings[name] = replace(readings[name], finished=Finished(task_counts=counts))
            return Snapshot(record["at"], readings)
    return None
