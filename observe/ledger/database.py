"""The SQLite file with a root's ledger and journal. It holds keys and revisions, never what a row says."""

import logging
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from sqlite3 import Connection
from typing import Any, TypeVar

from lab.errors import OverseerError
from lab.system import sqlite
from lab.system.files import locked
from observe.ledger.records import eyes_dir, lock_file, make_eyes_dir

Result = TypeVar("Result")
_log = logging.getLogger(__name__)

_KEPT_NOTES = 1000
_DELETION_SECONDS = 1
_VERSIONS = [
    """
    CREATE TABLE meta (name TEXT PRIMARY KEY, value);
    CREATE TABLE unarmed (source TEXT PRIMARY KEY);
    CREATE TABLE transitions (number INTEGER PRIMARY KEY AUTOINCREMENT, key TEXT, revision TEXT);
    CREATE INDEX transitions_by_key ON transitions (key, number);
    CREATE TABLE rows (
        key TEXT PRIMARY KEY, source TEXT, revision TEXT, number INTEGER, at REAL, asker TEXT, for_asker INTEGER);
    CREATE TABLE marks (
        key TEXT, seat TEXT, number INTEGER, acked TEXT, heard TEXT, run TEXT, PRIMARY KEY (key, seat));
    CREATE TABLE written (id INTEGER PRIMARY KEY, key TEXT, revision TEXT, seat TEXT, run TEXT);
    CREATE TABLE wakes (
        id TEXT UNIQUE, seat TEXT, run TEXT, at REAL, status TEXT, reason TEXT, changes TEXT, more INTEGER);
    CREATE TABLE deadlines (name TEXT PRIMARY KEY, at REAL);
    CREATE TABLE notes (at REAL, text TEXT)
    """
]

_kept_open: dict[Path, sqlite.KeptOpen] = {}


def ledger_file(root: Path) -> Path:
    return eyes_dir(root) / "ledger.db"


@contextmanager
def kept_open(root: Path) -> Iterator[None]:
    """Keep the root's ledger open in this process, since opening it costs more than most transactions."""
    _kept_open[root] = sqlite.KeptOpen(ledger_file(root), _VERSIONS)
    try:
        yield
    finally:
        # In a thread, because it waits for any transaction that is under way.
        threading.Thread(target=_kept_open.pop(root).close, daemon=True).start()


def _transaction(root: Path, write: bool = True) -> AbstractContextManager[Connection]:
    path, kept = ledger_file(root), _kept_open.get(root)
    if not kept:
        make_eyes_dir(root)
        return sqlite.transaction(path, _VERSIONS, write)
    if kept.was_opened and not path.exists():
        time.sleep(_DELETION_SECONDS)  # If its whole folder is being deleted, a new file would make that fail.
        if not lock_file(root).exists():
            raise OverseerError("the state folder was deleted", "Run `overseer start`", path=eyes_dir(root))
    return kept.transaction(write)


def use(root: Path, action: Callable[[Connection], Result], write: bool = True) -> Result:
    """Run `action` in one transaction. If the file proves damaged, it is set aside and `action` gets a new one."""
    path = ledger_file(root)

    def attempt() -> Result:
        with _transaction(root, write) as db:
            return action(db)

    with suppress(sqlite.Damaged):
        return attempt()
    with locked(path.with_name("repair.lock")):
        with suppress(sqlite.Damaged):
            return attempt()  # Another process may have replaced it meanwhile.
        kept = sqlite.set_aside(path)
        with sqlite.transaction(path, _VERSIONS) as db:
            note(db, f"The ledger was damaged and is now {kept.name}. Open rows are pending again.")
    return attempt()


def peek(root: Path, action: Callable[[Connection], Result], otherwise: Result) -> Result:
    """Read, without making a ledger where there is none."""
    return use(root, action, write=False) if os.path.exists(ledger_file(root)) else otherwise


def damage(root: Path) -> list[str]:
    kept = sqlite.damaged_copy(ledger_file(root))
    remark = f"{kept}: this ledger was damaged and set aside, so open rows became pending again. Delete it."
    return [remark] if kept.exists() else []


def get(db: Connection, name: str) -> Any:
    row = db.execute("SELECT value FROM meta WHERE name = ?", [name]).fetchone()
    return row[0] if row else 0


def put(db: Connection, name: str, value: float | str) -> None:
    db.execute("REPLACE INTO meta VALUES (?, ?)", [name, value])


def note(db: Connection, text: str) -> None:
    """Add a line to `overseer eyes log`."""
    _log.info("%s", text)
    added = db.execute("INSERT INTO notes VALUES (?, ?)", [time.time(), storable(text)])
    db.execute("DELETE FROM notes WHERE rowid <= ? - ?", [added.lastrowid, _KEPT_NOTES])


def log(root: Path, text: str) -> None:
    """As `note`, in a transaction of its own."""
    use(root, lambda db: note(db, text))


def storable(text: str) -> str:
    """SQLite refuses the surrogates that stand for a file name which is not UTF-8."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()
