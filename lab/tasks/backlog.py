"""Backlog.md's tasks: `backlog/{tasks,completed,archive/tasks}/PREFIX-*.md` and `backlog/drafts/draft-*.md`."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from lab.errors import OverseerError, describe
from lab.formats import editing, frontmatter
from lab.formats.frontmatter import Page, word
from lab.formats.scanning import Scan
from lab.roots import common_git_dir, is_git_top
from lab.tasks.asks import description_section
from lab.tasks.backlog_config import DEFAULT_FOLDERS, find_config, find_folder
from lab.tasks.backlog_lock import folder_lock
from lab.tasks.indexed import ToIndex, scan_tasks
from lab.tasks.store import Fields
from lab.tasks.task import FINISHED, RISK_LABEL, STATUSES, Place, Task, choose, dependencies_of, slug, status_of

_PLACES: dict[str, Place] = {
    "tasks": "current",
    "drafts": "parked",
    "completed": "archived",
    "archive/tasks": "archived",
}
_KEYS = {"parent": "parent_task_id", "files": "modified_files"}
_PEOPLE = re.compile(r"^(?:assignee|reporter):.*(?:\n *- .*)*", re.MULTILINE)
_HANDLE = re.compile(r"""("[^"\n]*"|'[^'\n]*')|(?<=[:\[,-])( *)(@[^,\]\n'"#]*)""")
_NUMBERED = re.compile(r"(?:([^\W\d]\w*)-)?([0-9]{1,18}(?:\.[0-9]{1,18})*)")


@dataclass(frozen=True)
class Tracker:
    """The settings in Backlog.md's `config.yml`."""

    prefix: str = "TASK"
    statuses: tuple[str, ...] = ("To Do", "In Progress", "Done")
    default: str = "To Do"
    priorities: tuple[str, ...] = ("high", "medium", "low")
    padding: int = 0
    files: str = "*-[0-9]*.md"
    """The names of task files. Without settings the prefix is unknown, so any counts."""

    @cached_property
    def meanings(self) -> dict[str, str]:
        """Map the tracker's statuses to ours: its default status is `pending`, and its last column is `done`."""
        words = [word(status) for status in self.statuses]
        found = {"to-do": "pending", "todo": "pending"}
        if word(self.default) not in STATUSES and not found.keys() & words:
            found[word(self.default)] = "pending"
        if "done" not in words and words[-1] not in {*FINISHED, *STATUSES, *found}:
            found[words[-1]] = "done"
        return found

    def spell(self, fields: Fields, page: Page | None = None) -> dict[str, object]:
        """Translate `fields` to the tracker's keys and values. A status that it has no column for is still written."""
        statuses = {status: status.replace("-", " ").title() for status in STATUSES}
        for status in self.statuses:
            statuses[word(status)] = statuses[self.meanings.get(word(status), word(status))] = status
        spelt = {_KEYS.get(key, key): value for key, value in fields.items()}
        for key, spellings in (("status", statuses), ("priority", {word(p): p.lower() for p in self.priorities})):
            if spelt.get(key):
                spelt[key] = choose(key, str(spelt[key]), spellings)
        if "risk" in spelt:
            labels = spelt.get("labels", page.texts("labels") if page else None) or ()
            labels = labels if isinstance(labels, list | tuple) else [labels]
            kept = [label for label in labels if not word(str(label)).startswith(RISK_LABEL)]
            spelt |= {"labels": kept + ([f"{RISK_LABEL}{spelt['risk']}"] if spelt["risk"] else []), "risk": None}
        return spelt


