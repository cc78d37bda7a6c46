"""Our own SQLite files: versioned, in WAL mode, and open for one transaction at a time."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from lab.errors import OverseerError
from lab.files import locked

_BUSY_SECONDS = 30


class Damaged(OverseerError):
    """The file is no database, or is corrupt."""


@contextmanager
def transaction(path: Path, versions: Sequence[str], write: bool = True) -> Iterator[sqlite3.Connection]:
    """Commit on leaving, and roll back on an exception. A file that is missing is made, but not its folder.

    `versions[n]` is the script that takes the file from version n to n + 1. Writers take turns; readers wait for none.
    """
    try:
        with closing(sqlite3.connect(path, timeout=_BUSY_SECONDS, isolation_level=None)) as db:
            if _version(db, path, versions) < len(versions):
                _upgrade(db, path, versions)
            db.row_factory = sqlite3.Row
            db.execute("PRAGMA synchronous = NORMAL")
            db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            yield db
            db.execute("COMMIT")
    except (sqlite3.IntegrityError, sqlite3.ProgrammingError):
        raise  # These are about the statement, not the file.
    except sqlite3.DatabaseError as error:
        if getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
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


def _version(db: sqlite3.Connection, path: Path, versions: Sequence[str]) -> int:
    version: int = db.execute("PRAGMA user_version").fetchone()[0]
    if version > len(versions):
        raise OverseerError("written by a newer version of Overseer", "Upgrade Overseer", path=path)
    return version


def _upgrade(db: sqlite3.Connection, path: Path, versions: Sequence[str]) -> None:
    with locked(Path(f"{path}.lock")):  # SQLite does not wait its turn to change the journal mode.
        first = _version(db, path, versions)
        if first < len(versions):
            db.execute("PRAGMA journal_mode = WAL")
        for number, script in enumerate(versions[first:], first + 1):
            db.executescript(f"BEGIN IMMEDIATE; {script}; PRAGMA user_version = {number}; COMMIT")
