"""What a source promises, and what one look at it gives."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

from observe.rows import Row

FaultClass = Literal["auth", "not_found", "rate_limit", "timeout", "unreachable", "malformed", "config", "io"]


@dataclass(frozen=True)
class Fault:
    kind: FaultClass
    error: str


@dataclass(frozen=True)
class Finished:
    """The rows of finished work that a reading leaves out. They are neither gone nor unknown."""

    revisions: Callable[[], Mapping[str, str]] = field(default=dict, compare=False)
    """Return their revisions by key, without reading any file."""
    rows: Callable[[Collection[str]], Sequence[Row]] = field(default=lambda keys: (), compare=False)
    """Read the rows with these keys."""
    task_counts: Mapping[str, int] = field(default_factory=dict)
    """For a source of tasks: how many there are of each status, left out or not."""


@dataclass(frozen=True)
class Reading:
    rows: Sequence[Row] = ()
    fault: Fault | None = None
    """Set when the source is degraded. The rows given still hold; any other is unknown, not gone."""
    unknown: frozenset[str] = frozenset()
    """Keys that a healthy source could not judge, such as a task whose file is half written."""
    holds_until: float = math.inf
    """The wall time after which the rows may change with no event in a watched folder.

    The eyes read the source again within a second of it. With a time that is already past, they do so each interval.
    """
    advance_at: float = math.inf
    """The wall time from which the autopilot has a step to do in this root; 0 for now. For local sources only."""
    keeps_eyes: bool = False
    """Whether the eyes must stay although no agent is alive, as while the autopilot has work."""
    finished: Finished | None = None


@dataclass(frozen=True)
class Watch:
    """A folder whose changes may revise a source's rows. It need not exist yet."""

    folder: Path
    recursive: bool = True
    skip: frozenset[str] = frozenset()
    """Paths in it that hold only finished work, and are not watched."""


class Source(Protocol):
    @property
    def name(self) -> str:
        """Return the source's key under `sources`, such as `tasks` or `remote:work`."""

    @property
    def deadline(self) -> float:
        """The seconds after which a read is given up as a `timeout`."""

    @property
    def remote(self) -> bool:
        """Whether a read uses the network, and so is paced by `eyes.remote_interval`."""

    async def read(self) -> Reading:
        """Look now, writing nothing in the project. Blocking work goes to a thread."""

    def watches(self) -> Sequence[Watch]:
        """Where to listen for changes. Never a whole work tree. It is asked again after each read."""
