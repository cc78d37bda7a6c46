"""What the life cycle keeps about a task beside its work record, whose format takes no new field."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from lab.forges.model import Checks, Details, ForgeError, Mergeability, Pull, Remark
from lab.records import load_record, save_record
from lab.roots import make_state_dir, state_dir
from lab.work import work_key
from lab.work.findings import Finding


@dataclass(frozen=True)
class Failure:
    """A step of Overseer's own that did not work."""

    step: str
    subject: str
    """The assignment that it was for. A failure says nothing about a later one."""
    cause: str
    count: int
    at: float
    settings: str
    """A digest of the settings. Once they change, the step is tried afresh."""
    outage: bool = False
    """A server did not answer, which may pass by itself."""


@dataclass(frozen=True)
class Trial:
    """A merge of `head` into `base` that Overseer made aside, to run `verify` on it."""

    head: str
    base: str
    commit: str


@dataclass(frozen=True)
class ForgeAnswer:
    """A pull request as the autopilot last read it, for readers that use no network."""

    at: float
    first_at: float
    """When the forge first showed this head."""
    revisions: str
    """What the eyes had last seen of the pull request. When they see anything else, it is read again."""
    pull: Pull
    branch: str
    base: str
    merge_commit: str | None
    mergeability: Mergeability
    remarks: tuple[Remark, ...]
    checks: Checks | None
    checks_error: str
    failed_checks: tuple[str, ...]

    @property
    def details(self) -> Details:
        checks = self.checks or ForgeError("malformed", self.checks_error)
        merging = self.merge_commit, self.mergeability
        return Details(self.pull, self.branch, self.base, *merging, self.remarks, checks, self.failed_checks)


@dataclass(frozen=True)
class Notes:
    excused: tuple[str, ...] = ()
    """The assignments that had to be repeated through no fault of their own, and so spend no attempt."""
    complaints: Mapping[str, str] = field(default_factory=dict)
    """For each complaint that was sent back, the assignment that got it."""
    asked: Mapping[str, str] = field(default_factory=dict)
    """For each assignment, the digest of the task's text as its coworker knew it."""
    findings: tuple[Finding, ...] = ()
    """Of every review."""
    trial: Trial | None = None
    failure: Failure | None = None
    forge: ForgeAnswer | None = None
    budget_lifted_at: float = 0
    """The dollars that the task had used when `retry` last gave it a new budget."""
    plan: str | None = None
    """The plan that the task belongs to."""


def notes_dir(root: Path) -> Path:
    return state_dir(root) / "notes"


def load_notes(root: Path, task_id: str) -> Notes:
    return load_record(notes_dir(root) / f"{work_key(task_id)}.json", Notes) or Notes()


def change_notes(root: Path, task_id: str, **changes: Any) -> Notes:
    """The caller holds the task's work."""
    before = load_notes(root, task_id)
    notes = replace(before, **changes)
    if notes != before:
        make_state_dir(root)
        save_record(notes_dir(root) / f"{work_key(task_id)}.json", notes)
    return notes


def answer_of(details: Details, revisions: str, before: ForgeAnswer | None, now: float) -> ForgeAnswer:
    checks = details.checks
    return ForgeAnswer(
        at=now,
        first_at=before.first_at if before and before.pull.head == details.pull.head else now,
        revisions=revisions,
        pull=details.pull,
        branch=details.branch,
        base=details.base,
        merge_commit=details.merge_commit,
        mergeability=details.mergeability,
        remarks=tuple(details.remarks),
        checks=None if isinstance(checks, ForgeError) else checks,
        checks_error=str(checks) if isinstance(checks, ForgeError) else "",
        failed_checks=tuple(details.failed_checks),
    )
