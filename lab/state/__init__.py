"""A root's store: one SQLite file that holds what is Overseer's own, with an event for each transition.

Never hold a transaction across a call to git, tmux or a forge. A reader makes no store: it finds nothing.
"""

import json
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import asdict, dataclass, is_dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

from lab.errors import OverseerError
from lab.roots import make_state_dir
from lab.state import backup, recovery
from lab.state.migration import KEPT_FILE
from lab.state.reading import rows_of
from lab.state.schema import Damaged, connect, store_dir, store_file, translated_errors, upsert
from lab.state.transitions import Event, events_of
from lab.system.stamps import MISSING, stamp_of

Value = TypeVar("Value")

_open = threading.local()


class _Transaction(NamedTuple):
    root: Path
    db: sqlite3.Connection


@contextmanager
def transaction(root: Path) -> Iterator[sqlite3.Connection]:
    """Commit all that this thread saves in the block, or none of it. An inner block joins the outer one."""
    if db := _writing(root):
        yield db
        return
    make_state_dir(root)
    recovery.open_store(root, create=True)
    outer = getattr(_open, "transaction", None)
    try:
        with translated_errors(store_file(root)), closing(connect(store_file(root))) as db:
            db.execute("BEGIN IMMEDIATE")
            db.execute("UPDATE meta SET seq = seq + 1, root = ?", [json.dumps(str(root))])
            before, _open.transaction = db.total_changes, _Transaction(root, db)
            yield db
            changed = db.total_changes != before
            db.execute("COMMIT" if changed else "ROLLBACK")
    except Damaged as error:
        if error.path != store_file(root):
            raise
        recovery.restore(root)
        raise OverseerError("the store was damaged, and has been replaced", "Run the command again") from None
    finally:
        _open.transaction = outer
    if changed:
        backup.catch_up(root)


def _writing(root: Path) -> sqlite3.Connection | None:
    now: _Transaction | None = getattr(_open, "transaction", None)
    return now.db if now and now.root == root else None


def query(root: Path, sql: str, *values: object, decode: Callable[[Any], Any] = tuple) -> list[Any]:
    """Return each row, through `decode`. A store that turns out to be damaged is restored and asked again."""
    values = tuple(each.encode(errors="replace").decode() if isinstance(each, str) else each for each in values)
    if db := _writing(root):
        with translated_errors(store_file(root)):
            return list(map(decode, db.execute(sql, values)))

    def ask() -> list[Any]:
        path = store_file(root)
        stamp = stamp_of(str(path))
        if stamp == MISSING:
            if not recovery.open_store(root):
                return []
            stamp = stamp_of(str(path))
        with translated_errors(path):
            return list(map(decode, rows_of(path, stamp, sql, values)))

    try:
        return ask()
    except Damaged:
        recovery.restore(root)
    except ValueError:  # A document does not have its shape, although the file is sound.
        try:
            with translated_errors(backup.backup_file(root)), closing(connect(backup.backup_file(root), False)) as db:
                list(map(decode, db.execute(sql, values)))
        except (OverseerError, ValueError):
            raise OverseerError("a record is damaged, here and in the backup", path=store_file(root)) from None
        recovery.restore(root, known_damaged=True)
    return ask()


@dataclass(frozen=True)
class Column(Generic[Value]):
    """A column of JSON documents, each of one `shape`. A `prefix` sets its keys apart in a column that is shared."""

    table: str
    name: str
    shape: type[Value]
    prefix: str = ""

    def load(self, root: Path, key: str = "") -> Value | None:
        return next(iter(self.select(root, "key = ?", self.prefix + key)), None)

    def select(self, root: Path, where: str = "1", *values: object) -> list[Value]:
        """Return the documents of the rows for which the SQL condition holds."""
        prefixed = f" AND key GLOB '{self.prefix}*'" if self.prefix else ""
        sql = f"SELECT {self.name} FROM {self.table} WHERE {self.name} IS NOT NULL{prefixed} AND ({where})"
        return query(root, sql, *values, decode=lambda row: _decoded(self.shape, row[0]))

    def save(self, root: Path, key: str, value: Value | None, **beside: object) -> None:
        """Save a document, or with None delete it, and append the events that the change amounts to.

        `beside` are plain values for other columns of its row.
        """
        key = self.prefix + key
        text = None if value is None else json.dumps(_plain(value), default=str)
        with transaction(root) as db:
            before = db.execute(f"SELECT {self.name} FROM {self.table} WHERE key = ?", [key]).fetchone()
            old = before[0] if before else None
            if text != old:
                upsert(db, self.table, {"key": key, self.name: text, **beside})
                for event in events_of(self.name, json.loads(old or "{}"), json.loads(text or "{}"), time.time()):
                    append_event(root, f"plan-{key}" if self.table == "plans" else key, event)


def fact(name: str, shape: type[Value]) -> Column[Value]:
    """Return the place of a root's own documents of one kind, such as its pause or its lessons."""
    return Column("facts", "document", shape, f"{name}/")


def _plain(value: Any) -> Any:
    return asdict(value) if is_dataclass(value) and not isinstance(value, type) else value


def _decoded(shape: type, text: str) -> Any:
    return json.loads(text) if shape in (dict, list, str, float) else _validated(shape, text)


@lru_cache(maxsize=1024)  # The shapes are frozen, so readers can share one.
def _validated(shape: type, text: str) -> Any:
    return _validator(shape)(json.loads(text))


@cache
def _validator(shape: type) -> Callable[[Any], Any]:
    from pydantic import TypeAdapter  # Most task commands need no pydantic.

    return TypeAdapter(shape).validate_python


def append_event(root: Path, subject: str, event: Event) -> None:
    with transaction(root) as db:
        upsert(db, "events", {"subject": subject, **event._asdict()})


def events(root: Path, subject: str) -> list[Event]:
    """Return what has happened to the task with this key, or to the plan whose part it is, oldest first."""
    sql = "SELECT at, kind, text FROM events WHERE subject = ? ORDER BY at, key"
    return query(root, sql, subject, decode=Event._make)


def rekey(root: Path, old: str, new: str) -> None:
    """Give a task's row and events another key."""
    with transaction(root) as db:
        cursor = db.execute("SELECT * FROM tasks WHERE key = ?", [old])
        row = {name: value for (name, *_), value in zip(cursor.description, cursor.fetchone(), strict=True)}
        del row["seq"]
        upsert(db, "tasks", {**row, "key": new})
        upsert(db, "tasks", {**dict.fromkeys(row), "key": old})
        db.execute("UPDATE events SET subject = ?, seq = (SELECT seq FROM meta) WHERE subject = ?", [new, old])


def keep_file(root: Path, name: str, text: str) -> None:
    """Keep the text of a file in `.ace-local`, to be put back if that folder is deleted."""
    Column("facts", "document", list, KEPT_FILE).save(root, name, [name, text])


def announce_change(root: Path) -> None:
    """Wake whatever watches the root's store, for a change elsewhere that bears on its tasks, such as a free slot."""
    with suppress(OSError):
        store_dir(root).mkdir(exist_ok=True)
        (store_dir(root) / ".changed").touch()
