"""Backlog.md's tasks: `backlog/{tasks,completed,drafts,archive/tasks}/*.md`."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

from lab import frontmatter, yamltext
from lab.errors import OverseerError, describe
from lab.files import MIB, read_text
from lab.frontmatter import Page, word
from lab.scanning import Scan, scan
from lab.tasks.task import FINISHED, STATUSES, Place, Task, dependencies_of, status_of

_PLACES: dict[str, Place] = {
    "tasks": "current",
    "drafts": "parked",
    "completed": "archived",
    "archive/tasks": "archived",
}
_PEOPLE = re.compile(r"^(?:assignee|reporter):.*(?:\n *- .*)*", re.MULTILINE)
_HANDLE = re.compile(r"""("[^"\n]*"|'[^'\n]*')|(?<=[:\[,-])( *)(@[^,\]\n'"#]*)""")
_NUMBERED = re.compile(r"(?:([^\W\d]\w*)-)?([0-9]{1,18}(?:\.[0-9]{1,18})*)")


@dataclass(frozen=True)
class Tracker:
    """What `config.yml` says."""

    prefix: str = "TASK"
    statuses: tuple[str, ...] = ("To Do", "In Progress", "Done")
    default: str = "To Do"

    @cached_property
    def meanings(self) -> dict[str, str]:
        """Our word for a status of theirs: where tasks begin is `pending`, and the last column is `done`."""
        words = [word(status) for status in self.statuses]
        found = {"to-do": "pending", "todo": "pending"}
        if word(self.default) not in STATUSES and not found.keys() & words:
            found[word(self.default)] = "pending"
        if "done" not in words and words[-1] not in {*FINISHED, *STATUSES, *found}:
            found[words[-1]] = "done"
        return found


class Backlog:
    def folders(self, root: Path) -> Sequence[Path]:
        return [root / "backlog", root / ".backlog"]

    def folder(self, root: Path) -> Path | None:
        for folder in self.folders(root):
            if any(os.path.lexists(folder / name) for name in ("config.yml", "tasks")):
                return folder
        # One that can't be looked into may be a tracker too.
        closed = (folder for folder in self.folders(root) if os.path.isdir(folder) or os.path.islink(folder))
        return next((folder for folder in closed if not os.access(folder, os.X_OK)), None)

    def scan(self, root: Path) -> Scan[Task]:
        found: Scan[Task] = Scan()
        if not (folder := self.folder(root)):
            return found
        try:
            tracker = read_tracker(folder)
        except (OverseerError, OSError) as error:
            return Scan(unseen=[describe(error)])
        for name, place in _PLACES.items():
            found.add(scan(str(folder / name), _is_task, partial(_read, tracker, place), _id_of))
        found.invalid = [replace(bad, ids=frozenset(map(str.upper, bad.ids))) for bad in found.invalid]
        return replace(found, items=_with_current_ids(found, tracker))


def read_tracker(folder: Path) -> Tracker:
    for path in (folder / "config.yml", folder.parent / "backlog.config.yml"):
        try:
            text = read_text(path, MIB)
        except FileNotFoundError:
            continue
        fields = yamltext.parse(text, path) or {}
        if not isinstance(fields, dict):
            raise OverseerError("expected a mapping", "Write 'key: value' lines", path=path, line=1)
        page = Page(str(path), fields, "", text, 1)
        statuses = page.texts("statuses") or Tracker.statuses
        prefix = page.text("task_prefix").upper() or Tracker.prefix
        return Tracker(prefix, statuses, page.text("default_status") or statuses[0])
    return Tracker()


def quote_handles(header: str) -> str:
    """`assignee: @name` is not YAML, yet Backlog.md wrote and reads it."""
    if "@" not in header:
        return header
    return _PEOPLE.sub(lambda entry: _HANDLE.sub(lambda m: m[1] or f"{m[2]}'{m[3].strip()}' ", entry[0]), header)


def _read(tracker: Tracker, place: Place, path: str) -> Task:
    page = frontmatter.read(path, quote_handles)
    name = page.text("id").upper() or _id_of(path)
    title = page.text("title") or frontmatter.first_heading(page.body) or name
    status = "draft" if place == "parked" else status_of(page)
    status, parent = tracker.meanings.get(status, status), page.text("parent_task_id")
    return Task(name, title, status, page.word("priority"), parent, dependencies_of(page), place, "backlog", page)


def _with_current_ids(found: Scan[Task], tracker: Tracker) -> list[Task]:
    """References outlive a change of prefix or padding: `task-08` may mean `BACK-8`."""
    ids = {task.id for task in found.items}.union(*(bad.ids for bad in found.invalid))
    by_number = {number: name for name in sorted(ids) if (number := number_of(name, tracker))}

    def current(name: str) -> str:
        return name.upper() if name.upper() in ids else by_number.get(number_of(name, tracker), name)

    return [
        task._replace(parent=current(task.parent), dependencies=tuple(dict.fromkeys(map(current, task.dependencies))))
        if task.parent or task.dependencies
        else task
        for task in found.items
    ]


def number_of(name: str, tracker: Tracker) -> tuple[int, ...]:
    """(8, 1) for `BACK-08.1`; empty for an id that is not of this tracker's tasks."""
    match = _NUMBERED.fullmatch(name.upper())
    return tuple(map(int, match[2].split("."))) if match and match[1] in (None, "TASK", tracker.prefix) else ()


def _is_task(name: str) -> bool:
    return name.endswith(".md") and name != "readme.md"


def _id_of(path: str) -> str:
    return os.path.basename(path)[:-3].partition(" ")[0].upper()
