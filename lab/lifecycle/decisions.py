"""The answers that `decide` can give."""

import math
from dataclasses import dataclass
from typing import Literal

from lab.jobs import Job
from lab.lifecycle.steps import Step

Phase = Literal[
    # With its coworkers.
    "queued",
    "blocked",
    "setup",
    "working",
    "verifying",
    "reviewing",
    "rework",
    "failed",
    "concluding",
    "taken",
    # On its way to the base.
    "unreviewed",
    "reviewed",
    "unpublished",
    "published",
    "awaiting_approval",
    "answered",
    "approved",
    "held",
    # After the merge.
    "landed",
    "merged",
    "awaiting_secret",
    "step_running",
    "step_failed",
    "step_unknown",
    # At the end.
    "done",
    "cancelled",
    # Only a plan has these.
    "planning",
    "proposed",
    "running",
]
WaitsFor = Literal["agent", "job", "forge", "dependency", "slot", "time", "overseer", "captain", "nothing"]


@dataclass(frozen=True)
class _Answer:
    phase: Phase
    reason: str
    """One or two sentences that a person can read."""


@dataclass(frozen=True)
class Do(_Answer):
    step: Step
    until: float = math.inf
    """For a task that moves only when told: when leaving this undone becomes a need."""
    meanwhile: "Ask | None" = None
    """A need that stands both before and after this step."""


@dataclass(frozen=True)
class Wait(_Answer):
    waits_for: WaitsFor
    step: Step | None = None
    """What follows the wait, where a command must be run for it."""
    until: float = math.inf
    """When time alone may change the answer; 0 if that may be at any moment, as by a process's death."""
    job: Job | None = None


@dataclass(frozen=True)
class Ask(_Answer):
    waits_for: WaitsFor
    """Who must act."""
    step: Step | None
    need: str | None
    """The kind of need that it makes. None if the case, the agent or the file concerned has a need of its own."""
    since: float | None = None
    until: float = math.inf
    awaited: str = ""
    """What holds it up, and may hold up others too: a dependency, a red base or a profile."""


@dataclass(frozen=True)
class Over(_Answer):
    """Its phase is `done` or `cancelled`; or `reviewed`, for a bootstrap, which has nothing to merge."""

    step: None = None
    until: float = math.inf


Decision = Do | Wait | Ask | Over
