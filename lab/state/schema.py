"""The store's file and its tables. A new field is a new entry of `VERSIONS`, never a new file."""

import json
import os
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

from lab.errors import OverseerError
from lab.roots import state_dir
from lab.system import sqlite
from lab.system.files import sync_folder
from lab.system.sqlite import Damaged

__all__ = ["Damaged"]

VERSIONS = (
    """
    CREATE TABLE meta (id TEXT NOT NULL, root TEXT NOT NULL, seq INTEGER NOT NULL);
    INSERT INTO meta VALUES (lower(hex(randomblob(8))), '""', 0);

    CREATE TABLE tasks (
        key TEXT PRIMARY KEY, seq INTEGER NOT NULL,
        mode TEXT, handed_until REAL, pruned_at REAL, seats TEXT,
        handover TEXT, work TEXT, notes TEXT, errand TEXT, fates TEXT, removal TEXT
    );
    CREATE INDEX tasks_by_handover ON tasks (handed_until) WHERE handover IS NOT NULL;
    CREATE INDEX tasks_by_prune ON tasks (pruned_at, key, seats) WHERE work IS NOT NULL;
    CREATE INDEX tasks_that_are_errands ON tasks (key) WHERE errand IS NOT NULL;

    CREATE TABLE plans (
        key TEXT PRIMARY KEY, seq INTEGER NOT NULL, ended_at REAL,
        plan TEXT, part_order TEXT, part_report TEXT, part_tasks TEXT
    );

    CREATE TABLE task_files (
        key TEXT PRIMARY KEY, seq INTEGER NOT NULL, id TEXT, store TEXT, live INTEGER, unwritten INTEGER, summary TEXT,
        file TEXT, origin TEXT, added_notes TEXT
    );
    CREATE INDEX task_files_live ON task_files (id, store, unwritten, summary) WHERE file IS NOT NULL AND live;

    CREATE TABLE facts (key TEXT PRIMARY KEY, seq INTEGER NOT NULL, document TEXT);

    CREATE TABLE events (
        key INTEGER PRIMARY KEY, seq INTEGER NOT NULL,
        subject TEXT NOT NULL, at REAL NOT NULL, kind TEXT NOT NULL, text TEXT NOT NULL
    );
    CREATE INDEX events_by_subject ON events (subject);

    CREATE INDEX tasks_by_seq ON tasks (seq);
    CREATE INDEX plans_by_seq ON plans (seq);
    CREATE INDEX task_files_by_seq ON task_files (seq);
    CREATE INDEX facts_by_seq ON facts (seq);
    CREATE INDEX events_by_seq ON events (seq)
    """,
)
"""`VERSIONS[n]` takes the file from version n to n + 1.

`seq` numbers the transactions, and a row has that of its last change. No row is ever deleted, only emptied, so the
backup can catch up from its own `seq`.
"""

TABLES = ("tasks", "plans", "task_files", "facts", "events")
_BUSY_SECONDS = 30


@lru_cache(maxsize=1024)
def store_dir(root: Path) -> Path:
    """The folder to watch for changes to the store."""
    return state_dir(root) / "store"


@lru_cache(maxsize=1024)
def store_file(root: Path) -> Path:
    return store_dir(root) / "store.db"


def connect(path: Path, writing: bool = True) -> sqlite3.Connection:
    """Open a store that exists, and bring it to the newest version.

    It uses the rollback journal, since WAL does not work on NFS. A read-only connection makes no file event.
    """
    db = sqlite3.connect(
        uri(path, writing), timeout=_BUSY_SECONDS, isolation_level=None, uri=True, check_same_thread=False
    )
    try:
        version = db.execute("PRAGMA user_version").fetchone()[0]
        if version > len(VERSIONS):
            raise OverseerError("written by a newer version of Overseer", "Upgrade Overseer", path=path)
        if not version:
            raise Damaged("this file is empty", "Run `overseer start`", path=path)
        if version == len(VERSIONS):
            return db
        if writing:
            upgrade(db)
            return db
    except BaseException as error:
        # Only a writer can roll back what a killed one left half done.
        if getattr(error, "sqlite_errorcode", None) != sqlite3.SQLITE_READONLY_ROLLBACK or writing:
            db.close()
            raise
    db.close()
    return connect(path)


def uri(path: Path, writing: bool) -> str:
    return f"{path.as_uri()}?mode={'rw' if writing else 'ro'}"


def upgrade(db: sqlite3.Connection) -> None:
    db.execute("BEGIN IMMEDIATE")
    for script in VERSIONS[db.execute("PRAGMA user_version").fetchone()[0] :]:
        for statement in script.split(";"):
            db.execute(statement)
    db.execute(f"PRAGMA user_version = {len(VERSIONS)}")
    db.execute("COMMIT")


def upsert(db: sqlite3.Connection, table: str, row: Mapping[str, object]) -> None:
    """Set these columns of the row with this `key`, or of a new row."""
    marks, changes = ", ".join("?" * len(row)), ", ".join(f"{name} = excluded.{name}" for name in (*row, "seq"))
    db.execute(
        f"INSERT INTO {table} ({', '.join(row)}, seq) VALUES ({marks}, (SELECT seq FROM meta)) "
        f"ON CONFLICT (key) DO UPDATE SET {changes}",
        [each.encode(errors="replace").decode() if isinstance(each, str) else each for each in row.values()],
    )


@contextmanager
def drafting(path: Path) -> Iterator[sqlite3.Connection]:
    """Build a database aside, which then takes the place of `path` whole. The caller keeps others from doing so."""
    draft = path.with_name(f".{path.name}.tmp")
    draft.unlink(missing_ok=True)
    try:
        with translated_errors(draft):
            db = sqlite3.connect(draft, isolation_level=None)
            try:
                db.execute("PRAGMA journal_mode = MEMORY")
                yield db
            finally:
                db.close()
        Path(f"{path}-journal").unlink(missing_ok=True)  # It would be played back into the new file.
        os.replace(draft, path)
        sync_folder(path.parent)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def translated_errors(path: Path) -> Iterator[None]:
    try:
        with sqlite.translated_errors(path):
            yield
    except json.JSONDecodeError:
        raise Damaged("this file is damaged", "Run `overseer start`", path=path) from None
