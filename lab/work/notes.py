"""What the life cycle has noted about a task: findings, the trial merge, the forge's answers and the last failure."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from lab import state
from lab.forges.model import (
    METHODS,
    Check,
    Checks,
    Details,
    ForgeError,
    Mergeability,
    MergeMethod,
    MergeState,
    Pull,
    Remark,
    Thread,
)
from lab.formats.revisions import revision
from lab.work import work_key
from lab.work.findings import Finding
from lab.work.flags import Flag, Inspection

SHIPPING = "shipping"
"""The `step` of a failure that `publish`, `merge` or `ship` met, and that only a person can mend."""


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
    """A task's turn in the merge queue: `verify` runs on the merge of `head` into `base`."""

    head: str
    base: str
    commit: str = ""
    """Only in what an earlier release stored: the merge at which it had put the task's worktree."""
    check: str = ""
    tasks: tuple[str, ...] = ()
    """All that are verified together, in order. The job is the last one's."""
    at: float = 0
    wasted: int = 0
    """How many earlier turns of this head have passed, only to find that the base had moved."""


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
    state: MergeState = field(default_factory=MergeState)
    runs: tuple[Check, ...] = ()
    red_on_base: tuple[str, ...] = ()
    threads: tuple[Thread, ...] = ()
    methods: tuple[MergeMethod, ...] = METHODS
    base_head: str = ""
    must_be_current: bool = False
    dequeued: str = ""
    linear: bool = False
    changed_at: float = 0
    """When a read last differed from the one before it, other than by a move of the base."""
    was_red_on_base: tuple[str, ...] = ()
    """The checks that the base was red in at any read of this head."""

    @property
    def details(self) -> Details:
        kept = {each.name: getattr(self, each.name) for each in fields(Details)}
        kept["checks"] = self.checks or ForgeError("malformed", self.checks_error)
        return Details(**kept)


@dataclass(frozen=True)
class Moment:
    head: str
    at: float


@dataclass(frozen=True)
class Refusal:
    """The forge refused a merge that its state had seemed to allow."""

    state: MergeState
    digest: str
    """Of the pull request as it was then. The refusal says nothing about any other."""
    at: float
    until: float


@dataclass(frozen=True)
class Message:
    """What `send` has kept on a task. The field names are public."""

    text: str
    by: str
    at: float
    assignment: str | None = None
    """The one that was at work then."""

    def __str__(self) -> str:
        return f"From {self.by}: {self.text}"


@dataclass(frozen=True)
class Notes:
    findings: tuple[Finding, ...] = ()
    """Of every review."""
    trial: Trial | None = None
    failure: Failure | None = None
    forge: ForgeAnswer | None = None
    ready: Moment | None = None
    """When Overseer took the pull request out of draft."""
    enqueued: Moment | None = None
    """When Overseer put it in the forge's merge queue."""
    queue_unconfirmed: bool = False
    """Overseer has asked the forge to put it in that queue or to take it out, and does not know the outcome."""
    refusal: Refusal | None = None
    updates: Mapping[str, str] = field(default_factory=dict)
    """For each commit by which Overseer brought the branch up to date with its base, the head that it replaced."""
    budget_lifted_at: float = 0
    """The dollars that the task had used when `retry` last gave it a new budget."""
    merge_again: bool = False
    """Someone has run the task since its base lost its merge."""
    plan: str | None = None
    """The plan that the task belongs to."""
    flags: tuple[Flag, ...] = ()
    """Those that something has done, as opposed to those of the inspection."""
    inspection: Inspection | None = None
    surroundings: Mapping[str, str] | None = None
    """While a coworker works without our sandbox: the main checkout's changed files and the stash, as it found them."""
    messages: tuple[Message, ...] = ()
    taken: bool = False
    """The Captain has its worktree, until `run` gives it back."""
    ship_confirmed: bool = False
    """The Captain has said that its ship steps may run, although it reached the base without the gate."""

    @property
    def is_ungated(self) -> bool:
        return any(flag.kind == "ungated" for flag in self.flags)

    @property
    def may_be_queued(self) -> bool:
        return bool(self.enqueued or self.queue_unconfirmed)


_NOTES = state.Column("tasks", "notes", Notes)


def load_notes(root: Path, task_id: str) -> Notes:
    return _NOTES.load(root, work_key(task_id)) or Notes()


def change_notes(root: Path, task_id: str, **changes: Any) -> Notes:
    """The caller holds the task's work."""
    before = load_notes(root, task_id)
    notes = replace(before, **changes)
    if notes != before:
        _NOTES.save(root, work_key(task_id), notes)
    return notes


def add_flags(root: Path, task_id: str, *flags: Flag) -> None:
    """The caller holds the task's work."""
    change_notes(root, task_id, flags=tuple(dict.fromkeys((*load_notes(root, task_id).flags, *flags))))


def answer_of(details: Details, revisions: str, before: ForgeAnswer | None, now: float) -> ForgeAnswer:
    checks, kept = details.checks, {each.name: getattr(details, each.name) for each in fields(Details)}
    kept |= {"remarks": tuple(details.remarks), "failed_checks": tuple(details.failed_checks), "checks_error": ""}
    if isinstance(checks, ForgeError):
        kept |= {"checks": None, "checks_error": str(checks)}
    answer = ForgeAnswer(now, now, revisions, changed_at=now, was_red_on_base=details.red_on_base, **kept)
    if not before or before.pull.head != details.pull.head:
        return answer
    same = digest_of(replace(before.details, base_head=details.base_head)) == digest_of(details)
    was_red = tuple(sorted({*before.was_red_on_base, *details.red_on_base}))
    return replace(
        answer, first_at=before.first_at, changed_at=before.changed_at if same else now, was_red_on_base=was_red
    )


def digest_of(details: Details) -> str:
    checks = "none" if isinstance(details.checks, ForgeError) else details.checks
    return revision(asdict(replace(details, checks=checks)))
