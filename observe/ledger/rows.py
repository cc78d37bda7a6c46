"""What was seen in a root, and what each seat has been told and has acknowledged.

Every transition of a key takes the next number. A seat's mark on a key holds the newest number that it knows of, the
revision that it acknowledged, and the revision that its run heard. Hearing of a newer revision voids the
acknowledgement, which is why a return to the old one is news again.
"""

import json
import os
import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from sqlite3 import Connection
from typing import NamedTuple

from lab.errors import OverseerError
from lab.runs import OVERSEER
from observe.ledger.database import get, put, storable
from observe.reading import Reading
from observe.rows import Row, revision

GONE = revision("gone")
"""The revision of a row that is not there. A seat with no mark on a key has acknowledged this."""
DEADLINES = "deadlines"
"""The source of `deadline:` rows, which the ledger makes itself."""

KEPT_REVISIONS = 50
KEPT_GONE = 500
_VOID = ""
_ROUTINE = "/routine"
"""No seat can have this name. Its mark on a key holds the number of the key's last routine transition."""


class Change(NamedTuple):
    key: str
    revision: str
    number: int
    source: str
    at: float


class _Mark(NamedTuple):
    number: int = 0
    acked: str = GONE
    heard: str = _VOID
    run: str = ""


def begin(db: Connection, sources: Iterable[str]) -> str:
    """Arm a new ledger: what these sources first show is settled unless it is open. Returns the ledger's identity."""
    if not get(db, "identity"):
        put(db, "identity", os.urandom(8).hex())
        db.executemany("INSERT OR IGNORE INTO unarmed VALUES (?)", [[source] for source in sources])
    return str(get(db, "identity"))


def newest(db: Connection) -> int:
    return int(db.execute("SELECT coalesce(max(number), 0) FROM transitions").fetchone()[0])


def record(db: Connection, source: str, reading: Reading, since: int, news: Collection[str] = ()) -> bool:
    """Take in a reading that began after `newest` gave `since`.

    Returns False if it disagrees with what another process has recorded meanwhile, which may be newer and so stands.
    At a source's first reading, rows that are not open count as acknowledged, unless their keys are in `news`.
    """
    arming = is_unarmed(db, source)
    query = "SELECT key, revision, number FROM rows WHERE source = ?"
    known = {key: (seen, number) for key, seen, number in db.execute(query, [source])}
    rows = {storable(row.key): row for row in reading.rows}
    not_read = {*reading.unknown, *(reading.finished.revisions() if reading.finished else ())}
    vanished = () if reading.fault else known.keys() - rows.keys() - not_read
    if any("\\" in key for key in vanished):
        vanished = set(vanished) - set(map(storable, not_read))
    whole = True
    for key, now in ({key: row.revision for key, row in rows.items()} | dict.fromkeys(sorted(vanished), GONE)).items():
        before, number = known.get(key, (None, 0))
        if now == before:
            continue
        if number > since:
            whole = False
        elif key in rows:
            first = arming and before is None and (rows[key].open or key not in news)
            _appear(db, source, key, rows[key], first)
        else:
            _vanish(db, key)
    if arming and not reading.fault:
        db.execute("DELETE FROM unarmed WHERE source = ?", [source])
        put(db, f"armed:{source}", newest(db))
    return whole


def unsettled(db: Connection, revisions: Mapping[str, str]) -> list[str]:
    """Return those of these keys for which the overseer has not acknowledged just this revision, as the newest."""
    query = """
        SELECT rows.key, revision FROM json_each(?) JOIN rows ON rows.key = value
        JOIN marks ON marks.key = rows.key AND seat = ? WHERE acked = revision"""
    settled = dict(db.execute(query, [json.dumps(list(map(storable, revisions))), OVERSEER]).fetchall())
    return [key for key, revision in revisions.items() if settled.get(storable(key)) != revision]


def is_unarmed(db: Connection, source: str) -> bool:
    """Whether the ledger has yet to take in a first whole reading of the source."""
    return bool(db.execute("SELECT 1 FROM unarmed WHERE source = ?", [source]).fetchone())


