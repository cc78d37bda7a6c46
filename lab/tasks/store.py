"""What a place that keeps tasks promises."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Protocol

from lab.scanning import Scan
from lab.tasks.task import Task

Fields = Mapping[str, object]
"""Front matter in our words: `title`, `status`, `priority`, `parent`, `dependencies`, `files`, and any other key."""


class Store(Protocol):
    def folders(self, root: Path) -> Sequence[Path]:
        """Where its files are, or would be."""

    def in_use(self, root: Path) -> bool:
        """Whether the project keeps tasks here."""

    def holds(self, path: str) -> bool:
        """Whether a file in its folders, named from the root, is one of its tasks."""

    def scan(self, root: Path) -> Scan[Task]:
        """Every task, the archived too. It writes nothing, and reports failures in the result."""

    def parse(self, root: Path, path: str, text: str) -> Task:
        """The task that `text` would be at `path`."""

    def new(
        self, root: Path, fields: Fields, text: str, parent: Task | None, taken: Collection[str]
    ) -> tuple[Path, str]:
        """The path and content of a new task, whose id is not among the lower-case ids `taken`. It writes nothing."""

    def edit(self, root: Path, task: Task, content: str, fields: Fields) -> str:
        """The task's `content` with `fields` set and all else kept. It writes nothing."""

    def stamp(self, task: Task, content: str) -> str:
        """Changed `content`, with whatever bookkeeping the store's own tool would add."""

    def writing(self, root: Path, task: Task | None) -> AbstractContextManager[object]:
        """Held while `task` is changed, or a new one is made: whatever the store's own tool needs around that."""
