"""Everything that `decide` may know about one task. It is plain data, so a test can write any of it down."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from lab.capacity.slots import Hold
from lab.cases import Case
from lab.cases.secret_runs import State
from lab.forges.model import Details
from lab.jobs import Job
from lab.plans.parts import Member, Order, Report
from lab.usage import Budget, Limit
from lab.work import Work
from lab.work.errands import Errand
from lab.work.flags import Evidence
from lab.work.handovers import Handover
from lab.work.notes import Notes
from lab.work.shipment import Merge, StepRun

NOT_ASKED = "the forge was not asked"

Progress = Literal[
    "planned",
    "preparing",
    "interrupted",
    "setup_failed",
    "prepared",
    "launched",
    "confirmed",
    "reported",
    "verifying",
    "checked",
    "succeeded",
    "failed",
    "cancelled",
]


@dataclass(frozen=True)
class Condition:
    """How a coworker is doing, in the words of its row."""

    status: Literal["live", "blocked", "stale", "unknown", "ended"]
    detail: str = ""
    since: float | None = None


@dataclass(frozen=True)
class Coworker:
    """The run of an assignment."""

    condition: Condition
    alive: bool = True
    working: bool = False
    active_at: float = 0
    """When it last signalled, or was last given something to do."""
    due_at: float = math.inf
    """When the receipt of a message, or the default of a question, is next due."""
    question: str = ""
    """The id of its case that has no answer yet."""
    awaits_answer: bool = False
    """It is idle until it gets an answer to a case."""
    outage: bool = False
    """Its last turn failed for a limit or an outage, which the eyes wait out."""
    failed_turn: bool = False
    reminded: bool = False
    stopped_at: float | None = None
    """When a person or an overseer ended it."""
    interrupted: bool = False
    """It was ended by a reboot, by the end of its tmux server or by the autopilot, not by a fault of its own."""
    session: str | None = None
    """Its conversation, if that can be resumed."""
    told: str = ""
    """The digest of the newest edit to its task that it was sent."""
    steered: int = 0
    """How many of its task's messages it was sent, or 0 if none since its brief."""
    failed_launch: "FailedLaunch | None" = None


@dataclass(frozen=True)
class FailedLaunch:
    """A harness that exited by itself before its first turn, as with an expired login."""

    profile: str
    harness: str
    at: float
    how: str
    """Its exit status and its pane's last lines."""


@dataclass(frozen=True)
class Blocker:
    """A task that must be done before this one starts."""

    task: str
    state: Literal["moving", "idle", "hopeless"]
    """`idle` if nobody has started it; `hopeless` if it is cancelled, missing or in a cycle."""
    reason: str
    distant: bool = False
    """Whether it is on another machine, so that what is known of it may be some seconds old."""
    holder: str = ""
    """If it is hopeless, the task whose file lists it. With no `task`, it is that one's parent that must go."""


@dataclass(frozen=True)
class TaskFacts:
    status: str
    """`archived` also for a task of which there is neither a file nor a copy."""
    spec_hash: str = ""
    """The hash of the task's title and text."""
    barred: str = ""
    """Why it may not be worked on although it is not finished: it is blocked, a draft, parked or unapproved."""
    unapproved: bool = False
    critical: str = ""
    """Why it is critical, if it is."""
    blockers: tuple[Blocker, ...] = ()
    path: str = ""
    """Its file, from the project's top."""
    no_file: bool = False
    mends_base: bool = False
    reverts: str = ""
    """The merged task that it is to undo."""


@dataclass(frozen=True)
class Heads:
    """What git says about a task whose roles have all succeeded."""

    tip: str
    """Of the task's branch; empty if that does not exist."""
    head: str
    """The newest commit, whether it was made here or pushed to the pull request from elsewhere."""
    base: str | None = None
    """The base's tip, as last fetched."""
    checkout: str | None = None
    """What the worktree is at; None if it is gone."""
    changed: tuple[str, ...] = ()
    """The tracked files that are changed in the worktree."""
    conflicts: tuple[str, ...] = ()
    error: str = ""
    """Why the merge with the base could not be worked out."""
    behind: bool = False
    """Whether merging gives another tree than the head's own."""
    lacks_base: bool = False
    """Whether the base has commits that the head has not, even if they would change nothing."""
    has_merges: bool = False
    """Whether the branch holds a merge commit. Only read where the forge wants a linear history."""
    unpushed: bool = False
    """Whether the pull request shows an older commit because the branch on the remote has, as last fetched."""
    foreign: bool = False
    """Whether the pull request holds a commit that never was on our branch."""
    tree: str | None = None
    """The candidate: the base's tip with the head merged in. None if they conflict."""
    inspection: Literal["current", "older", "none"] = "current"
    """Whether the candidate has been inspected. If `older`, the base has only moved forward since."""
    landed: Merge | None = None
    """The merge that has already happened: our own, whose end we missed, or someone else's."""


