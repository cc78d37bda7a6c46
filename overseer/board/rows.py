"""What the board's lists and panels hold. Nothing here reads or acts."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from rich.text import Text

from lab import runs
from lab.errors import OverseerError, describe
from observe.model import LabStatus, Need, ProjectStatus, PullStatus, WorkStatus
from overseer.board.text import ODD, Label, Styled, block

CASES = ("question", "approval", "secret")
_RETRIED = ("stale", "work_failed", "attempts_spent")


@dataclass(frozen=True)
class Target:
    """What a row is about, and so what a key pressed on it acts on."""

    project: str
    root: Path | None
    seat: str | None = None
    task: str | None = None
    need: Need | None = None
    log: Path | None = None
    pull: PullStatus | None = None
    plan: str | None = None
    """The plan that the row is, or that its task belongs to."""
    reason: str = ""
    """Why a plan or its task is in its phase."""

    @property
    def case(self) -> str | None:
        return self.need.subject if self.need and self.need.kind in CASES else None

    @property
    def address(self) -> str:
        """The agent's name for `attach` and `stop`, when they are run in its root."""
        return "." if self.seat == runs.OVERSEER else self.seat or ""

    @property
    def agent(self) -> str:
        return f"{self.project}'s overseer" if self.seat == runs.OVERSEER else f"{self.project}'s {self.seat}"


@dataclass(frozen=True)
class Row:
    key: str
    cells: tuple[Text, ...]
    target: Target


class Part(NamedTuple):
    """What one panel says."""

    title: str
    text: Styled
    facts: Sequence[tuple[Label, Styled]] = ()
    """Named values, in two columns under the text."""
    tail: bool = False
    """It is a program's output: not wrapped, and shown from its end."""


def project_of(status: LabStatus, target: Target) -> ProjectStatus | None:
    return next((each for each in status.roots if (each.id, each.root) == (target.project, target.root)), None)


def work_of(project: ProjectStatus | None, task: str | None) -> WorkStatus | None:
    return next((work for work in (project and project.work) or () if work.task == task), None)


def next_step(need: Need) -> tuple[str, str]:
    """The action that Enter takes on a need, if the board has one, and the words for it."""
    if need.kind == "approval":
        return "review", "review"
    if need.kind in CASES:
        return "answer", "answer"
    if need.command.startswith("overseer attach"):
        return "jump", "go to its pane"
    if need.command.startswith(("overseer run", "overseer advance")):
        return "run", "run" if need.command.startswith("overseer run ") else "carry on"
    if need.kind in _RETRIED:
        return "retry", "retry"
    return "", "edit the file" if need.kind == "invalid" else f"$ {need.command.removeprefix('overseer ')}"


def summary_of(need: Need) -> str:
    return need.summary.replace(f"{need.root}/", "")


def log_name(log: Path) -> str:
    """Name a log after its job, with the commit shortened."""
    return re.sub(r"-([0-9a-f]{7})[0-9a-f]{33}.*", r" \1", log.parent.name.partition("-")[2])


def or_fault(read: Callable[[], list[Part]]) -> list[Part]:
    try:
        return read()
    except (OverseerError, OSError) as error:
        return [Part("Cannot be read", block(describe(error), ODD))]
