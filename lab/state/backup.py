"""The store's second copy, which follows every transaction. In a repository it lies in git's own folder."""

import logging
import sqlite3
from contextlib import closing
from pathlib import Path

from lab.errors import OverseerError, describe
from lab.roots import is_git_top, keep_from_git_clean, own_git_dir, state_dir
from lab.state.schema import TABLES, Damaged, connect, drafting, store_file, translated_errors, uri
from lab.system.files import locked, make_folders

_log = logging.getLogger(__name__)


def backup_file(root: Path) -> Path:
    folder = own_git_dir(root) / "overseer" if is_git_top(root) else state_dir(root) / "backup"
    return folder / "store.db"


def catch_up(root: Path) -> None:
    """Copy the rows that the backup lacks. Where it cannot be written, as from a sandbox, the next writer does."""
    try:
        backup = backup_file(root)
        make_folders(backup.parent, backup.parent.parent)
        with locked(backup.with_name("lock")):
            if not (backup.exists() and _copy_news(store_file(root), backup)):
                copy_whole(store_file(root), backup)
                keep_from_git_clean(root)  # The root may have become a repository only now.
    except (OverseerError, OSError) as error:
        _log.warning("The store's backup is behind: %s", describe(error))


def _copy_news(store: Path, backup: Path) -> bool:
    """Return False if the backup is damaged, or is no earlier state of this store."""
    try:
        with translated_errors(backup), closing(connect(backup)) as db:
            db.execute("PRAGMA synchronous = NORMAL")
            db.execute("ATTACH ? AS store", [uri(store, writing=False)])
            db.execute("BEGIN")
            found = db.execute("SELECT old.seq FROM meta old JOIN store.meta new USING (id) WHERE old.seq <= new.seq")
            seq = found.fetchone()
            if not seq:
                return False
            for table in TABLES:
                db.execute(f"INSERT OR REPLACE INTO main.{table} SELECT * FROM store.{table} WHERE seq > ?", seq)
            db.execute("UPDATE main.meta SET (root, seq) = (SELECT root, seq FROM store.meta)")
            db.execute("COMMIT")
    except Damaged:
        return False
    return True


def copy_whole(source: Path, target: Path) -> None:
    """Replace `target` with `source`, unless that is damaged."""
    with drafting(target) as copy, translated_errors(source), closing(connect(source, writing=False)) as db:
        check(db, source)
        db.backup(copy)


def check(db: sqlite3.Connection, path: Path) -> None:
    if db.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
        raise Damaged("this file is damaged", "Run `overseer start`, which restores it", path=path)
