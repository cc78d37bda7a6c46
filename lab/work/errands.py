"""Errands: the private tasks that Overseer makes for roles other than the project's own, such as a scout's scan."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import JsonValue

from lab import state
from lab.work import Work, work_key

LEARNER = "learner"


@dataclass(frozen=True)
class Errand:
    task: str
    kind: str
    """A key of `overseer.work.errands.kinds.KINDS`."""
    title: str
    text: str
    roles: tuple[str, ...]
    ships: bool = False
    """Whether it has a branch, which lands only with the Captain's approval. Any other's worktree is thrown away."""
    projects: Mapping[str, Path] = field(default_factory=dict)
    """For a lab's errand: the roots that get a checkout in its folder, by the name of that checkout."""
    options: Mapping[str, JsonValue] = field(default_factory=dict)
    """Whatever its kind must remember."""
    at: float = 0
    commits: Mapping[str, str] = field(default_factory=dict)
    """What each throwaway checkout is at, by its name. The name is empty for a project's own errand."""
    results: Mapping[str, JsonValue] = field(default_factory=dict)
    """The checked file that came with each assignment's report."""
    malformed: Mapping[str, int] = field(default_factory=dict)
    """How many files of each assignment were refused."""
    final: tuple[str, ...] = ()
    """The assignments whose success leaves nothing for a later role to do."""
    outcome: str = ""
    """What came of it, in one line. Empty until it is concluded."""


_ERRANDS = state.Column("tasks", "errand", Errand)


def load_errand(root: Path, task_id: str) -> Errand | None:
    return _ERRANDS.load(root, work_key(task_id))


def errand_of(root: Path, work: Work) -> Errand | None:
    return load_errand(root, work.task) if work.private else None


def ends_unmerged(errand: Errand | None, work: Work) -> bool:
    """Whether this is an errand whose roles have succeeded, and that has nothing to merge."""
    if not (errand and work.finished and work.current):
        return False
    return not errand.ships or work.current.id in errand.final


def edits_notes(work: Work) -> bool:
    return work.private and work.roles[:1] == (LEARNER,)


def all_errands(root: Path, kind: str | None = None) -> list[Errand]:
    """List a root's errands, oldest first."""
    return sorted((each for each in _ERRANDS.select(root) if kind in (None, each.kind)), key=lambda each: each.at)


def save_errand(root: Path, errand: Errand) -> Errand:
    """The caller holds the task's work."""
    _ERRANDS.save(root, work_key(errand.task), errand)
    return errand
