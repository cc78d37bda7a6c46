"""The wakes that were sent, the deadlines that will make one, and the log."""

import json
import time
from collections.abc import Sequence
from datetime import datetime
from sqlite3 import Connection
from typing import Any, NamedTuple

from observe.ledger import rows as ledger
from observe.ledger.database import get, note, put, storable
from observe.ledger.rows import Change
from observe.rows import revision

HOUR = 3600
KEPT_WAKES = 500
MAX_NAMED = 20


class Wake(NamedTuple):
    id: str
    seat: str
    run: str
    at: float
    status: str
    reason: str
    changes: Sequence[Change]
    """All that it stands for. Its text names only the first MAX_NAMED."""
    more: int
    """How many more were due, and are left for the next wake."""


def add_wake(db: Connection, wake: Wake) -> None:
    values = [*wake[:6], json.dumps(wake.changes), wake.more]
    added = db.execute("INSERT INTO wakes VALUES (?, ?, ?, ?, ?, ?, ?, ?)", values)
    old = "rowid <= ? - ? AND (at < ? OR status = 'failed')"  # The last hour's stay, since the budget counts them.
    db.execute(f"DELETE FROM wakes WHERE {old}", [added.lastrowid, KEPT_WAKES, wake.at - HOUR])


def find_wake(db: Connection, wake_id: str) -> Wake | None:
    return next(iter(_wakes(db, "id = ?", storable(wake_id))), None)


def undecided(db: Connection, seat: str, run: str) -> list[Wake]:
    """Return the wakes that wait, and those of `run` that failed, since a receipt may still come late."""
    return _wakes(db, "seat = ? AND (status = 'waiting' OR status = 'failed' AND run = ?)", seat, run)


def waiting(db: Connection) -> list[Wake]:
    return _wakes(db, "status = 'waiting'")


def conclude(db: Connection, wake: Wake, status: str, reason: str = "") -> None:
    db.execute("UPDATE wakes SET status = ?, reason = ? WHERE id = ?", [status, storable(reason), wake.id])
    if status == "confirmed":
        put(db, "wakes", get(db, "wakes") + 1)
        for change in wake.changes:
            ledger.told(db, wake.seat, wake.run, change.key, change.revision, change.number)


def withdraw(db: Connection, wake: Wake) -> None:
    db.execute("DELETE FROM wakes WHERE id = ?", [wake.id])


def resume(db: Connection, now: float) -> None:
    put(db, "resumed_at", now)
    note(db, "Resumed: the budget is whole again, and no error holds the wakes.")


def resumed_at(db: Connection, now: float) -> float:
    at: float = get(db, "resumed_at")
    return at if at <= now else 0  # A clock that was set back must not disable the breakers.


def spent(db: Connection, seat: str, now: float) -> list[float]:
    """Return the times of the wakes that count against the seat's budget, oldest first."""
    query = "SELECT at FROM wakes WHERE seat = ? AND status != 'failed' AND at > ? AND at < ? ORDER BY at"
    return [at for (at,) in db.execute(query, [seat, max(now - HOUR, resumed_at(db, now)), now + HOUR])]


def set_deadline(db: Connection, name: str, at: float | None) -> bool:
    """Replace a deadline, or cancel it if `at` is None. Returns whether there was one."""
    key = f"deadline:{name}"
    was = db.execute("DELETE FROM deadlines WHERE name = ?", [name]).rowcount
    was += db.execute("SELECT count(*) FROM rows WHERE key = ?", [key]).fetchone()[0]
    ledger.forget(db, key)
    if at is not None:
        db.execute("INSERT INTO deadlines VALUES (?, ?)", [name, at])
    return bool(was)


def deadlines(db: Connection) -> dict[str, float]:
    return dict(db.execute("SELECT name, at FROM deadlines ORDER BY at").fetchall())


def pass_deadlines(db: Connection, now: float) -> None:
    """Turn each deadline that has come into a row."""
    for name, at in deadlines(db).items():
        if at <= now:
            db.execute("DELETE FROM deadlines WHERE name = ?", [name])
            ledger.transition(db, ledger.DEADLINES, f"deadline:{name}", revision([name, at]))


def entries(db: Connection) -> list[dict[str, Any]]:
    """Return the log's entries, oldest first."""
    found: list[tuple[float, dict[str, Any]]] = [
        (at, {"event": "note", "text": text}) for at, text in db.execute("SELECT at, text FROM notes ORDER BY rowid")
    ]
    for wake in _wakes(db, "true"):
        rows = [
            {"key": each.key, "revision": each.revision, "gone": each.revision == ledger.GONE, "seen": stamp(each.at)}
            for each in wake.changes[:MAX_NAMED]
        ]
        fields = {name: getattr(wake, name) for name in ("id", "seat", "run", "status", "reason")}
        fields["more"] = wake.more + len(wake.changes) - len(rows)
        found.append((wake.at, {"event": "wake", **fields, "rows": rows}))
    return [{"at": stamp(at), **entry} for at, entry in sorted(found, key=lambda pair: pair[0])]


def stamp(at: float | None = None) -> str:
    """Format a time, or now, as local time with its offset."""
    return datetime.fromtimestamp(time.time() if at is None else at).astimezone().isoformat(timespec="seconds")


def _wakes(db: Connection, condition: str, *values: str) -> list[Wake]:
    found = []
    for row in db.execute(f"SELECT * FROM wakes WHERE {condition} ORDER BY rowid", values):
        fields: dict[str, Any] = dict(row) | {"changes": [Change(*change) for change in json.loads(row["changes"])]}
        found.append(Wake(**fields))
    return found
