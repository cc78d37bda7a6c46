"""Our own SQLite files: versioned, and in WAL mode."""

import sqlite3
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from lab.errors import OverseerError
from lab.system.files import locked
from lab.system.stamps import INODE, MISSING, stamp_of

_BUSY_SECONDS = 30

Upgrade = str | Callable[[sqlite3.Connection], None]
"""An SQL script, or a function that is called inside a transaction."""


class Damaged(OverseerError):
    """The file is no database, or is corrupt."""


@contextmanager
def transaction(path: Path, versions: Sequence[Upgrade], write: bool = True) -> Iterator[sqlite3.Connection]:
    """Commit on leaving, and roll back on an exception. A file that is missing is made, but not its folder.

    `versions[n]` takes the file from version n to n + 1. Writers take turns; readers wait for none.
    """
    with translated_errors(path), closing(_connect(path)) as db, _transaction(db, path, versions, write):
        yield db


class KeptOpen:
    """A file that stays open between transactions, and is opened anew when a `stat` shows that it has changed."""

    def __init__(self, path: Path, versions: Sequence[Upgrade]) -> None:
        self._path, self._versions = path, versions
        self._lock = threading.Lock()
        self._db: sqlite3.Connection | None = None
        self._stamp = MISSING
        self.was_opened = False

    @contextmanager
    def transaction(self, write: bool = True) -> Iterator[sqlite3.Connection]:
        """Run one transaction on the open database. Threads take turns."""
        with self._lock, translated_errors(self._path):
            before = stamp_of(str(self._path))
            if before != self._stamp or before == MISSING:
                self._close()
            self._db = db = self._db or _connect(self._path)
            try:
                with _transaction(db, self._path, self._versions, write):
                    yield db
            except BaseException:
                self._close()  # Which rolls back.
                raise
            self.was_opened = True
            after = stamp_of(str(self._path))
            self._stamp = after if before[INODE] in (after[INODE], MISSING[INODE]) else MISSING

    def close(self) -> None:
        with self._lock:
            self._close()

    def _close(self) -> None:
        db, self._db = self._db, None
        if db:
            db.close()


def _connect(path: Path) -> sqlite3.Connection:
    db = sqlite3.connect(path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False)
    db.row_factory = sqlite3.Row
    return db


@contextmanager
def _transaction(db: sqlite3.Connection, path: Path, versions: Sequence[Upgrade], write: bool) -> Iterator[None]:
    outdated, changes = _version(db, path, versions) < len(versions), db.total_changes
    db.execute("PRAGMA synchronous = NORMAL")
    if outdated:
        _upgrade(db, path, versions)
    db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
    yield
    db.execute("COMMIT")
    if outdated or db.total_changes != changes:
        _empty_the_log(db)


def _empty_the_log(db: sqlite3.Connection) -> None:
    """Move the write-ahead log into the file. SQLite would do so only when the last process closes it.

    Then a `stat` of the file shows every write, and a file that takes its place is not paired with old pages.
    """
    db.execute("PRAGMA busy_timeout = 50")
    with suppress(sqlite3.OperationalError):  # As on a full disk. The commit stands, and the next one tries again.
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
    db.execute(f"PRAGMA busy_timeout = {_BUSY_SECONDS * 1000}")


@contextmanager
def translated_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (sqlite3.IntegrityError, sqlite3.ProgrammingError):
        raise  # These are about the statement, not the file.
    except sqlite3.DatabaseError as error:
        code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT)  # Text that is not UTF-8 has none.
        if code & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            raise Damaged(f"this file is damaged: {error}", "Move it away and try again", path=path) from None
        raise OverseerError(str(error), "Check the disk and the folder's permissions", path=path) from None


def set_aside(path: Path) -> Path:
    """Rename a damaged file, over any that was set aside before. The caller keeps other processes from doing so too."""
    kept = damaged_copy(path)
    for suffix in ("-wal", "-shm"):  # First, or a new file could be paired with them.
        Path(f"{path}{suffix}").unlink(missing_ok=True)
    return path.replace(kept)


def damaged_copy(path: Path) -> Path:
    return Path(f"{path}.damaged")


def _version(db: sqlite3.Connection, path: Path, versions: Sequence[Upgrade]) -> int:
    version: int = db.execute("PRAGMA user_version").fetchone()[0]
    if version > len(versions):
        raise OverseerError("written by a newer version of Overseer", "Upgrade Overseer", path=path)
    return version


def _upgrade(db: sqlite3.Connection, path: Path, versions: Sequence[Upgrade]) -> None:
    with locked(Path(f"{path}.lock")):  # SQLite does not wait its turn to change the journal mode.
        first = _version(db, path, versions)
        if first < len(versions):
            db.execute("PRAGMA journal_mode = WAL")
        for number, upgrade in enumerate(versions[first:], first + 1):
            if isinstance(upgrade, str):
                db.executescript(f"BEGIN IMMEDIATE; {upgrade}")
            else:
                db.execute("BEGIN IMMEDIATE")
                upgrade(db)
            db.execute(f"PRAGMA user_version = {number}")
            db.execute("COMMIT")