class Backlog:
    def __init__(self, settings: Mapping[str, Any] | None = None) -> None:
        self._settings = settings

    def settings(self, root: Path) -> Mapping[str, Any]:
        folder, tracker = self._tracker(root)
        return {"folder": os.path.relpath(folder, root), **asdict(tracker)}

    def with_settings(self, settings: Mapping[str, Any]) -> "Backlog":
        return Backlog(settings)

    def folders(self, root: Path) -> Sequence[Path]:
        folders = [root / name for name in DEFAULT_FOLDERS]
        with suppress(OverseerError, OSError):  # `scan` reports it.
            folders += filter(None, [find_folder(root)])
        return list(dict.fromkeys(folders))

    def in_use(self, root: Path) -> bool:
        return find_folder(root) is not None

    def holds(self, path: str) -> bool:
        return _folder_of(path) is not None and _is_task(os.path.basename(path))

    def is_archived(self, path: str) -> bool:
        return _folder_of(path) in ("completed", "archive/tasks")

    def scan(self, root: Path, to_index: ToIndex | None = None) -> Scan[Task]:
        found: Scan[Task] = Scan()
        try:
            folder = find_folder(root)
            if not folder:
                return found
            tracker = _read_tracker(root, folder)
        except (OverseerError, OSError) as error:
            return Scan(unseen=[describe(error)])

        def read(path: str) -> Task:
            return _task(tracker, frontmatter.read(path, quote_handles), path[len(str(folder)) + 1 :])

        for name in _PLACES:
            glob = "draft-*.md" if name == "drafts" else tracker.files
            scan = scan_tasks(str(folder / name), _is_task, read, _id_of, to_index, settings=tracker, glob=glob)
            scan.invalid = [replace(bad, ids=frozenset(map(str.upper, bad.ids))) for bad in scan.invalid]
            found.add(_without_reused(scan, found, tracker) if name == "archive/tasks" else scan)
        return replace(found, items=_with_current_ids(found, tracker))

    def parse(self, root: Path, path: str, text: str) -> Task:
        page = frontmatter.parse(text, path, quote_handles)
        folder, tracker = self._tracker(root)
        return _task(tracker, page, os.path.relpath(path, folder))

    def new(
        self, root: Path, fields: Fields, text: str, parent: Task | None, taken: Collection[str]
    ) -> tuple[Path, str]:
        folder, tracker = self._tracker(root)
        above = number_of(parent.id, tracker) if parent else ()
        if parent and not above:
            raise OverseerError(f"{parent.id} can't have subtasks", f"Choose a {tracker.prefix}- task as the parent")
        # Others may still refer to a task that was moved to a folder that is not read.
        unread = (_id_of(path.name) for path in folder.rglob("[a-zA-Z]*-*.md"))
        numbers = (number_of(name, tracker) for name in (*taken, *unread))
        last = max((n[len(above)] for n in numbers if n[: len(above)] == above and n != above), default=0)
        if parent:
            name = f"{parent.id}.{last + 1:0{2 if tracker.padding else 1}}"
        else:
            name = f"{tracker.prefix}-{last + 1:0{tracker.padding or 1}}"
        defaults = {"id": name, "title": "", "status": "", "assignee": [], "created_date": _now(), "labels": []}
        body = description_section(text) if text.strip() else ""
        content = editing.compose(defaults | {"dependencies": []} | tracker.spell(fields), body)
        file = f"{tracker.prefix.lower()}-{name.rpartition('-')[2]}"  # A parent's id may have an earlier prefix.
        return folder / "tasks" / f"{file} - {slug(str(fields['title']))}.md", content

    def edit(self, root: Path, task: Task, content: str, fields: Fields) -> str:
        if task.place == "parked" and fields.get("status", "draft") != "draft":
            remedy = f"Run `backlog draft promote {task.id}`, which gives it a task's id"
            raise OverseerError(f"{task.id} is one of Backlog.md's drafts", remedy)
        spelt = self._tracker(root)[1].spell(fields, task.page)
        return editing.set_fields(content, task.path, spelt, quote_handles)

    def stamp(self, task: Task, content: str) -> str:
        return editing.set_fields(content, task.path, {"updated_date": _now()}, quote_handles)

    def writing(self, root: Path, task: Task | None) -> AbstractContextManager[object]:
        locks = _required_folder(root) / ".locks"
        if task:
            name = re.sub(r"[^a-z0-9._-]+", "-", task.id.lower())
            return folder_lock(locks / f"{'draft' if task.place == 'parked' else 'task'}-{name}", root=root)
        shared = common_git_dir(root) / "backlog.md/locks" if is_git_top(root) else locks
        return folder_lock(shared / "create", root=root)

    def _tracker(self, root: Path) -> tuple[Path, Tracker]:
        if self._settings:
            fields: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in self._settings.items()}
            return root / fields.pop("folder"), Tracker(**fields)
        folder = _required_folder(root)
        return folder, _read_tracker(root, folder)


