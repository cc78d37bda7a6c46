"""Pending rows, as the ledger has them now."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from sqlite3 import Connection

from lab import runs
from lab.callers import calling_run
from lab.errors import OverseerError
from lab.runs.state import read_state
from observe.ledger import journal
from observe.ledger import rows as ledger
from observe.ledger.database import ledger_file, peek, storable, use
from observe.ledger.rows import Change
from observe.ledger.snapshot import latest
from observe.reading import Reading
from observe.rows import Row


def pending_rows(root: Path, seat: str = runs.OVERSEER) -> list[Row]:
    """Return the rows that `seat` has not acknowledged, as of the last look that the eyes took."""
    changes = pending_changes(root, seat)
    snapshot = latest(root) if changes else None
    return described(changes, snapshot.readings if snapshot else {})


def pending_changes(root: Path, seat: str = runs.OVERSEER) -> list[Change]:
    return peek(root, lambda db: ledger.pending(db, seat), list[Change]())


def note_written(root: Path, key: str, revision: str) -> None:
    """Keep a revision that the calling agent has just written from waking it. Call it right after the write."""
    with suppress(OverseerError, OSError):  # The write itself is done, and a needless wake is the only cost.
        run = calling_run()
        if run and run.root == root:
            use(root, lambda db: ledger.wrote(db, run.seat, run.id, storable(key), revision))


def is_known(root: Path, run_id: str, row: Row) -> bool:
    """Whether the root's overseer has acknowledged this very row, or its run has been woken for it."""
    key = storable(row.key)

    def knows(db: Connection) -> bool:
        if ledger.knows(db, runs.OVERSEER, run_id, key, row.revision):
            return True
        # An agent can act on a wake before the eyes have copied its receipt to the ledger.
        wakes = [wake for wake in journal.waiting(db) if (wake.seat, wake.run) == (runs.OVERSEER, run_id)]
        naming = [wake for wake in wakes for each in wake.changes if (each.key, each.revision) == (key, row.revision)]
        return any(_is_confirmed(root, wake) for wake in naming)

    return peek(root, knows, False)


def _is_confirmed(root: Path, wake: journal.Wake) -> bool:
    run = runs.load(runs.seat_dir(root, wake.seat) / wake.run)
    message = read_state(run).messages.get(wake.id) if run else None
    return bool(message and message.status == "confirmed")


def note_known(root: Path, rows: Iterable[Row]) -> None:
    """Acknowledge for the root's overseer rows that it learns of in another way, even before the eyes see them."""

    def note(db: Connection) -> None:
        for row in rows:
            ledger.wrote(db, runs.OVERSEER, None, storable(row.key), row.revision)

    if ledger_file(root).exists():
        use(root, note)


def described(changes: Iterable[Change], readings: Mapping[str, Reading]) -> list[Row]:
    """Return each change as a row, with the summary and facts that the ledger does not keep."""
    rows = {(storable(row.key), row.revision): row for reading in readings.values() for row in reading.rows}
    return [rows.get((change.key, change.revision)) or _bare_row(change) for change in changes]


def muted(change: Change | Row, patterns: Sequence[str]) -> bool:
    names = (change.source, change.key.partition(":")[0])
    return any(pattern.removesuffix(":") in names or fnmatchcase(change.key, pattern) for pattern in patterns)


def _bare_row(change: Change) -> Row:
    facts: dict[str, object]
    if change.revision == ledger.GONE:
        summary, facts = "recovered" if change.key.startswith("source-health:") else "gone", {"gone": True}
    elif change.source == ledger.DEADLINES:
        summary, facts = "the deadline has come", {"name": change.key.partition(":")[2], "at": journal.stamp(change.at)}
    else:
        summary, facts = "changed, but cannot be read just now", {"unknown": True}
    return Row(change.key, change.revision, change.source, summary, facts)
