"""A plan as one project stores it: the home's order, the tasks made for it, and the report that goes back."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from lab import state
from lab.plans import part_task
from lab.plans.records import Declined
from lab.plans.text import PlannedTask
from lab.tasks.task import Task
from lab.usage import Total
from lab.work import Work, load_work
from lab.work.flags import Evidence
from lab.work.notes import load_notes

Stage = Literal["working", "ready", "approved", "merged", "done", "cancelled"]
"""A part is `ready` when only an approval is missing, and `approved` when it waits only for the other parts."""


@dataclass(frozen=True)
class Member:
    """One of a plan's tasks."""

    key: str
    title: str
    project: str = ""
    task: str = ""
    """Its id; empty until it has been made."""
    after: tuple[str, ...] = ()
    state: Literal["waiting", "landed", "cancelled"] = "waiting"
    report: str = ""
    """Its worker's summary, once it has landed."""
    commit: str = ""
    """The plan's branch, just after it landed."""
    checkout: str = ""
    """Where that branch is checked out."""

    @property
    def name(self) -> str:
        return "/".join(filter(None, (self.project, self.task or self.key)))


@dataclass(frozen=True)
class Order:
    plan: str
    project: str
    title: str
    goal: str
    answers: str
    tasks: tuple[PlannedTask, ...]
    elsewhere: tuple[Member, ...] = ()
    """The tasks of the other projects."""
    head: str = ""
    """The commit that the Captain approved, while every project's head is still the approved one."""
    approval: str = ""
    via: str = ""
    """How that approval came."""
    flags: tuple[str, ...] = ()
    """The keys of the flags that it showed."""
    declined: Declined | None = None
    waits: str = ""
    """Why this part may not be merged yet, even if it is approved."""
    merged: tuple[str, ...] = ()
    """The other projects whose part is merged."""
    cancelled: bool = False
    held: tuple[str, ...] = ()
    """The keys of the tasks that may neither start nor land, since a change to them awaits the Captain."""


@dataclass(frozen=True)
class Report:
    stage: Stage
    members: tuple[Member, ...] = ()
    head: str = ""
    """Empty until the whole has been reviewed."""
    base: str = ""
    checkout: str = ""
    url: str = ""
    asks: bool = True
    """Whether the approval is the Captain's, and not another account's on the forge."""
    unreviewed: bool = False
    found: Evidence = field(default_factory=Evidence)
    """The flags and test counts of the whole, with the flags of its tasks."""
    heard: str = ""
    """The last case whose no has been worked on."""
    in_the_way: str = ""
    """What in a person's checkout would stop its merge."""
    fork: str = field(default="", compare=False)
    evidence: str = field(default="", compare=False)
    """What the approval says about this part."""
    cost: Total = field(default=Total(), compare=False)
    """Up to this report, for a home on another machine."""

    @property
    def is_merged(self) -> bool:
        return self.stage in ("merged", "done")


_ORDERS = state.Column("plans", "part_order", Order)
_REPORTS = state.Column("plans", "part_report", Report)
_MADE = state.Column("plans", "part_tasks", dict)


def load_order(root: Path, plan: str) -> Order | None:
    return _ORDERS.load(root, plan)


def save_order(root: Path, order: Order) -> None:
    _ORDERS.save(root, order.plan, order)


def load_report(root: Path, plan: str) -> Report | None:
    return _REPORTS.load(root, plan)


def save_report(root: Path, plan: str, report: Report) -> None:
    _REPORTS.save(root, plan, report)


def load_made(root: Path, plan: str) -> Mapping[str, str]:
    """The id of each task that was made and handed over, by its key."""
    return _MADE.load(root, plan) or {}


def save_made(root: Path, plan: str, tasks: Mapping[str, str]) -> None:
    _MADE.save(root, plan, dict(tasks))


def fix_key(attempt: int) -> str:
    """The key of the task that mends the whole before it is assembled once more. No planned key holds a dot."""
    return f"fix.{attempt - 1}"


def without_landed(root: Path, task: Task) -> Task:
    """Return `task` without the dependencies that have landed on its plan's branch, which meets them."""
    plan = load_notes(root, task.id).plan if task.dependencies else None
    if not plan:
        return task
    works = {name: load_work(root, name) for name in task.dependencies}
    landed = {name for name, work in works.items() if work and work.lands_in == plan and work.shipment.merged}
    return task._replace(dependencies=tuple(name for name in task.dependencies if name not in landed))


def part_of(root: Path, work: Work) -> Work | None:
    """The work whose branch a plan's task lands on."""
    return load_work(root, part_task(work.lands_in)) if work.lands_in else None
