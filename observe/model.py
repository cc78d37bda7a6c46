"""How a lab stands. The field names are public. Times are seconds since the epoch, and None is "not known".

It imports only plain data of ours, so that the board can paint before it has loaded what reads a lab.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from lab.text import one_line
from lab.usage import Budget, Limit, Total
from lab.work.flags import Counts, Evidence, Flag
from observe.rows import revision

Severity = Literal["blocker", "failure", "missing_data", "warning"]

KINDS: Mapping[str, tuple[Severity, str]] = {
    "question": ("blocker", "a question awaits an answer"),
    "approval": ("blocker", "an approval is needed"),
    "intake": ("blocker", "a task from an issue or a scout awaits approval"),
    "secret": ("blocker", "a command awaits a secret"),
    "dialog": ("blocker", "a dialog awaits a person"),
    "breaker": ("blocker", "wakes are held"),
    "attempts_spent": ("blocker", "a task has spent its attempts"),
    "budget_spent": ("blocker", "a budget is spent"),
    "step_unknown": ("blocker", "a ship step has an unknown outcome"),
    "shipping_held": ("blocker", "a task cannot be shipped"),
    "review": ("blocker", "a pull request awaits a person"),
    "dependency": ("blocker", "a task waits for one that is not being done"),
    "stalled": ("blocker", "a task waits for a command that nobody runs"),
    "base_red": ("blocker", "`verify` fails on the base itself"),
    "launch_failed": ("blocker", "a harness does not start"),
    "untrusted": ("blocker", "settings await your trust"),
    "halted": ("blocker", "the autopilot is halted"),
    "silent": ("failure", "an agent has been silent for too long"),
    "first_turn": ("failure", "an agent's first turn failed"),
    "turn_failed": ("failure", "an agent's turn failed"),
    "dead": ("failure", "the overseer has died"),
    "stale": ("failure", "a coworker stopped without a report"),
    "work_failed": ("failure", "work on a task failed"),
    "step_failed": ("failure", "a ship step failed"),
    "unrecorded": ("failure", "agents run on after Overseer's state was deleted"),
    "eyes": ("failure", "the background process is not working"),
    "host_down": ("missing_data", "a host cannot be reached"),
    "unconfirmed": ("missing_data", "an agent's state is unknown"),
    "degraded": ("missing_data", "a source cannot be read"),
    "invalid": ("missing_data", "a file is invalid"),
    "unpriced": ("missing_data", "a budget cannot be kept, because a model has no price"),
    "budget_low": ("warning", "80% of a budget is spent"),
}
"""Each kind of need, with its severity and words that give nothing private away."""


@dataclass(frozen=True)
class Need:
    key: str
    """The same in any process, for as long as the need lasts."""
    project: str
    root: Path
    kind: str
    severity: Severity
    subject: str
    """The case's id, the agent's seat, the task's id, the source's name or the file's path."""
    since: float | None
    summary: str
    command: str
    cwd: Path
    """Where to run the command."""


@dataclass(frozen=True)
class EyesStatus:
    root: Path
    enabled: bool
    running: bool
    pid: int | None
    home: Path | None
    """The lab whose eyes these are, or the root itself."""
    observations: int
    """How often this process has looked at the root."""
    errors: Sequence[str]
    breaker: Mapping[str, Any] | None = None
    """What holds the wakes: `kind`, `reason`, `until`, `seat`. The overseer's comes before a coworker's."""
    wakes: int = 0
    """Confirmed, since the ledger began."""
    pending: int | None = 0
    """For the overseer. None if the ledger cannot be read."""
    waiting: Sequence[Mapping[str, Any]] = ()
    """Wakes with no receipt yet."""
    deadlines: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Agent:
    seat: str
    state: Literal["not_started", "stopped", "unknown", "idle", "working", "blocked", "dead"]
    since: float | None = None
    """Its last signal."""
    detail: str = ""
    first_turn: Literal["confirmed", "failed", "unconfirmed"] | None = None
    starting: bool = False
    """Its first turn is not confirmed, and there is still time."""
    error: str = ""
    """Why its first or its latest turn failed."""
    retry: bool = False
    run: str | None = None
    harness: str | None = None
    profile: str | None = None
    server: str | None = None
    pane: str | None = None
    context: int | None = None
    """How many tokens its conversation holds, of `context_limit`."""
    context_limit: int | None = None
    waits_until: float | None = None
    """When the subscription's limit ends that holds it."""
    interrupted: bool = False
    """Its last turn was cut short, because a budget was spent."""

    @property
    def live(self) -> bool:
        return self.state not in ("not_started", "stopped", "dead")


