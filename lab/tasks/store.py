"""The interface of a task store, such as ACE's or Backlog.md's folder."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Protocol

from lab.formats.scanning import Scan
from lab.tasks.indexed import ToIndex
from lab.tasks.task import Task

Fields = Mapping[str, object]
"""Front matter in our words: `title`, `status`, `priority`, `parent`, `dependencies`, `files`, and any other key."""


class Store(Protocol):
    def folders(self, root: Path) -> Sequence[Path]:
        """Return the folders that hold its files, whether or not they exist."""

    def settings(self, root: Path) -> Mapping[str, Any]:
        """Return, as JSON values, what `parse` and `edit` read from the tracker's own settings."""

    def with_settings(self, settings: Mapping[str, Any]) -> "Store":
        """Return a store that parses and edits by these, whatever has become of the tracker."""

    def in_use(self, root: Path) -> bool:
        """Whether the project keeps tasks here."""

    def holds(self, path: str) -> bool:
        """Whether the file at `path`, relative to the root, is one of this store's tasks."""

    def is_archived(self, path: str) -> bool:
        """Whether a file that `scan` found lies among the archived tasks."""

    def scan(self, root: Path, to_index: ToIndex | None = None) -> Scan[Task]:
        """Read every task, including archived ones. It writes nothing, and reports failures in the result.

        With `to_index`, it may take finished tasks from an index, as `scan_tasks` does.
        """

    def parse(self, root: Path, path: str, text: str) -> Task:
        """Parse `text` as the task file at `path`."""

    def new(
        self, root: Path, fields: Fields, text: str, parent: Task | None, taken: Collection[str]
    ) -> tuple[Path, str]:
        """Return the path and content of a new task whose id is not in `taken` (lower case). It writes nothing."""

    def edit(self, root: Path, task: Task, content: str, fields: Fields) -> str:
        """Return the task's `content` with `fields` set and all else kept. It writes nothing."""

    def stamp(self, task: Task, content: str) -> str:
        """Add to edited `content` the bookkeeping that the store's own tool would, such as an update date."""

    def writing(self, root: Path, task: Task | None) -> AbstractContextManager[object]:
        """Take the locks that the store's own tool uses to change `task`, or to create one if it is None."""
