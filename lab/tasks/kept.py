"""The store's copy of each task that Overseer was told of. It stands in for a missing file, as after `git stash -u`.

A missing file is never written back, since that would break `git stash pop`. A change goes to the copy, and reaches the
file if that comes back as it was.
"""

from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from lab import state
from lab.errors import OverseerError
from lab.formats.frontmatter import LIMIT
from lab.system.files import as_text, read_bytes
from lab.tasks.store import Store
from lab.tasks.task import Task, file_key

_FILES = state.Column("task_files", "file", dict)


def keep(root: Path, task: Task, text: str) -> None:
    """Save a task's text. If it has no file, the copy also keeps what that file last held."""
    before = _FILES.load(root, file_key(task.id)) if task.no_file else None
    last_seen = before and before.get("last_seen", before["text"])
    copy = {"store": task.store, "path": task.path.removeprefix(f"{root}/"), "text": text}
    copy |= {"last_seen": last_seen} if last_seen else {}
    live = bool(last_seen) or not (task.finished or task.place == "archived")
    _FILES.save(
        root, file_key(task.id), copy, id=task.id.lower(), store=task.store, live=live, unwritten=bool(last_seen)
    )


def stored_text(task: Task) -> str:
    """Return what the task's file holds, byte for byte, or is to hold."""
    return read_bytes(task.path, LIMIT).decode() if task.kept_text is None else task.kept_text


def is_kept(root: Path, task: Task) -> bool:
    """Whether the file and the copy agree, or there is no file to compare."""
    if task.kept_text is not None:
        return task.no_file
    with suppress(OverseerError, OSError, UnicodeError):
        return (_FILES.load(root, file_key(task.id)) or {}).get("text") == stored_text(task)
    return True


def has_unwritten(root: Path) -> bool:
    return bool(state.query(root, "SELECT 1 FROM task_files WHERE file NOT NULL AND live AND unwritten LIMIT 1"))


def from_copies(
    root: Path, stores: Mapping[str, Store], on_disk: Mapping[str, Task], doubtful: Collection[str]
) -> dict[str, Task]:
    """Return the tasks whose file is gone or lacks a change. A finished one is left out, unless it is needed."""
    rows = state.query(root, "SELECT id, store, unwritten FROM task_files WHERE file NOT NULL AND live")
    wanted = {name for name, store, unwritten in rows if store in stores and (unwritten or name not in on_disk)}
    found = {name: task for name in wanted - {*doubtful} if (task := _read(root, stores, name, on_disk.get(name)))}
    needed = {name.lower() for task in (*on_disk.values(), *found.values()) for name in task.dependencies}
    for name in needed - on_disk.keys() - found.keys() - {*doubtful}:
        if task := _read(root, stores, name, None):
            found[name] = task._replace(place="archived")
    return found


def _read(root: Path, stores: Mapping[str, Store], name: str, on_disk: Task | None) -> Task | None:
    copy: dict[str, Any] | None = _FILES.load(root, file_key(name))
    if not copy or copy["store"] not in stores:
        return None
    if on_disk:
        with suppress(OverseerError, OSError, UnicodeError):
            if stored_text(on_disk) == copy.get("last_seen"):
                return _parsed(root, stores, copy, on_disk.path)
        return None
    return _parsed(root, stores, copy, str(root / copy["path"]))._replace(no_file=True)


def _parsed(root: Path, stores: Mapping[str, Store], copy: Mapping[str, Any], path: str) -> Task:
    return stores[copy["store"]].parse(root, path, as_text(copy["text"]))._replace(kept_text=copy["text"])


def load_copy(root: Path, stores: Mapping[str, Store], name: str) -> Task | None:
    return _read(root, stores, name.lower(), None)
