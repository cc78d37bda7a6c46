"""Where rows come from. Each module here offers `sources(root, settings)`, which does no slow work."""

from collections.abc import Callable
from pathlib import Path

from lab.roots import is_lab
from lab.settings import Settings
from lab.work import unpruned_work
from observe.reading import Source
from observe.sources import cases, tasks, work, worktrees


def _sessions(root: Path, settings: Settings) -> list[Source]:
    """Return a lab's `session:` sources. The import is late, since only a lab needs to read processes."""
    if not is_lab(root):
        return []
    from observe.sources import sessions

    return sessions.sources(root, settings)


def _remote(root: Path, settings: Settings) -> list[Source]:
    """Return the sources of pull requests. The import is late, since many roots use no forge."""
    if not (settings.config.observe.remote.pull_requests or any(work.shipment.pull for work in unpruned_work(root))):
        return []
    from observe.sources import remote

    return remote.sources(root, settings)


SOURCES: dict[str, Callable[[Path, Settings], list[Source]]] = {
    "tasks": tasks.sources,
    "worktrees": worktrees.sources,
    "hitl": cases.sources,
    "work": work.sources,
    "sessions": _sessions,
    "remote": _remote,
}
