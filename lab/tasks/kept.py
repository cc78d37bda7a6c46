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
from lab.tasks.registry import STORES
from lab.tasks.store import Store
from lab.tasks.task import PRIVATE, Task, file_key, text_digest

_FILES = state.Column("task_files", "file", dict)
_UNCOPIED = state.fact(UNCOPIED_TASKS, str)
_LIVE = "FROM task_files WHERE file NOT NULL AND live"
_WITH_WORK = "SELECT json_extract(work, '$.task') FROM tasks WHERE work NOT NULL AND pruned_at IS NULL"
_UNDER_WAY = f"""
    {_WITH_WORK}
    UNION SELECT json_extract(handover, '$.task') FROM tasks WHERE mode = 'open'
    AND handover NOT NULL AND handed_until > 1e300
"""
_UNREADABLE = (OverseerError, OSError, UnicodeError)


def keep(root: Path, task: Task, text: str) -> None:
    """Save a task's text. If it has no file, the copy also keeps what that file last held."""
    before, summary = _FILES.load(root, file_key(task.id)) if task.no_file else None, _summary(task)
    if before:
        copy = before | {"last_seen": before.get("last_seen", before["text"])}
    else:
        path = task.path.removeprefix(f"{root}/")
        copy = {"store": task.store, "path": path, "settings": STORES[task.store].settings(root)}
    live = bool(before) or not (task.finished or task.place == "archived")
    columns = {"id": task.id.lower(), "store": task.store, "live": live, "unwritten": bool(before), "summary": summary}
    _FILES.save(root, file_key(task.id), copy | {"text": text, "summary": summary}, **columns)


def _summary(task: Task) -> str:
    return revision([*task[:7], text_digest(task)])


def store_of(root: Path, task: Task) -> Store:
    """Return the store that edits a task. Its tracker's own settings may have gone with its file."""
    copy = _FILES.load(root, file_key(task.id)) if task.no_file else None
    return _store(copy) if copy else STORES[task.store]


def _store(copy: Mapping[str, Any]) -> Store:
    return STORES[copy["store"]].with_settings(copy["settings"])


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


def is_anothers(root: Path, task: Task) -> bool:
    """Whether the live copy under this task's id is of another task, as when two branches have given out one number."""
    copies = () if task.no_file else _FILES.select(root, "key = ? AND live", file_key(task.id))
    return any(_differ(task, _last_seen(root, copy)) for copy in copies)


def _differ(task: Task, other: Task) -> bool:
    """Whether two files with one id hold different tasks, and not one task that has been retitled and renamed."""
    if task.title == other.title or os.path.basename(task.path) == os.path.basename(other.path):
        return False
    key = "created_date" if task.store == "backlog" else "created_at"
    created = task.page.fields.get(key)
    if not created or created != other.page.fields.get(key):
        return True
    # Backlog.md's dates end at the minute, so there the text must agree too.
    return task.store == "backlog" and not (task.page.body and task.page.body == other.page.body)


def _last_seen(root: Path, copy: Mapping[str, Any]) -> Task:
    """Return the copy's task as its file last was."""
    return _parsed(root, _store(copy), str(root / copy["path"]), copy.get("last_seen", copy["text"]))


def outdated(root: Path, tasks: Mapping[str, Task]) -> list[Task]:
    """Return the tasks that were edited since they were copied, and those whose file has come back without a change."""
    copied = ((tasks.get(name), summary) for name, summary in state.query(root, f"SELECT id, summary {_LIVE}"))
    found = (task for task, summary in copied if task and (task.kept_text is not None or _summary(task) != summary))
    return [task for task in found if not (is_kept(root, task) or is_anothers(root, task))]


def copy_after_migration(root: Path, private: bool, tasks: Iterable[Task]) -> None:
    """Version 0.1 kept no copies. Make them, once, of the open tasks that are under way or that git does not have."""
    due = [name for name in STORES if (name == PRIVATE) == private and _UNCOPIED.load(root, name)]
    if not due:
        return
    tracked = set(git.listed(root, "ls-files", "--", "*.md")) if is_git_top(root) else set()
    under_way = _under_way(root)
    with state.transaction(root):
        for task in tasks:
            at_risk = not task.finished and os.path.relpath(task.path, root) not in tracked
            if task.store in due and (at_risk or task.id.lower() in under_way):
                with suppress(OSError, UnicodeError):
                    keep(root, task, stored_text(task))
        for name in due:
            _UNCOPIED.save(root, name, None)


def has_work(root: Path, task_id: str) -> bool:
    return any(name.lower() == task_id.lower() for (name,) in state.query(root, _WITH_WORK))


def _under_way(root: Path) -> set[str]:
    return {name.lower() for (name,) in state.query(root, _UNDER_WAY)}


def from_copies(root: Path, private: bool, on_disk: Mapping[str, Task], doubtful: Collection[str]) -> dict[str, Task]:
    """Return the tasks whose file is gone or lacks a change. A finished one is left out, unless it is needed."""
    rows = state.query(root, f"SELECT id, unwritten {_LIVE} AND (store = ?) = ?", PRIVATE, private)
    wanted = {name for name, unwritten in rows if unwritten or name not in on_disk}
    found = {name: task for name in wanted - {*doubtful} if (task := load_copy(root, name, private, on_disk.get(name)))}
    needed = {name.lower() for task in (*on_disk.values(), *found.values()) for name in task.dependencies}
    for name in (needed | _under_way(root)).difference(on_disk, found, doubtful):
        if task := load_copy(root, name, private):
            found[name] = task._replace(place="archived")
    return found


def load_copy(root: Path, name: str, private: bool, on_disk: Task | None = None) -> Task | None:
    """Read a task from its copy. If its file has come back, as `on_disk`, give it the changes that it lacks."""
    copy = _FILES.load(root, file_key(name))
    if not copy or (copy["store"] == PRIVATE) != private:
        return None
    task = _parsed(root, _store(copy), str(root / copy["path"]), copy["text"])
    if not on_disk:
        return task._replace(no_file=True)
    with suppress(*_UNREADABLE):
        if not is_anothers(root, on_disk):
            return _parsed(root, STORES[on_disk.store], on_disk.path, _caught_up(root, on_disk, task, copy))
    return None


def _caught_up(root: Path, on_disk: Task, kept: Task, copy: Mapping[str, Any]) -> str:
    """Return the text for a file that has come back. One that was edited meanwhile gets only the status and notes."""
    text, last_seen = stored_text(on_disk), copy["last_seen"]
    if text == last_seen:
        return stored_text(kept)
    if on_disk.status == _last_seen(root, copy).status != kept.status:
        text = _store(copy).edit(root, on_disk, text, {"status": kept.status})
    for note in split_notes(kept)[1]:
        text = text if note in as_text(text) or note in as_text(last_seen) else editing.append(text, note)
    return text


def _parsed(root: Path, store: Store, path: str, text: str) -> Task:
    return store.parse(root, path, as_text(text))._replace(kept_text=text)
