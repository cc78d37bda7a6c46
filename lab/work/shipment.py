"""The receipts of a task's way from a reviewed commit to `done`. Each intent is saved before its act."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Publication:
    server: str
    repo: str
    marker: str
    """Hidden in the pull request, by which it is found after a lost reply."""
    number: int | None = None
    url: str = ""
    heads: tuple[str, ...] = ()
    """Every commit that we set out to push. Only these may be pushed over."""
    up_to: str = ""
    """The last assignment whose commit and verdict are on the forge."""


@dataclass(frozen=True)
class Condition:
    """One line of the gate. The field names are public."""

    name: Literal[
        "worktree", "pull_request", "verify", "review", "approval", "objections", "checks", "conflicts", "rules"
    ]
    status: Literal["met", "missing", "unknown", "untested"]
    evidence: str
    required: bool = True
    by: str | None = None
    """Who reviewed or approved."""
    source: str | None = None
    """The log, assignment, case or link that bears it out."""
    via: str | None = None
    """How an approval came: by `command`, by `phone`, on the `web`, typed into the case's `file`, or on the `forge`."""

    @property
    def blocks(self) -> bool:
        return self.required and self.status != "met"


@dataclass(frozen=True)
class Merge:
    head: str
    conditions: tuple[Condition, ...]
    """The gate as it stood."""
    by_hand: bool = False
    commit: str | None = None
    at: float | None = None
    """When it was seen to be merged. Until then, this is only an intent."""
    batch_tip: str | None = None
    """Where the base went, if other tasks landed on top of `commit` in the same move."""

    @property
    def shipped(self) -> str | None:
        """The commit that was verified, at which the ship steps run."""
        return self.batch_tip or self.commit


@dataclass(frozen=True)
class StepRun:
    """One attempt at a step. Its job, or its secret's case, holds the outcome."""

    name: str
    command: tuple[str, ...]
    commit: str
    """What its checkout was at."""
    at: float
    secret: str | None = None
    case: str | None = None
    passed: bool = False
    """Copied here once seen, so that it is not repeated even if its job's folder is deleted."""
    ruling: Literal["passed", "failed"] | None = None
    """The Captain's word on an outcome that was unknown."""
    restored: bool = False
    """It was the last attempt when the store was restored, so finding no job does not show that it never started."""


@dataclass(frozen=True)
class Shipment:
    pull: Publication | None = None
    merge: Merge | None = None
    runs: tuple[StepRun, ...] = ()
    cancelled: bool = False
    done_at: float | None = None
    own_checkout: bool = False
    """Whether its steps run in a checkout of their own. An earlier release ran them in the task's worktree."""

    @property
    def merged(self) -> Merge | None:
        return self.merge if self.merge and self.merge.at else None
