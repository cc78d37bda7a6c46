"""The record of delegated work: for each task, its worktree and its assignments. It is ours alone to write."""

import hashlib
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any, Literal

from pydantic import ConfigDict, TypeAdapter, ValidationError, with_config

from lab.file_index import Entries, Summary, read_records
from lab.files import DamagedRecord, is_locked, locked, names_in, read_record, write_record
from lab.roots import former_paths, make_state_dir, state_dir
from lab.stamps import MTIME, stamp_of
from lab.work import moves
from lab.work.shipment import Shipment

WORKER, REVIEWER = "worker", "reviewer"
BOOTSTRAP_ROLES = ("bootstrap-worker", "bootstrap-verifier")
ASSEMBLY = "assembly"
"""The first role of a plan's own task. No agent plays it: Overseer merges the base into what has landed."""
PLAN_BRANCH = "overseer/plan-"

State = Literal["planned", "reserved", "reported", "succeeded", "failed", "cancelled"]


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

    @property
    def launched_at(self) -> float | None:
        """When it took one of the day's launches. A plan's assembly takes none, since no agent does it."""
        return None if self.id.startswith(f"{ASSEMBLY}-plan-") else self.reserved_at


@with_config(ConfigDict(extra="forbid"))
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

    @property
    def key(self) -> str:
        return work_key(self.task)

    @property
    def is_plan(self) -> bool:
        """Whether its branch is the one that a plan's tasks land on."""
        return self.private and self.roles[:1] == (ASSEMBLY,)

    @property
    def lands_in(self) -> str | None:
        """The plan whose branch is its base."""
        return self.base.removeprefix(PLAN_BRANCH) if self.base and self.base.startswith(PLAN_BRANCH) else None

    @property
    def current(self) -> Assignment | None:
        """The newest assignment that is past planning."""
        return next((each for each in reversed(self.assignments) if each.state != "planned"), None)

    @property
    def upcoming(self) -> Assignment | None:
        """The assignment to launch next, if its turn has come."""
        planned = next((each for each in self.assignments if each.state == "planned"), None)
        due = planned and (planned.reason or self.current is None or self.current.state == "succeeded")
        return planned if due and not self.shipment.merged else None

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
        return [each for each in reviews if each.state == "succeeded" or each.failure == each.summary]

    def assignment(self, assignment_id: str) -> Assignment | None:
        return next((each for each in self.assignments if each.id == assignment_id), None)

    def with_assignment(self, assignment_id: str, **changes: Any) -> "Work":
        changed = (replace(each, **changes) if each.id == assignment_id else each for each in self.assignments)
        return replace(self, assignments=tuple(changed))


def work_key(task_id: str) -> str:
    """The task's id as a name that is safe for a file, a branch and a window."""
    key = re.sub(r"[^a-z0-9_.-]+|\.{2,}|^[.-]|\.$|\.lock$", "_", task_id.lower())[:60]
    digest = hashlib.sha256(task_id.lower().encode(errors="replace")).hexdigest()[:8]
    return key if key == task_id.lower() else f"{key}-{digest}"


def work_dir(root: Path) -> Path:
    return state_dir(root) / "work"


@contextmanager
def hold_work(root: Path, task_id: str) -> Iterator[None]:
    """The lock to hold from reading a task's record until the change to it is complete.

    If the project has been moved, this also repairs git's links to the task's worktree.
    """
    locks = make_state_dir(root) / "locks"
    locks.mkdir(exist_ok=True)
    with locked(locks / work_key(task_id), timeout=180):
        work = load_work(root, task_id) if former_paths(root) else None
        if work and work.branch and not work.pruned:
            moves.reconnect(root, work.worktree)
        yield


def is_held(root: Path, task_id: str) -> bool:
    return is_locked(state_dir(root) / "locks" / work_key(task_id))


def load_work(root: Path, task_id: str) -> Work | None:
    return _read(work_dir(root) / f"{work_key(task_id)}.json")


def all_work(root: Path) -> list[Work]:
    """Read every record but the damaged ones, which must not hold up other tasks. `damaged_work` names those."""
    found = (_read_or_path(work_dir(root) / name) for name in names_in(work_dir(root)))
    return [each for each in found if isinstance(each, Work)]


def unpruned_work(root: Path) -> list[Work]:
    """Read the records whose worktree has not been pruned. The others cost next to nothing."""
    return [each for each in _scan(root)[0] if isinstance(each, Work)]


def open_work(root: Path) -> list[Work]:
    """Read the records that are neither pruned nor done."""
    return [work for work in unpruned_work(root) if not work.closed]


def damaged_work(root: Path) -> list[Path]:
    return [each for each in _scan(root)[0] if isinstance(each, Path)]


def record_path(root: Path, work: Work) -> Path:
    """Return where a merged task's final record is saved. One that is shipped anew keeps its earlier record."""
    merge = work.shipment.merged
    assert merge
    return state_dir(root) / "records" / f"{work.key}-{merge.head[:12]}.json"


def pruned_entries(root: Path) -> Entries:
    """Return the index of pruned work. A summary is a key, each seat's launch time, the task, and the prune's time."""
    return _scan(root)[1]


def _scan(root: Path) -> tuple[list[Work | Path | None], Entries]:
    def summarise(work: Work | Path | None) -> Summary | None:
        if not (isinstance(work, Work) and work.pruned):
            return None
        pruned_at = stamp_of(f"{work_dir(root)}/{work.key}.json")[MTIME] / 1e9 or time.time()
        return [work.key, {each.id: each.launched_at for each in work.assignments}, work.task, pruned_at]

    return read_records(work_dir(root), "work 4", _read_or_path, summarise)


def _read_or_path(path: Path) -> Work | Path | None:
    """Return the record, or its path if it is damaged."""
    try:
        return _read(path)
    except DamagedRecord as error:
        if error.path != path:
            raise
        return path


def work_of_seat(root: Path, seat: str) -> tuple[Work, Assignment] | None:
    unpruned, pruned = _scan(root)
    having = (_read_or_path(Path(path)) for path, (_, seats, *_) in pruned.summaries() if seat in seats)
    for work in chain(unpruned, having):
        found = work.assignment(seat) if isinstance(work, Work) else None
        if found and isinstance(work, Work):
            return work, found
    return None


def save_work(root: Path, work: Work) -> Work:
    (make_state_dir(root) / "work").mkdir(exist_ok=True)
    write_record(work_dir(root) / f"{work.key}.json", asdict(work), durable=True)
    return work


def _read(path: Path) -> Work | None:
    record = read_record(path)
    if record is None:
        return None
    try:
        work = _decoder().validate_python(record)
    except ValidationError:
        raise DamagedRecord(path) from None
    return work if work.pruned else _with_current_paths(path.parents[3], work)


def _with_current_paths(root: Path, work: Work) -> Work:
    """The record holds absolute paths, and the project may have been moved since it was written."""
    for each in work.assignments:
        log = each.verify_log and moves.current_log(root, each.verify_log)
        if log != each.verify_log:
            work = work.with_assignment(each.id, verify_log=log)
    worktree = moves.current_worktree(root, work.worktree, work.branch)
    return work if worktree == work.worktree else replace(work, worktree=worktree)


@cache
def _decoder() -> TypeAdapter[Work]:
    return TypeAdapter(Work)