@dataclass(frozen=True)
class Turn:
    """The merge queue is at work: `verify` runs on the merge of these tasks, or it has passed and they are to land."""

    tasks: tuple[str, ...]
    job: Job | None = None
    until: float = 0


@dataclass(frozen=True)
class Queued:
    """A task in the merge queue, merged into the base after those ahead of it."""

    view: "View"
    step: str
    """The name of the step that it would take next."""
    tree: str
    commit: str
    """A commit with that tree, which never lands."""
    check: str = ""
    job: Job | None = None
    """The run of `verify` on that tree."""
    result: Literal["unknown", "green", "red"] = "unknown"


@dataclass(frozen=True)
class RedBase:
    """`verify` has failed on a candidate, and on its base too."""

    name: str
    """Of the base; for a plan's task, of the branch that the plan goes into."""
    commit: str
    log: str
    at: float
    has_moved: bool = False
    is_behind: bool = False
    """Whether it is a plan's branch that lacks commits of the branch that it goes into."""
    mender: str = ""
    """The task that is under way to mend it."""


@dataclass(frozen=True)
class StepOutcome:
    run: StepRun
    state: State
    detail: str = ""
    log: Path | None = None


@dataclass(frozen=True)
class InPlan:
    """A task's place in a plan."""

    order: Order
    shipped: bool = False
    """Whether the plan's branch is merged in this project, and its ship steps have passed."""
    merged_into: str = ""
    """The base that the plan's branch has been merged into, once it has."""
    is_held: bool = False
    """Whether a change to the plan that concerns it awaits the Captain."""
    whole: bool = False
    """Whether the task is the plan's branch itself. The fields below are only for that."""
    members: tuple[Member, ...] = ()
    unmade: bool = False
    """Whether its checkout or one of its tasks has yet to be made."""
    tasks_open: bool = False
    reported: Report | None = None
    in_the_way: str = ""
    """What would stop its merge."""


@dataclass(frozen=True)
class View:
    task: str
    facts: TaskFacts | None
    """None if the task's file cannot be read."""
    work: Work | None = None
    notes: Notes = field(default_factory=Notes)
    handover: Handover | None = None
    """Set only while the autopilot drives the task."""
    halted_at: float | None = None
    settings: str = ""
    """A digest of the settings, for comparing with a failure's."""
    untrusted: bool = False
    """Whether newer settings await the Captain's trust."""
    cases: tuple[Case, ...] = ()
    """The task's own."""
    changed_at: float | None = None
    """When a command, a coworker, a job or the Captain last moved it."""
    left_undone: bool = False
    """Whether its overseer has acknowledged what is due, and has ended its turn without doing it."""
    overseer_working: bool = False
    has_overseer: bool = True
    """Whether one runs in its root."""
    plan: InPlan | None = None
    errand: Errand | None = None

    progress: Progress | None = None
    """Of the current assignment."""
    coworker: Coworker | None = None
    holds: tuple[Hold, ...] = ()
    budgets: tuple[Budget, ...] = ()
    """Those that are spent: its own and, while it has a coworker, the day's."""
    limit: Limit | None = None
    """The subscription's limit that its coworker's profile is at. One that stops a launch is among the `holds`."""
    fallback: str = ""
    """The profile that can take over from one at that limit."""
    launch_hold: FailedLaunch | None = None
    """The failed launch, its own or another task's, that holds the profile of its next coworker."""
    short_of_memory: str = ""
    """Why no job may start now, if none may."""
    setup: Job | None = None
    verify: Job | None = None
    """The run of `verify` on the reported commit or, once the roles have succeeded, on any candidate of the head."""
    evidence: Evidence = field(default_factory=Evidence)
    """On the head, once the roles have succeeded."""

    heads: Heads | None = None
    forge: Details | str = NOT_ASKED
    """The pull request, or why it was not read."""
    forge_is_old: bool = False
    """Whether the pull request has changed since `forge` was read."""
    trial: Job | None = None
    """The run of `verify` on the candidate as it is now."""
    half_checkout: bool = False
    """The worktree has changes, and a checkout of Overseer's own failed there and has yet to be undone."""
    log_tail: str = ""
    """The end of the log of `verify` or, if that has not failed, of `trial`."""
    red_base: RedBase | None = None
    turn: Turn | None = None
    has_passed_in_batch: bool = False
    queue: tuple[Queued, ...] = ()
    """All who can land on its local base now, in order. It is read only for a step at the gate, with the queue held."""
    base_is_red: bool = False
    """Whether `verify` is known to fail on the base's tip. It is read with the `queue`."""

    last_step: StepOutcome | None = None
    dropped_from: str = ""
    """For a task that is recorded as merged: the branch that should hold its merge, if git says that it does not."""
    obstacle: str = ""
    """Why the last `publish`, `merge` or `ship` could not go on, if only a person can mend that."""

    @property
    def subject(self) -> str:
        return self.work.subject if self.work else ""

    @property
    def part(self) -> InPlan | None:
        """Return `plan` if this task is the plan's branch itself, and otherwise None."""
        return self.plan if self.plan and self.plan.whole else None