def from_first_look(db: Connection, changes: Sequence[Change]) -> set[str]:
    """Return the keys of those changes that are no change at all: the rows were so when the eyes first looked."""
    armed_at = {source: get(db, f"armed:{source}") for source in {change.source for change in changes}}
    return {change.key for change in changes if change.number <= armed_at[change.source]}


def retire(db: Connection, listed: Collection[str]) -> None:
    """Mark as gone the rows of each source that is not `listed`."""
    # Not a new version of the schema, which processes of the last release would refuse.
    db.execute("CREATE INDEX IF NOT EXISTS rows_by_source ON rows (source)")
    sources = {source for (source,) in db.execute("SELECT DISTINCT source FROM rows")}
    for source in sorted(sources - {*listed, DEADLINES}):
        for (key,) in db.execute("SELECT key FROM rows WHERE source = ? AND revision != ?", [source, GONE]).fetchall():
            _vanish(db, key)


def pending(db: Connection, seat: str, unheard_by: str | None = None) -> list[Change]:
    """List by key what `seat` has not acknowledged; or only the part that the run `unheard_by` was not woken for."""
    query = """
        SELECT rows.key, revision, rows.number, source, at
        FROM rows LEFT JOIN marks ON marks.key = rows.key AND seat = :seat
        WHERE revision != coalesce(acked, :gone) AND (:seat = :overseer OR (asker = :seat AND for_asker))
            AND NOT (:run IS NOT NULL AND run IS :run AND heard IS revision)
        ORDER BY rows.key"""
    values = {"seat": seat, "gone": GONE, "overseer": OVERSEER, "run": unheard_by}
    return [Change(*row) for row in db.execute(query, values)]


def knows(db: Connection, seat: str, run: str, key: str, revision: str) -> bool:
    """Whether the seat has acknowledged this revision, or its `run` has heard of it."""
    mark = _mark(db, seat, key)
    return revision == mark.acked or (revision, run) == (mark.heard, mark.run)


def shown(db: Connection, seat: str, changes: Iterable[Change]) -> None:
    """Note that these rows were listed to the seat, so that it is told if one of them disappears."""
    for change in changes:
        mark = _mark(db, seat, change.key)
        if mark.acked == GONE:
            _set_mark(db, seat, change.key, mark._replace(acked=_VOID))


def told(db: Connection, seat: str, run: str, key: str, revision: str, number: int) -> None:
    """Note that the seat's `run` has been woken for a transition."""
    mark = _mark(db, seat, key)
    if number >= mark.number:
        _set_mark(db, seat, key, _Mark(number, revision if mark.acked == revision else _VOID, revision, run))


def acknowledge(db: Connection, seat: str, key: str, revision: str, number: int) -> None:
    """Acknowledge a transition, unless the seat already knows of a later one."""
    if number >= _mark(db, seat, key).number:
        _set_mark(db, seat, key, _Mark(number, revision))


def number_of(db: Connection, seat: str, key: str, revision: str) -> int | None:
    """Return the number of the last transition of `key` to `revision`, if there was one."""
    row = db.execute("SELECT asker FROM rows WHERE key = ?", [key]).fetchone()
    if row and seat not in (OVERSEER, row["asker"]):
        raise OverseerError(f"{key} is not one of your own cases", "`overseer observe --pending` lists yours")
    query = "SELECT max(number) FROM transitions WHERE key = ? AND revision = ?"
    number: int | None = db.execute(query, [key, revision]).fetchone()[0]
    return number


def wrote(db: Connection, seat: str, run: str | None, key: str, revision: str) -> None:
    """Note that the seat's own `run` made this revision, seen yet or not. With no run, it counts as acknowledged."""
    db.execute("INSERT INTO written VALUES (NULL, ?, ?, ?, ?)", [key, revision, seat, run])
    row = db.execute("SELECT number FROM rows WHERE key = ? AND revision = ?", [key, revision]).fetchone()
    if row:
        _credit_writer(db, key, revision, row["number"])


def forget(db: Connection, key: str) -> None:
    for table in ("rows", "marks", "transitions", "written"):
        db.execute(f"DELETE FROM {table} WHERE key = ?", [key])


