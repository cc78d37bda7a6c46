"""The ACE toolkit's tasks: `.ace-tasks/**/*.s.md`."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from lab import frontmatter
from lab.scanning import Scan, scan
from lab.tasks.task import Place, Task, dependencies_of, status_of

SUFFIX = ".s.md"


@dataclass(frozen=True)
class Ace:
    name: str
    folder: str

    def folders(self, root: Path) -> Sequence[Path]:
        return [root / self.folder]

    def scan(self, root: Path) -> Scan[Task]:
        top = str(root / self.folder)
        return scan(top, _is_task, lambda path: self._read(path, path[len(top) :]), _id_of, skip=f"{top}/_overseer")

    def _read(self, path: str, inside: str) -> Task:
        page = frontmatter.read(path)
        name = page.text("id") or _id_of(path)
        place: Place = "archived" if "/_archive/" in inside else "parked" if "/_maybe/" in inside else "current"
        title = page.text("title") or frontmatter.first_heading(page.body) or name
        status, priority, parent = status_of(page), page.word("priority"), page.text("parent")
        return Task(name, title, status, priority, parent, dependencies_of(page), place, self.name, page)


def _is_task(name: str) -> bool:
    return name.endswith(SUFFIX) and not name.endswith((".idea.s.md", ".hitl.s.md"))


def _id_of(path: str) -> str:
    return os.path.basename(path)[: -len(SUFFIX)].partition("-")[0]
