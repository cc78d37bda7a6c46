"""Reading a store cheaply. A look asks dozens of small questions, and opening the file costs more than any of them."""

import sqlite3
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lab.state.schema import connect
from lab.system.stamps import Stamp, is_older

Rows = Sequence[tuple[Any, ...]]

_MOST_ROWS = 300  # Of an answer that is remembered.
_answers: dict[Path, tuple[Stamp, dict[tuple[str, tuple[object, ...]], Rows]]] = {}
_thread = threading.local()


class _Connection:
    def __init__(self, stamp: Stamp, db: sqlite3.Connection) -> None:
        self.stamp, self.db = stamp, db

    def __del__(self) -> None:
        self.db.close()


def rows_of(path: Path, stamp: Stamp, sql: str, values: tuple[object, ...]) -> Rows:
    """Answer a query on the file that has this `stamp`. The answer is remembered for as long as the stamp holds."""
    known = _answers.get(path)
    if known and known[0] == stamp and (rows := known[1].get((sql, values))) is not None:
        return rows
    if (not known or known[0] != stamp) and is_older(stamp, time.time()):  # Any later write then alters the stamp.
        known = _answers[path] = stamp, {}
    rows = _ask(path, stamp, sql, values)
    if known and known[0] == stamp and len(rows) <= _MOST_ROWS:
        known[1][sql, values] = rows
    return rows


def _ask(path: Path, stamp: Stamp, sql: str, values: tuple[object, ...]) -> Rows:
    """Each thread keeps its last connection, until the file changes."""
    last: _Connection | None = getattr(_thread, "last", None)
    if last and last.stamp == stamp:
        try:
            return last.db.execute(sql, values).fetchall()
        except sqlite3.OperationalError as error:
            if getattr(error, "sqlite_errorcode", None) != sqlite3.SQLITE_READONLY_ROLLBACK:
                raise
    last = _thread.last = _Connection(stamp, connect(path, writing=False))
    return last.db.execute(sql, values).fetchall()
