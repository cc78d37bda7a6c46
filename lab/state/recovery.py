"""Making a root's store where there is none: from its backup, from the files of a released version, or empty."""

import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from lab.errors import OverseerError
from lab.roots import claim_state, make_state_dir, state_dir
from lab.state import backup, migration
from lab.state.migration import KEPT_FILE
from lab.state.schema import Damaged, connect, drafting, store_dir, store_file, translated_errors, upgrade, upsert
from lab.system.files import locked, make_folders, write_whole


def open_store(root: Path, create: bool = False) -> bool:
    """Whether the root has a store, once one that was deleted has been restored, and older files have been migrated."""
    if os.path.exists(store_file(root)):
        return True
    if not (create or migration.has_old_records(root) or _has_own_backup(root)):
        return False
    with _replacing(root):
        if store_file(root).exists():
            return True
        migrating = migration.has_old_records(root)
        claim_state(root)
        if _has_own_backup(root) and _from_backup(root, deleted=True):
            return True
        with migration.old_processes_ended(root), drafting(store_file(root)) as db:
            upgrade(db)
            db.execute("BEGIN")
            db.execute("UPDATE meta SET seq = 1, root = ?", [json.dumps(str(root))])
            migration.import_records(root, db, migrating)
            db.execute("COMMIT")
        migration.retire_records(root)
    backup.catch_up(root)
    return True


def restore(root: Path, known_damaged: bool = False) -> None:
    """Set a damaged store aside, and put its backup in its place. If that is damaged too, the root starts afresh."""
    with _replacing(root):
        if known_damaged or is_damaged(root):
            _set_aside(root, store_file(root), "store.db")
            if _has_own_backup(root):
                _from_backup(root)


def is_damaged(root: Path) -> bool:
    """Read the whole store to find out."""
    try:
        with translated_errors(store_file(root)), closing(connect(store_file(root), writing=False)) as db:
            backup.check(db, store_file(root))
            for table in ("tasks", "plans", "task_files", "facts"):
                for row in db.execute(f"SELECT * FROM {table}"):
                    for text in (each for each in row[1:] if isinstance(each, str) and each[:1] in ("{", "[")):
                        json.loads(text)
    except Damaged:
        return True
    except OverseerError:  # It is missing, newer, or not ours to read.
        return False
    return False


@contextmanager
def _replacing(root: Path) -> Iterator[None]:
    with locked(make_state_dir(root) / "store.lock", timeout=600):
        store_dir(root).mkdir(exist_ok=True)
        yield


def _has_own_backup(root: Path) -> bool:
    """A copy of a project comes with the original's backup, whose agents and worktrees are not its own."""
    with suppress(OSError):
        path = backup.backup_file(root)
        if os.path.exists(path):
            try:
                with translated_errors(path), closing(connect(path, writing=False)) as db:
                    written_in = Path(json.loads(db.execute("SELECT root FROM meta").fetchone()[0]))
            except Damaged:
                return True
            return written_in == root or not state_dir(written_in).exists()
    return False


def _from_backup(root: Path, deleted: bool = False) -> bool:
    source = backup.backup_file(root)
    try:
        with drafting(store_file(root)) as copy, translated_errors(source), closing(connect(source)) as db:
            backup.check(db, source)
            db.backup(copy)
            copy.execute("BEGIN")
            copy.execute("UPDATE meta SET seq = seq + 1")
            for key, text in copy.execute(
                "SELECT key, work FROM tasks WHERE work NOT NULL AND pruned_at IS NULL"
            ).fetchall():
                work = json.loads(text)
                for run in work["shipment"]["runs"][-1:]:
                    run["restored"] = True
                    upsert(copy, "tasks", {"key": key, "work": json.dumps(work)})
            copy.execute("COMMIT")
            if deleted:  # Before the store is in its place, so that a kill leaves this to be done again.
                from lab import runs

                _put_back_files(root, copy)
                runs.adopt_unrecorded(root)
    except Damaged:
        _set_aside(root, source, "store-backup.db")
        return False
    return True


def _set_aside(root: Path, path: Path, name: str) -> None:
    import shutil

    (state_dir(root) / "damaged").mkdir(exist_ok=True)
    shutil.move(path, state_dir(root) / "damaged" / name)


def put_back_files(root: Path) -> None:
    """Write again the files of which the store has a copy, such as cases, after their folder was deleted."""
    if open_store(root):
        with translated_errors(store_file(root)), closing(connect(store_file(root), writing=False)) as db:
            _put_back_files(root, db)


def _put_back_files(root: Path, db: sqlite3.Connection) -> None:
    kept = db.execute("SELECT document FROM facts WHERE key GLOB ? AND document NOT NULL", [f"{KEPT_FILE}*"])
    for (document,) in kept.fetchall():
        name, text = json.loads(document)
        if not os.path.lexists(root / name):
            make_folders((root / name).parent)
            write_whole(root / name, text, durable=True)
