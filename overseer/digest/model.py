"""What a digest holds. The field names are public, and times are seconds since the epoch."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from lab.usage import Total
from lab.work.flags import Counts, Flag
from observe.model import PlanTask


@dataclass(frozen=True, kw_only=True)
class Entry:
    """One line of a digest."""

    project: str
    root: Path
    task: str | None
    name: str
    """The task, or else the project, as it is named from where the digest was asked for."""
    title: str
    reason: str
    """One line of why."""
    at: float | None
    kind: str
    """For a need, its kind, as in `status`. For a task, its phase, as in `why`. `assumption` for one of those."""
    command: str | None = None
    """What to run, from where the digest was asked for."""
    case: str | None = None
    head: str | None = None
    """The commit that awaits approval, or that was merged."""
    url: str | None = None
    """Of its pull request."""
    cost: Total | None = None
    """Of the whole task, if any of its calls is recorded."""
    plan: str | None = None
    """The plan that the task belongs to. An entry with a plan and no task is the plan's own."""
    tree: tuple[tuple[str, PlanTask], ...] = ()
    """A plan's tasks, each with the lines that are drawn before it."""
    flags: tuple[Flag, ...] = ()
    tests: Counts | None = None
    base_tests: Counts | None = None

    @property
    def is_plan(self) -> bool:
        return bool(self.plan and not self.task)


@dataclass(frozen=True)
class Span:
    """The time for which a coworker was at work."""

    role: str
    state: str
    began: float
    ended: float | None


@dataclass(frozen=True)
class Lane:
    """One task in the timeline."""

    name: str
    title: str
    spans: tuple[Span, ...]
    merged_at: float | None


@dataclass(frozen=True)
class Digest:
    root: Path
    since: float
    at: float
    needs: tuple[Entry, ...]
    """All that `status` lists, however old."""
    done: tuple[Entry, ...]
    assumptions: tuple[Entry, ...]
    running: tuple[Entry, ...]
    failed: tuple[Entry, ...]
    """The tasks that have failed, each of which is among the needs too, and those that were cancelled."""
    cost: Total
    """Of all calls since `since`, the overseers' included."""
    timeline: tuple[Lane, ...]
    problems: tuple[str, ...]
    """What could not be read, and so may be missing."""
    cost_by_task: tuple[tuple[str, Total], ...] = ()
    cost_by_model: tuple[tuple[str, Total], ...] = ()
    unpushed: tuple[str, ...] = ()
    """A sentence on each base that is ahead of its remote."""
    flakes: int = 0
    """The runs of `verify` that failed once, and passed when run again."""

    def with_sections(self, entries_of: Callable[[str], Iterable[Entry]]) -> "Digest":
        """Replace each of the five lists of entries with `entries_of(its name)`."""
        names = "needs", "done", "assumptions", "running", "failed"
        sections: dict[str, Any] = {name: tuple(entries_of(name)) for name in names}
        return replace(self, **sections)
