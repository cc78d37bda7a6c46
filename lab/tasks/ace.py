"""The ACE toolkit's tasks: `.ace-tasks/**/*.s.md`."""

import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from itertools import count
from pathlib import Path
from typing import Any

from lab.errors import OverseerError
from lab.formats import editing, frontmatter
from lab.formats.frontmatter import Page
from lab.formats.scanning import Scan
from lab.system.files import make_folders, write_whole
from lab.tasks.indexed import ToIndex, scan_tasks
from lab.tasks.store import Fields
from lab.tasks.task import PRIORITIES, PRIVATE, STATUSES, Place, Task, choose, dependencies_of, slug, status_of

SUFFIX = ".s.md"
_PRIVATE_FOLDER = "_overseer"
_DIGITS = "0123456789abcdefghijklmnopqrstuvwxyz"
_TICK = timedelta(days=1) / 36**3


class Ace:
    def __init__(self, private: bool = False) -> None:
        self.name, self.private = PRIVATE if private else "ace", private
        self.folder = f".ace-tasks/{_PRIVATE_FOLDER}" if private else ".ace-tasks"

    def folders(self, root: Path) -> Sequence[Path]:
        return [root / self.folder]

    def settings(self, root: Path) -> Mapping[str, Any]:
        return {}

    def with_settings(self, settings: Mapping[str, Any]) -> "Ace":
        return self

    def in_use(self, root: Path) -> bool:
        with suppress(FileNotFoundError, NotADirectoryError):
            return any(name[0] != "." and name != _PRIVATE_FOLDER for name in os.listdir(root / self.folder))
        return False

    def holds(self, path: str) -> bool:
        return _is_task(path.lower()) and not path.startswith(f"{self.folder}/{_PRIVATE_FOLDER}/")

    def is_archived(self, path: str) -> bool:
        return _place_of(path) == "archived"

    def scan(self, root: Path, to_index: ToIndex | None = None) -> Scan[Task]:
        top = str(root / self.folder)
        skip = f"{top}/{_PRIVATE_FOLDER}"
        return scan_tasks(top, _is_task, lambda path: self._task(frontmatter.read(path)), _id_of, to_index, skip)

    def parse(self, root: Path, path: str, text: str) -> Task:
        return self._task(frontmatter.parse(text, path))

    def new(
        self, root: Path, fields: Fields, text: str, parent: Task | None, taken: Collection[str]
    ) -> tuple[Path, str]:
        now, top, words = datetime.now(UTC), root / self.folder, slug(str(fields["title"])).lower()
        if parent:
            name = _subtask_id(parent, taken)
            folder = Path(parent.path).parent / f"{name[-1]}-{words}"
        else:
            candidates = (id_at(now + ticks * _TICK) for ticks in count())
            name = next(name for name in candidates if name not in taken)
            folder = top / f"{name}-{words}"
        defaults = {"id": name, "status": "pending", "priority": "medium", "created_at": f"{now:%Y-%m-%d %H:%M:%S}"}
        header = defaults | {"dependencies": [], "tags": []} | _checked(fields)
        return folder / f"{name}-{words}{SUFFIX}", editing.compose(header, f"# {fields['title']}\n\n{text}")

    def edit(self, root: Path, task: Task, content: str, fields: Fields) -> str:
        return editing.set_fields(content, task.path, _checked(fields))

    def stamp(self, task: Task, content: str) -> str:
        return content

    @contextmanager
    def writing(self, root: Path, task: Task | None) -> Iterator[None]:
        ignore = root / self.folder / ".gitignore"
        if self.private and not ignore.exists():
            make_folders(ignore.parent)
            write_whole(ignore, "*\n", 0o666)
        yield

    def _task(self, page: Page) -> Task:
        name, place = page.text("id") or _id_of(page.path), _place_of(page.path)
        title = page.text("title") or frontmatter.first_heading(page.body) or name
        status, priority, parent = status_of(page), page.word("priority"), page.text("parent")
        return Task(name, title, status, priority, parent, dependencies_of(page), place, self.name, page)


def id_at(moment: datetime) -> str:
    """Return the ACE id for a moment. In base 36 it encodes the month since 2000, the day and the time of day."""
    ticks = (moment - moment.replace(hour=0, minute=0, second=0, microsecond=0)) // _TICK
    month = (moment.year - 2000) * 12 + moment.month - 1
    digits = "".join(_DIGITS[n % 36] for n in (month // 36, month, moment.day - 1, ticks // 36**2, ticks // 36, ticks))
    return f"{digits[:3]}.t.{digits[3:]}"


def _subtask_id(parent: Task, taken: Collection[str]) -> str:
    if not re.fullmatch(r"\w[\w.-]*", parent.id):  # It becomes part of a file's name.
        raise parent.page.error("id", "this id can't begin a subtask's", "Use letters, digits, '.' and '-'")
    used = [index for index, digit in enumerate(_DIGITS) if f"{parent.id.lower()}.{digit}" in taken]
    index = max(used, default=-1) + 1
    if index == len(_DIGITS):
        raise OverseerError(f"{parent.id} has reached ACE's limit of 36 subtasks", "Create a new parent")
    return f"{parent.id}.{_DIGITS[index]}"


def _checked(fields: Fields) -> dict[str, object]:
    for key, known in (("status", STATUSES), ("priority", PRIORITIES)):
        if fields.get(key):
            choose(key, str(fields[key]), {name: name for name in known})
    return dict(fields)


def _place_of(path: str) -> Place:
    inside = path.rpartition("/.ace-tasks")[2]
    return "archived" if "/_archive/" in inside else "parked" if "/_maybe/" in inside else "current"


def _is_task(name: str) -> bool:
    return name.endswith(SUFFIX) and not name.endswith((".idea.s.md", ".hitl.s.md"))


def _id_of(path: str) -> str:
    return os.path.basename(path)[: -len(SUFFIX)].partition("-")[0]
