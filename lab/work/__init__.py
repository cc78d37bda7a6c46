"""The record of delegated work: for each task, its worktree and its assignments. It is ours alone to write."""

import hashlib
import re
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from lab import state
from lab.repository import PLAN_BRANCH
from lab.roots import former_paths, make_state_dir, state_dir
from lab.system.files import is_locked, locked
from lab.work import moves
from lab.work.shipment import Shipment

WORKER, REVIEWER = "worker", "reviewer"
BOOTSTRAP_ROLES = ("bootstrap-worker", "bootstrap-verifier")
ASSEMBLY = "assembly"
"""The first role of a plan's own task. No agent plays it: Overseer merges the base into what has landed."""

State = Literal["planned", "reserved", "reported", "succeeded", "failed", "cancelled"]
FailedBy = Literal["", "report", "malformed", "edit", "conflict", "other"]
"""Its own `report` of an error, a report that was `malformed`, or a `conflict` of a plan's branch with its base. Only
earlier releases stored `edit`."""


@dataclass(frozen=True)
class Assignment:
    """One role's attempt at one task. Its id is also the seat of its run, and it is launched at most once."""

    id: str
    role: str
    attempt: int
    report_id: str
    """The id that its report must have."""
    state: State = "planned"
    """`reserved` from before its launch until its report is taken; `reported` while that is being checked."""
    reason: str = ""
    """For rework: what was wrong."""
    reserved_at: float | None = None
    profile: str | None = None
    profile_reason: str = ""
    account: str | None = None
    """The forge login of its role's own token, if the gate must know it."""
    start_head: str | None = None
    head: str | None = None
    """The worktree's HEAD in its report."""
    summary: str = ""
    failure: str = ""
    verify_log: str | None = None
    """The log of the `verify` commands on `head`, if any ran."""
    ended_at: float | None = None
    failed_by: FailedBy = ""
    shortfalls: tuple[str, ...] | None = None
    """Why the worktree did not bear out its success, as seen once its agent had ended. None until that was checked."""
    edited: bool = False
    """Whether the worktree was then no longer the commit that it was given."""
    excused: bool = False
    """It had to be repeated through no fault of its own, and so spends no attempt."""
    asked: str = ""
    """The hash of the task's text as its coworker knew it."""
    complaints: tuple[str, ...] = ()
    """The keys of the complaints that it is to mend."""
    heard: int = 0
    """How many of the task's messages its coworker has read."""
    made_by: Literal["agent", "captain", "code"] = "agent"
    ran_nothing: bool = False
    """Its conversation shows no command but Overseer's own."""

    @property
    def launched_at(self) -> float | None:
        """When it took one of the day's launches. A plan's assembly takes none, since no agent does it."""
        return None if self.id.startswith(f"{ASSEMBLY}-plan-") else self.reserved_at


@dataclass(frozen=True)
class Identity:
    """What tells a task from a later one that is given its id."""

    created: str
    file_name: str


@dataclass(frozen=True)
class Work:
    task: str
    title: str
    private: bool
    worktree: Path
    branch: str | None
    """None for a bootstrap, whose roles work in a folder that is not ours."""
    base: str | None
    """The branch that the work is to land on."""
    base_commit: str | None
    roles: tuple[str, ...]
    assignments: tuple[Assignment, ...] = ()
    copies: Mapping[str, str] = field(default_factory=dict)
    """The SHA-256 of each file that we copied into the worktree, by its path there."""
    prepared: bool = False
    extra_attempts: int = 0
    """Granted by the Captain."""
    pruned: bool = False
    shipment: Shipment = field(default_factory=Shipment)
    copied: tuple[str, ...] = ()
    """The names that `work.copy` has matched so far."""
    identity: Identity | None = None

    @property
    def key(self) -> str:
        return work_key(self.task)

    @property
    def ship_checkout(self) -> Path:
        return self.worktree.with_name(f"{self.worktree.name}+ship")

    @property
    def is_plan(self) -> bool:
        """Whether its branch is the one that a plan's tasks land on."""
        return self.private and self.roles[:1] == (ASSEMBLY,)

    @property
    def lands_in(self) -> str | None:
        """The plan whose branch is its base."""
        return self.base.removeprefix(PLAN_BRANCH) if self.base and self.base.startswith(PLAN_BRANCH) else None

    @property
    def begun(self) -> tuple[Assignment, ...]:
        """The assignments that are past planning."""
        return tuple(each for each in self.assignments if each.state != "planned")

    @property
    def current(self) -> Assignment | None:
        return next(reversed(self.begun), None)

    @property
    def reserved(self) -> Assignment | None:
        """The current assignment, from before its launch until its report is taken."""
        return self.current if self.current and self.current.state == "reserved" else None

    @property
    def upcoming(self) -> Assignment | None:
        """The assignment to launch next, if its turn has come."""
        planned = next((each for each in self.assignments if each.state == "planned"), None)
        due = planned and (planned.reason or self.current is None or self.current.state == "succeeded")
        return planned if due and not self.shipment.merged else None

    @property
    def subject(self) -> str:
        """The assignment that the task's steps are about just now."""
        assignment = self.upcoming or self.current
        return assignment.id if assignment else ""

    @property
    def worker_role(self) -> str:
        """The role that rework goes to."""
        return WORKER if WORKER in self.roles else self.roles[0]

    @property
    def finished(self) -> bool:
        """Whether every role has succeeded."""
        return bool(self.assignments) and self.assignments[-1].state == "succeeded"

    @property
    def closed(self) -> bool:
        """Whether it is pruned or done, so that nothing more happens to it unless someone asks."""
        return self.pruned or bool(self.shipment.done_at)

    @property
    def verdicts(self) -> list[Assignment]:
        """The reviews that accepted or rejected their head, oldest first."""
        reviews = (each for each in self.assignments if each.role == REVIEWER and each.summary)
        return [each for each in reviews if each.state == "succeeded" or each.failed_by == "report"]

    @property
    def complaints(self) -> dict[str, Assignment]:
        """For each complaint that was sent back, the last assignment that got it."""
        return {key: each for each in self.assignments for key in each.complaints}

    def assignment(self, assignment_id: str) -> Assignment | None:
        return next((each for each in self.assignments if each.id == assignment_id), None)

    def with_assignment(self, assignment_id: str, **changes: Any) -> "Work":
        changed = (replace(each, **changes) if each.id == assignment_id else each for each in self.assignments)
        return replace(self, assignments=tuple(changed))

    def failed(self, assignment_id: str, failure: str, by: FailedBy = "other") -> "Work":
        return self.with_assignment(assignment_id, state="failed", failure=failure, failed_by=by, ended_at=time.time())