def prune(db: Connection) -> None:
    """Forget the oldest rows that are gone or were deadlines, once the overseer has nothing more to learn of them."""
    query = """
        SELECT rows.key FROM rows LEFT JOIN marks ON marks.key = rows.key AND seat = :overseer
        WHERE (revision = :gone OR source = :deadlines) AND revision = coalesce(acked, :gone)
        ORDER BY rows.number DESC LIMIT -1 OFFSET :kept"""
    values = {"overseer": OVERSEER, "gone": GONE, "deadlines": DEADLINES, "kept": KEPT_GONE}
    for (key,) in db.execute(query, values).fetchall():
        forget(db, key)
    db.execute("DELETE FROM written WHERE id < (SELECT max(id) FROM written) - 10000")


def transition(
    db: Connection, source: str, key: str, revision: str, asker: str | None = None, for_asker: bool = False
) -> int:
    number = db.execute("INSERT INTO transitions VALUES (NULL, ?, ?)", [key, revision]).lastrowid or 0
    values = [key, source, revision, number, time.time(), asker, for_asker]
    db.execute("REPLACE INTO rows VALUES (?, ?, ?, ?, ?, ?, ?)", values)
    oldest = "SELECT number FROM transitions WHERE key = :key ORDER BY number DESC LIMIT 1 OFFSET :kept"
    db.execute(
        f"DELETE FROM transitions WHERE key = :key AND number <= ({oldest})", {"key": key, "kept": KEPT_REVISIONS}
    )
    return number


def _appear(db: Connection, source: str, key: str, row: Row, first: bool) -> None:
    asker = storable(str(row.facts.get("asked_by") or "")) if key.startswith("hitl:") else None
    number = transition(db, source, key, row.revision, asker, bool(row.facts.get("answer")) or not row.open)
    if first:
        _set_mark(db, OVERSEER, key, _Mark(acked=_VOID) if row.open else _Mark(number, row.revision))
        if asker and not row.open and row.facts.get("status") != "answered":
            acknowledge(db, asker, key, row.revision, number)
    _credit_writer(db, key, row.revision, number)
    if row.routine:
        acknowledge(db, OVERSEER, key, row.revision, number)
        _set_mark(db, _ROUTINE, key, _Mark(number))


def _vanish(db: Connection, key: str) -> None:
    source, asker, last = db.execute("SELECT source, asker, number FROM rows WHERE key = ?", [key]).fetchone()
    number = transition(db, source, key, GONE, asker, for_asker=True)
    _credit_writer(db, key, GONE, number)
    if _mark(db, _ROUTINE, key).number == last:
        acknowledge(db, OVERSEER, key, GONE, number)


def _credit_writer(db: Connection, key: str, revision: str, number: int) -> None:
    query = "SELECT id, seat, run FROM written WHERE key = ? AND revision = ? ORDER BY id"
    writers = db.execute(query, [key, revision]).fetchall()
    if not writers:
        db.execute("DELETE FROM written WHERE key = ?", [key])  # Someone else has written over them.
        return
    db.execute("DELETE FROM written WHERE key = ? AND id <= ?", [key, writers[-1]["id"]])
    query = "SELECT revision FROM transitions WHERE key = ? AND number < ? ORDER BY number DESC"
    (before,) = db.execute(query, [key, number]).fetchone() or [GONE]
    for _, seat, run in writers:
        if run is None or knows(db, seat, run, key, before):
            acknowledge(db, seat, key, revision, number)
        else:  # It wrote on top of a change that it had not heard of, so the row stays pending.
            told(db, seat, run, key, revision, number)


def _mark(db: Connection, seat: str, key: str) -> _Mark:
    row = db.execute("SELECT number, acked, heard, run FROM marks WHERE key = ? AND seat = ?", [key, seat]).fetchone()
    return _Mark(*row or ())


def _set_mark(db: Connection, seat: str, key: str, mark: _Mark) -> None:
    db.execute("REPLACE INTO marks VALUES (?, ?, ?, ?, ?, ?)", [key, seat, *mark])