@dataclass(frozen=True)
class AssignmentStatus:
    id: str
    role: str
    attempt: int
    progress: str
    since: float | None
    failure: str
    coworker: str | None
    """`live`, `blocked`, `stale`, `unknown` or `ended`; None before its launch."""
    detail: str
    agent: Agent | None
    """Only while its report is awaited."""
    cost: Total | None = None


@dataclass(frozen=True)
class ShippingStatus:
    stage: str
    """As in the task's `shipment:` row."""
    detail: str
    url: str | None
    step: str | None
    """The name of the last step that was begun."""
    step_runs: int
    since: float | None


@dataclass(frozen=True)
class WorkStatus:
    task: str
    title: str
    task_status: str | None
    """`archived` for a task that is no longer listed."""
    worktree: Path | None
    """None for a task that was handed to the autopilot and has not begun."""
    branch: str | None
    base: str | None
    assignments: tuple[AssignmentStatus, ...]
    current: AssignmentStatus | None
    finished: bool
    """Every role has succeeded."""
    spent: bool
    command: str | None
    shipping: ShippingStatus | None = None
    autopilot: bool = False
    phase: str = ""
    """This, `reason` and `waits_for` are as `overseer why` has them."""
    reason: str = ""
    waits_for: str = "nothing"
    need: str | None = None
    """The kind of need that the task makes, if it makes one."""
    since: float | None = None
    waits_until: float | None = None
    """When the budget's or the limit's hold on it ends."""
    cost: Total | None = None
    """Of all its agents. None if no call is on record."""
    awaited: str | None = None
    """With the need `dependency`: the task that holds it up."""


@dataclass(frozen=True)
class PlanTask:
    key: str
    """Empty for a part."""
    title: str
    project: str | None
    """None for the plan's home."""
    task: str | None
    """None until it has been made."""
    after: tuple[str, ...]
    phase: str
    reason: str = ""

    @property
    def label(self) -> str:
        """A tree has each task under only one that it follows, so this names them if there are more."""
        name = self.task if self.key in ("", "planner") else self.key
        after = f" (after {', '.join(self.after)})" * (len(self.after) > 1)
        return f"{'/'.join(filter(None, (self.project, name)))} {self.title[:40]}{after}"


@dataclass(frozen=True)
class PlanStatus:
    id: str
    title: str
    status: str
    reason: str
    waits_for: str
    case: str | None
    """The one that awaits the Captain."""
    command: str | None
    need: str | None
    since: float
    tasks: tuple[PlanTask, ...]
    parts: tuple[PlanTask, ...]
    """Its branch in each project, in the order of merging."""
    cost: Total | None = None
    """Of its planners, tasks and reviews in every project."""
    evidence: Evidence = field(default_factory=Evidence)


@dataclass(frozen=True)
class TaskCounts:
    by_status: Mapping[str, int]
    ready: int
    private: int
    """Unfinished ones in the overseer's own tree."""
    complete: bool
    """False if some could not be read."""
    uncommitted: int | None = None


@dataclass(frozen=True)
class WorktreeStatus:
    path: Path
    branch: str | None
    task: str | None
    locked: bool
    missing: bool
    dirty: int | None
    """How many files are changed or untracked."""
    ahead: int | None
    """How many commits are on neither the local base nor a fetched copy of it."""


@dataclass(frozen=True)
class PullStatus:
    key: str
    repo: str
    number: int
    title: str
    url: str
    state: str
    checks: str | None
    activity: str | None