def work_key(task_id: str) -> str:
    """The task's id as a name that is safe for a file, a branch and a window."""
    key = re.sub(r"[^a-z0-9_.-]+|\.{2,}|^[.-]|\.$|\.lock$", "_", task_id.lower())[:60]
    digest = hashlib.sha256(task_id.lower().encode(errors="replace")).hexdigest()[:8]
    return key if key == task_id.lower() else f"{key}-{digest}"


_WORK = state.Column("tasks", "work", Work)
_held = threading.local()


@contextmanager
def hold_work(root: Path, task_id: str, timeout: float = 180) -> Iterator[None]:
    """The lock to hold from reading a task's record until the change to it is complete. A thread may nest it.

    If the project has been moved, this also repairs git's links to the task's worktree.
    """
    lock, held = make_state_dir(root) / "locks" / work_key(task_id), vars(_held).setdefault("locks", set())
    if lock in held:
        yield
        return
    lock.parent.mkdir(exist_ok=True)
    with locked(lock, timeout=timeout):
        work = load_work(root, task_id) if former_paths(root) else None
        if work and work.branch and not work.pruned:
            moves.reconnect(root, work.worktree)
            moves.reconnect(root, work.ship_checkout)
        held.add(lock)
        try:
            yield
        finally:
            held.remove(lock)


def is_held(root: Path, task_id: str) -> bool:
    return is_locked(state_dir(root) / "locks" / work_key(task_id))


def load_work(root: Path, task_id: str) -> Work | None:
    return work_by_key(root, work_key(task_id))


def work_by_key(root: Path, key: str) -> Work | None:
    return next(iter(_select(root, "key = ?", key)), None)


def all_work(root: Path) -> list[Work]:
    return _select(root, "1")


def unpruned_work(root: Path) -> list[Work]:
    return _select(root, "pruned_at IS NULL")


def open_work(root: Path) -> list[Work]:
    """Read the records that are neither pruned nor done."""
    return [work for work in unpruned_work(root) if not work.closed]


def pruned_work(root: Path, since: float) -> list[Work]:
    return _select(root, "pruned_at >= ?", since)


def record_path(root: Path, work: Work) -> Path:
    """Return where a merged task's final record is saved. One that is shipped anew keeps its earlier record."""
    merge = work.shipment.merged
    assert merge
    return state_dir(root) / "records" / f"{work.key}-{merge.head[:12]}.json"


def work_of_seat(root: Path, seat: str) -> tuple[Work, Assignment] | None:
    def having(works: list[Work]) -> Iterator[tuple[Work, Assignment]]:
        return ((work, found) for work in works if (found := work.assignment(seat)))

    # The second query reads an entry of an index for each finished task.
    pruned = "key IN (SELECT key FROM tasks WHERE work IS NOT NULL AND pruned_at > 0 AND instr(seats, ?))"
    return next(having(unpruned_work(root)), None) or next(having(_select(root, pruned, seat)), None)


def save_work(root: Path, work: Work) -> Work:
    seats = " ".join(each.id for each in work.assignments)
    _WORK.save(root, work.key, work, seats=seats, pruned_at=time.time() if work.pruned else None)
    return work


def _select(root: Path, where: str, *values: object) -> list[Work]:
    found = sorted(_WORK.select(root, where, *values), key=lambda work: work.key)
    return [work if work.pruned else _with_current_paths(root, work) for work in found]


def _with_current_paths(root: Path, work: Work) -> Work:
    """The record holds absolute paths, and the project may have been moved since it was written."""
    for each in work.assignments:
        log = each.verify_log and moves.current_log(root, each.verify_log)
        if log != each.verify_log:
            work = work.with_assignment(each.id, verify_log=log)
    worktree = moves.current_worktree(root, work.worktree, work.branch)
    return work if worktree == work.worktree else replace(work, worktree=worktree)