def _required_folder(root: Path) -> Path:
    folder = find_folder(root)
    if not folder:
        raise OverseerError("this project has no Backlog.md tracker", "Run `backlog init`")
    return folder


def _read_tracker(root: Path, folder: Path) -> Tracker:
    page = find_config(root, folder)
    if not page:
        return Tracker()
    statuses = page.texts("statuses") or Tracker.statuses
    prefix = page.text("task_prefix").upper() or Tracker.prefix
    if not re.fullmatch(r"[^\W\d]\w*", prefix):
        raise page.error("task_prefix", "task_prefix is not a word", "Use letters only")
    digits = page.text("zero_padded_ids")
    padding = int(digits) if re.fullmatch(r"1?[0-9]", digits) else 0
    default, priorities = page.text("default_status") or statuses[0], page.texts("priorities") or Tracker.priorities
    return Tracker(prefix, statuses, default, priorities, padding, f"{prefix.lower()}-*.md")


def quote_handles(header: str) -> str:
    """Quote `@name` values. `assignee: @name` is not valid YAML, but Backlog.md wrote it and still reads it."""
    if "@" not in header:
        return header
    return _PEOPLE.sub(lambda entry: _HANDLE.sub(lambda m: m[1] or f"{m[2]}'{m[3].strip()}' ", entry[0]), header)


def _now() -> str:
    return f"{datetime.now(UTC):%Y-%m-%d %H:%M}"


def _folder_of(path: str) -> str | None:
    """Which of the tracker's folders the file lies directly in."""
    return next((name for name in reversed(_PLACES) if os.path.dirname(path).endswith(f"/{name}")), None)


def _task(tracker: Tracker, page: Page, inside: str) -> Task:
    """`inside` is the page's path from the tracker's folder."""
    name = page.text("id").upper() or _id_of(page.path)
    place: Place = next((place for folder, place in _PLACES.items() if inside.startswith(f"{folder}/")), "current")
    title = page.text("title") or frontmatter.first_heading(page.body) or name
    status = "draft" if place == "parked" else status_of(page)
    status, parent = tracker.meanings.get(status, status), page.text("parent_task_id")
    if inside.startswith("completed/") and status not in FINISHED:  # Its column may have been renamed since.
        status = "done"
    return Task(name, title, status, page.word("priority"), parent, dependencies_of(page), place, "backlog", page)


def _ids(found: Scan[Task]) -> set[str]:
    return {task.id for task in found.items}.union(*(bad.ids for bad in found.invalid))


def _without_reused(scrapped: Scan[Task], others: Scan[Task], tracker: Tracker) -> Scan[Task]:
    """Leave out the archived tasks whose number another task has been given since, however it is spelt."""
    if not (scrapped.items or scrapped.invalid):
        return scrapped
    reused = {number_of(name, tracker) for name in _ids(others)} - {()}
    items = [task for task in scrapped.items if number_of(task.id, tracker) not in reused]
    invalid = [bad for bad in scrapped.invalid if not any(number_of(name, tracker) in reused for name in bad.ids)]
    return replace(scrapped, items=items, invalid=invalid)


def _with_current_ids(found: Scan[Task], tracker: Tracker) -> list[Task]:
    """Resolve references written under an earlier prefix or padding: `task-08` may now mean `BACK-8`."""
    ids = _ids(found)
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
    """Return (8, 1) for `BACK-08.1`, or () for an id that does not belong to this tracker."""
    match = _NUMBERED.fullmatch(name.upper())
    return tuple(map(int, match[2].split("."))) if match and match[1] in (None, "TASK", tracker.prefix) else ()


def _is_task(name: str) -> bool:
    return name.endswith(".md") and "-" in name


def _id_of(path: str) -> str:
    return os.path.basename(path)[:-3].partition(" ")[0].upper()
