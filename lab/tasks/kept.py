"""The store's copy of each task that Overseer was told of. It stands in for a missing file, as after `git stash -u`.

A missing file is never written back, since that would break `git stash pop`. A change goes to the copy, and reaches the
file when that comes back.
"""

import os
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from lab import state
from lab.errors import OverseerError
from lab.formats import editing
from lab.formats.frontmatter import LIMIT
from lab.formats.revisions import revision
from lab.roots import is_git_top
from lab.state.migration import UNCOPIED_TASKS
from lab.system import git
from lab.system.files import as_text, read_bytes
from lab.tasks.notes import split_notes
from lab.tasks.store import Store
from lab.tasks.task import Task, file_key, text_digest

_FILES = state.Column("task_files", "file", dict)
_UNCOPIED = state.fact(UNCOPIED_TASKS, str)
_LIVE = "FROM task_files WHERE file NOT NULL AND live"
_UNDER_WAY = """
    SELECT json_extract(work, '$.task') FROM tasks WHERE work NOT NULL AND pruned_at IS NULL
    UNION SELECT json_extract(handover, '$.task') FROM tasks WHERE mode = 'open'
    AND handover NOT NULL AND handed_until > 1e300
"""
_UNREADABLE = (OverseerError, OSError, UnicodeError)


def keep(root: Path, store: Store, task: Task, text: str) -> None:
    """Save a task's text. If it has no file, the copy also keeps what that file last held."""
    before = _FILES.load(root, file_key(task.id)) if task.no_file else None
    path = task.path.removeprefix(f"{root}/")
    copy: dict[str, Any] = {"store": task.store, "path": path, "settings": store.settings(root)}
    copy = before | {"last_seen": before.get("last_seen", before["text"])} if before else copy
    live = bool(before) or not (task.finished or task.place == "archived")
    columns = {"id": task.id.lower(), "store": task.store, "live": live, "unwritten": bool(before)}
    _FILES.save(
        root, file_key(task.id), copy | {"text": text, "summary": _summary(task)}, **columns, summary=_summary(task)
    )


def _summary(task: Task) -> str:
    return revision([*task[:7], text_digest(task)])


def store_of(root: Path, stores: Mapping[str, Store], task: Task) -> Store:
    """Return the store that edits a task. Its tracker's own settings may have gone with its file."""
    copy = _FILES.load(root, file_key(task.id)) if task.no_file else None
    return stores[task.store].with_settings(copy["settings"]) if copy else stores[task.store]


def stored_text(task: Task) -> str:
    """Return what the task's file holds, byte for byte, or is to hold."""
    return read_bytes(task.path, LIMIT).decode() if task.kept_text is None else task.kept_text


def is_kept(root: Path, task: Task) -> bool:
    """Whether the file and the copy agree, or there is no file to compare."""
    if task.kept_text is not None:
        return task.no_file
    with suppress(*_UNREADABLE):
        copy = _FILES.load(root, file_key(task.id)) or {}
        return (copy.get("text"), copy.get("summary")) == (stored_text(task), _summary(task))
    return True


def outdated(root: Path, tasks: Mapping[str, Task]) -> list[Task]:
    """Return the tasks that were edited since they were copied, and those whose file has come back without a change."""
    copied = ((tasks.get(name), summary) for name, summary in state.query(root, f"SELECT id, summary {_LIVE}"))
    found = (task for task, summary in copied if task and (task.kept_text is not None or _summary(task) != summary))
    return [task for task in found if not is_kept(root, task)]


def copy_after_migration(root: Path, stores: Mapping[str, Store], tasks: Iterable[Task]) -> None:
    """Version 0.1 kept no copies. Make them, once, of the open tasks that are under way or that git does not have."""
    due = [name for name in stores if _UNCOPIED.load(root, name)]
    if not due:
        return
    tracked = set(git.git(root, "ls-files", "-z", "--", "*.md").split("\0")) if is_git_top(root) else set()
    under_way = _under_way(root)
    with state.transaction(root):
        for task in tasks:
            at_risk = not task.finished and os.path.relpath(task.path, root) not in tracked
            if task.store in due and (at_risk or task.id.lower() in under_way):
                with suppress(OSError, UnicodeError):
                    keep(root, stores[task.store], task, stored_text(task))
        for name in due:
            _UNCOPIED.save(root, name, None)


def _under_way(root: Path) -> set[str]:
    return {name.lower() for (name,) in state.query(root, _UNDER_WAY)}


def from_copies(
    root: Path, stores: Mapping[str, Store], on_disk: Mapping[str, Task], doubtful: Collection[str]
) -> dict[str, Task]:
    """Return the tasks whose file is gone or lacks a change. A finished one is left out, unless it is needed."""
    rows = state.query(root, f"SELECT id, store, unwritten {_LIVE}")
    wanted = {name for name, store, unwritten in rows if store in stores and (unwritten or name not in on_disk)}
    found = {name: task for name in wanted - {*doubtful} if (task := _read(root, stores, name, on_disk.get(name)))}
    needed = {name.lower() for task in (*on_disk.values(), *found.values()) for name in task.dependencies}
    for name in (needed | _under_way(root)).difference(on_disk, found, doubtful):
        if task := _read(root, stores, name, None):
            found[name] = task._replace(place="archived")
    return found


def load_copy(root: Path, stores: Mapping[str, Store], name: str) -> Task | None:
    return _read(root, stores, name.lower(), None)


def _read(root: Path, stores: Mapping[str, Store], name: str, on_disk: Task | None) -> Task | None:
    copy = _FILES.load(root, file_key(name))
    if not copy or copy["store"] not in stores:
        return None
    store = stores[copy["store"]].with_settings(copy["settings"])
    task = _parsed(root, store, str(root / copy["path"]), copy["text"])
    if not on_disk:
        return task._replace(no_file=True)
    with suppress(*_UNREADABLE):
        return _parsed(root, stores[on_disk.store], on_disk.path, _caught_up(root, store, on_disk, task, copy))
    return None


def _caught_up(root: Path, store: Store, on_disk: Task, kept: Task, copy: Mapping[str, Any]) -> str:
    """Return the text for a file that has come back. One that was edited meanwhile gets only the status and notes."""
    text, last_seen = stored_text(on_disk), copy["last_seen"]
    if text == last_seen:
        return stored_text(kept)
    if on_disk.title != kept.title and os.path.basename(on_disk.path) != os.path.basename(kept.path):
        return text  # Another task has been given its id.
    if on_disk.status == _parsed(root, store, kept.path, last_seen).status != kept.status:
        text = store.edit(root, on_disk, text, {"status": kept.status})
    for note in split_notes(kept)[1]:
        text = text if note in as_text(text) or note in as_text(last_seen) else editing.append(text, note)
    return text


def _parsed(root: Path, store: Store, path: str, text: str) -> Task:
    return store.parse(root, path, as_text(text))._replace(kept_text=text)
