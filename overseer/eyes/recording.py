"""Keeping one root's ledger and snapshot up to date with its readings."""

import math
import time
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from sqlite3 import Connection
from typing import TYPE_CHECKING, NamedTuple

from observe.ledger import journal, snapshot
from observe.ledger import rows as ledger
from observe.ledger.database import use
from observe.ledger.records import first_look_file
from observe.reading import Reading
from observe.threads import in_thread
from overseer.eyes import first_look

if TYPE_CHECKING:
    from overseer.eyes.readers import Result


class Outcome(NamedTuple):
    changed: set[str]
    """The sources in which a row is new, revised or gone."""
    read_again: set[str]
    """The sources that the ledger did not take in whole."""


class Recorder:
    def __init__(self, root: Path) -> None:
        self.readings: dict[str, Reading] = {}
        """The last one recorded of each source."""
        self.saved: dict[str, Reading] = {}
        """Those in the snapshot."""
        self.newest = 0
        """The number of the ledger's newest transition."""
        self.next_deadline = math.inf
        self._root, self._identity = root, ""
        self._listed: list[str] = []
        self._complete = self._prune = False

    def list_sources(self, names: Collection[str], complete: bool) -> None:
        """Note which sources there are. If the list is `complete`, the rows of any other are gone."""
        if (list(names), complete) != (self._listed, self._complete):
            self._listed, self._complete, self._prune = list(names), complete, True
            self.readings = {name: reading for name, reading in self.readings.items() if name in names}

    def prune_soon(self) -> None:
        self._prune = True

    def has_read(self, names: Iterable[str]) -> bool:
        return all(name in self.readings for name in names)

    def with_finished_work(self) -> list[str]:
        return [name for name, reading in self.readings.items() if reading.finished]

    async def record(self, results: Sequence["Result"]) -> Outcome:
        """Record readings and passed deadlines, all in one transaction."""
        prune, self._prune = self._prune, False
        identity, outcome, fresh, self.newest, self.next_deadline = await in_thread(
            use, self._root, partial(self._write, results, prune or not self._identity)
        )
        outcome.changed.update(name for name in fresh if _revisions(fresh[name]) != _revisions(self.readings.get(name)))
        self.readings |= fresh
        if self._identity not in ("", identity):  # The ledger was damaged or deleted, and this one is new.
            outcome.read_again.update(self._listed)
        self._identity = identity
        return outcome

    def _write(
        self, results: Sequence["Result"], prune: bool, db: Connection
    ) -> tuple[str, Outcome, dict[str, Reading], int, float]:
        identity, outcome, fresh = ledger.begin(db, self._listed), Outcome(set(), set()), {}
        for each in results:
            name, before = each.source.name, ledger.newest(db)
            last = self.readings.get(name) if identity == self._identity else None
            fresh[name], whole = record_reading(db, self._root, name, each.reading, each.since, last)
            if not whole:
                outcome.read_again.add(name)
            if ledger.newest(db) != before:
                outcome.changed.add(name)
        if prune:
            if self._complete:
                ledger.retire(db, self._listed)
            ledger.prune(db)
        journal.pass_deadlines(db, time.time())
        return identity, outcome, fresh, ledger.newest(db), min(journal.deadlines(db).values(), default=math.inf)

    async def save_snapshot(self, may_be_missing: bool) -> bool:
        """Save the readings for commands, if they differ from those saved. Return whether they did."""
        readings = dict(self.readings)
        differ = readings != self.saved
        if differ or may_be_missing:
            await in_thread(self._save, readings, differ)
            self.saved = readings
        return differ

    def _save(self, readings: dict[str, Reading], differ: bool) -> None:
        if differ or not snapshot.snapshot_file(self._root).exists():
            snapshot.save(self._root, readings)
        with suppress(OSError):  # The first look is over.
            first_look_file(self._root).unlink()


def record_reading(
    db: Connection, root: Path, source: str, reading: Reading, since: int, last: Reading | None = None
) -> tuple[Reading, bool]:
    """Record a reading in the ledger, and return it with those rows of finished work added that are still pending.

    `last` is what this returned before for the same source and ledger. It spares asking about every finished row.
    """
    revisions = reading.finished.revisions() if reading.finished else {}
    doubtful = revisions
    if last and last.finished:
        before = last.finished.revisions()
        changed = {} if before == revisions else dict(revisions.items() - before.items())
        doubtful = changed | {row.key: revisions[row.key] for row in last.rows if row.key in revisions}
    added = reading.finished.rows(ledger.unsettled(db, doubtful)) if reading.finished and doubtful else ()
    whole_reading = replace(reading, rows=[*reading.rows, *added])
    news = first_look.news(root, whole_reading.rows) if ledger.is_unarmed(db, source) else ()
    whole = ledger.record(db, source, whole_reading, since, news)
    pending = set(ledger.unsettled(db, {row.key: row.revision for row in added})) if added else set()
    return replace(reading, rows=[*reading.rows, *(row for row in added if row.key in pending)]), whole


def _revisions(reading: Reading | None) -> dict[str, str]:
    return {row.key: row.revision for row in reading.rows} if reading else {}