@dataclass(frozen=True)
class Pulls:
    freshness: Literal["fresh", "stale", "unknown"] = "unknown"
    """`stale` if the eyes have since stopped, `unknown` if they have not looked or a forge did not answer."""
    as_of: float | None = None
    items: tuple[PullStatus, ...] = ()


@dataclass(frozen=True)
class ProjectStatus:
    id: str
    root: Path | None
    problem: str | None = None
    """Why its entry in the topology is of no use. Nothing else is known then."""
    agent: Agent | None = None
    paused: str | None = None
    """The reason, which may be empty, if it or its lab is paused."""
    holds: tuple[str, ...] = ()
    """Why no coworker can be launched now."""
    eyes: EyesStatus | None = None
    pending: int | None = None
    """As of the eyes' last look, so it is stale unless they run."""
    wakes_last_hour: int | None = None
    tasks: TaskCounts | None = None
    work: tuple[WorkStatus, ...] | None = None
    worktrees: tuple[WorktreeStatus, ...] | None = None
    pull_requests: Pulls = field(default_factory=Pulls)
    needs: tuple[Need, ...] = ()
    host: str | None = None
    """The host that has it, whose paths these are. In Python its root is `HOST:PATH`."""
    warnings: tuple[Need, ...] = ()
    """What the Captain is told although nothing waits for them."""
    cost: Total | None = None
    """Of the last 24 hours. None if no call is on record."""
    budgets: tuple[Budget, ...] = ()
    """The day's, and those of its open tasks."""
    limits: tuple[Limit, ...] = ()
    plans: tuple[PlanStatus, ...] = ()
    """The open ones whose home this is."""
    unpushed: Mapping[str, int] = field(default_factory=dict)
    """How many commits each base that tasks are merged into locally is ahead of its remote, as last fetched."""


@dataclass(frozen=True)
class LabStatus:
    root: Path
    scope: Literal["lab", "project"]
    at: float
    needs: tuple[Need, ...]
    """Of all its roots, oldest first. Those of unknown age come last."""
    lab: ProjectStatus | None
    """The lab's own root."""
    projects: tuple[ProjectStatus, ...]

    @property
    def roots(self) -> tuple[ProjectStatus, ...]:
        return (self.lab, *self.projects) if self.lab else self.projects


def agents_of(overseer: Agent | None, works: Iterable[WorkStatus]) -> list[Agent]:
    coworkers = (each.agent for work in works for each in work.assignments)
    return list(filter(None, (overseer, *coworkers)))


def oldest_first(needs: Iterable[Need]) -> tuple[Need, ...]:
    unique = {need.key: need for need in needs}.values()
    return tuple(sorted(unique, key=lambda need: (need.since or math.inf, need.project, need.key)))


@dataclass(frozen=True)
class Place:
    """A root, under the name that the Captain knows it by."""

    name: str
    root: Path
    lab: Path | None
    """The lab that it belongs to, or is."""

    @property
    def home(self) -> "Place":
        """The root whose eyes serve this one, so that a whole lab has one need about them."""
        return Place(self.lab.name, self.lab, self.lab) if self.lab else self

    def need(
        self,
        kind: str,
        subject: str,
        since: float | None,
        summary: str,
        command: str,
        *,
        episode: object = None,
        cwd: Path | None = None,
    ) -> Need:
        """Build a need of this root. `episode` tells this need from an earlier one of the same kind and subject."""
        key = f"{kind}:{revision([str(self.root), subject, episode])}"
        severity, text = KINDS[kind][0], one_line(summary, 500)
        return Need(key, self.name, self.root, kind, severity, subject, since, text, command, cwd or self.root)


@dataclass(frozen=True)
class Event:
    at: str
    event: str


@dataclass(frozen=True)
class Why:
    """The field names are public."""

    task: str
    title: str
    autopilot: bool
    phase: str
    reason: str
    waits_for: str
    until: str | None
    """For a wait on `time`: when it ends."""
    next: str | None
    timeline: tuple[Event, ...]
    flags: tuple[Flag, ...] = ()
    tests: Counts | None = None
    base_tests: Counts | None = None
    messages: tuple[str, ...] = ()
