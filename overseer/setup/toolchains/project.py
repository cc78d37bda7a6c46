"""A project's files, as the guessing of its commands reads them."""

import warnings
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lab.errors import OverseerError
from lab.system import git
from lab.system.files import MIB, read_text

Command = tuple[str, ...]


@dataclass(frozen=True)
class Commands:
    tools: tuple[str, ...] = ()
    setup: tuple[Command, ...] = ()
    verify: tuple[Command, ...] = ()


@dataclass(frozen=True)
class Project:
    root: Path
    files: Collection[str]
    tracked: Collection[str]
    """Only these reach a worktree, so a lock file that is not among them can't be relied on."""
    executable: Collection[str]
    """The tracked files that a worktree may run."""

    def text(self, name: str) -> str:
        try:
            return read_text(self.root / name, MIB)
        except (OverseerError, OSError):
            return ""

    def has(self, *names: str) -> bool:
        return any((self.root / name).is_file() for name in names)

    def parsed(self, name: str, parse: Callable[[str], object]) -> object:
        try:
            with warnings.catch_warnings(action="ignore"):  # Python's parser warns of odd escapes.
                return parse(self.text(name))
        except (ValueError, SyntaxError, RecursionError):
            return {}


def read_project(root: Path) -> Project:
    tracked = git.index_entries(root)
    executable = {name for name, entry in tracked.items() if entry.mode == "100755"}
    new = git.listed(root, "ls-files", "--others", "--exclude-standard", "--exclude=.*/", "--exclude=venv/")
    at_top = (path.name for path in root.iterdir() if path.is_file())  # Even an ignored lock file names the tool.
    return Project(root, sorted({*tracked, *new, *at_top}), tracked, executable)


def lookup(data: Any, *keys: str) -> Any:
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data


def table(data: Any, *keys: str) -> Mapping[str, Any]:
    found = lookup(data, *keys)
    return found if isinstance(found, dict) else {}
