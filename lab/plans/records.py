"""A plan as its home stores it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from lab import state
from lab.plans.text import Draft
from lab.roots import make_state_dir, state_dir
from lab.system.files import locked
from lab.work.notes import Failure


@dataclass(frozen=True)
class Answer:
    questions: tuple[str, ...]
    text: str


@dataclass(frozen=True)
class Declined:
    """The Captain's no to the merge, which one project's part turns into a fix task."""

    case: str
    project: str
    text: str
    others: Mapping[str, str] = field(default_factory=dict)
    """What it says to further projects, each of which makes a fix task too."""

    def share(self, project: str) -> "Declined | None":
        """The part of it that concerns `project`, if any does."""
        text = self.text if project == self.project else self.others.get(project)
        return Declined(self.case, project, text) if text else None


@dataclass(frozen=True)
class Plan:
    id: str
    at: float
    by: Literal["captain", "overseer"]
    goal: str = ""
    """As `plan new` was given it."""
    projects: tuple[str, ...] = ()
    """Those that `plan new` was told to look at; none for all."""

    text: str = ""
    """The newest revision. An approval is bound to it."""
    file: str = ""
    """Where a person can edit it until it is approved."""
    previous: str = ""
    """The revision before."""
    warnings: tuple[str, ...] = ()
    answers: tuple[Answer, ...] = ()
    objections: tuple[str, ...] = ()
    """What the Captain has said against its revisions."""
    planners: int = 0
    """How many planners it has asked for."""
    awaits_planner: bool = False

    round: int = 1
    """Numbers its cases. Only one that bears this number stands."""
    taken: str = ""
    """The last case whose answer it took."""
    unclear: str = ""
    """The last answer, if it was neither yes nor no."""
    draft: Draft | None = None
    """What the Captain approved. From then on the plan runs."""
    amended_from: str = ""
    """The approved text, while `text` is a change to it that awaits the Captain."""
    refused_text: str = ""
    """What its file may still hold, which is no edit: a change that got a no, or one that a planner has replaced."""
    left: tuple[str, ...] = ()
    """The projects that a change has taken out of it."""
    heads: Mapping[str, str] = field(default_factory=dict)
    """The commits that the Captain approved for merging, by project."""
    approval: str = ""
    """The case in which they did."""
    flags: tuple[str, ...] = ()
    """The keys of the flags that the approval of its merge showed."""
    via: str = ""
    """How its answer came."""
    declined: Declined | None = None

    failure: Failure | None = None
    cancelled: bool = False
    ended_at: float | None = None

    @property
    def answers_text(self) -> str:
        entries = (
            [*(f"Question: {x}" for x in each.questions), f"The Captain's answer: {each.text}"] for each in self.answers
        )
        return "\n\n".join(map("\n".join, entries))


_PLANS = state.Column("plans", "plan", Plan)


def editable_copy(root: Path, plan: str) -> Path:
    return state_dir(root) / "plans" / f"{plan}.yml"


@contextmanager
def hold_plans(root: Path) -> Iterator[None]:
    """The lock to hold from reading a plan until its change is saved."""
    with locked(make_state_dir(root) / "plans.lock", timeout=180):
        yield


def load_plan(root: Path, plan: str) -> Plan | None:
    return _PLANS.load(root, plan)


def all_plan_ids(root: Path) -> list[str]:
    return [key for (key,) in state.query(root, "SELECT key FROM plans WHERE plan NOT NULL ORDER BY ended_at, key")]


def open_plans(root: Path) -> list[Plan]:
    """List the plans that have not ended, oldest first."""
    return sorted(_PLANS.select(root, "ended_at IS NULL"), key=lambda plan: plan.at)


def recently_ended(root: Path, most: int = -1, since: float = 0) -> list[str]:
    """Return the ids of the plans that ended last, oldest first."""
    rows = state.query(root, "SELECT key FROM plans WHERE ended_at >= ? ORDER BY ended_at DESC LIMIT ?", since, most)
    return [key for (key,) in reversed(rows)]


def save_plan(root: Path, plan: Plan) -> Plan:
    _PLANS.save(root, plan.id, plan, ended_at=plan.ended_at)
    return plan
