"""Where rows come from. Each module here offers `sources(root, settings)`, which does no slow work."""

from collections.abc import Callable
from pathlib import Path

from lab.settings import Settings
from observe.reading import Source
from observe.sources import cases, remote, sessions, tasks, worktrees

SOURCES: dict[str, Callable[[Path, Settings], list[Source]]] = {
    "tasks": tasks.sources,
    "worktrees": worktrees.sources,
    "hitl": cases.sources,
    "sessions": sessions.sources,
    "remote": remote.sources,
}
