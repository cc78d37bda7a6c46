"""Released names for an assignment's progress and its task's next command. `lab.lifecycle` holds the logic."""

import time
from collections.abc import Sequence
from pathlib import Path

from lab.cases import Case
from lab.lifecycle import decide
from lab.lifecycle.assignments import SETUP, launched_run, read_coworker, read_progress, report_of
from lab.lifecycle.look import look
from lab.lifecycle.scene import Scene
from lab.lifecycle.view import Condition, Coworker, Progress, View
from lab.settings import Settings
from lab.settings.sections import Config
from lab.settings.sections import Work as WorkSettings
from lab.work import Assignment, Work
from lab.work.standing import Standing

__all__ = ["SETUP", "Condition", "Progress", "launched_run", "report_of"]


def progress(root: Path, work: Work, assignment: Assignment, cases: Sequence[Case]) -> Progress:
    return read_progress(root, work, assignment, cases)


def condition(root: Path, assignment: Assignment, cases: Sequence[Case]) -> Condition | None:
    """Return the condition of the assignment's coworker, or None before its launch."""
    coworker = read_coworker(root, assignment, cases)
    return coworker.condition if coworker else None


def attempts_spent(work: Work, attempt: int, max_attempts: int) -> bool:
    """Whether an attempt with this number is past the limit, if every earlier one counts."""
    return attempt > max_attempts + work.extra_attempts


def next_of(settings: Settings, work: Work, cases: Sequence[Case]) -> str | None:
    """The command that moves the task on. None to wait, or if it is over."""
    view = look(Scene(settings, cases), work.task, work, holding=True)
    return decide.next_command(view, decide.decide(view, settings.config, time.time()))


def next_command(
    work: Work, stage: Progress | None, coworker: Condition | None, max_attempts: int, shipping: Standing | None = None
) -> str | None:
    """Return the command to run next.

    The caller has read the current assignment's progress and coworker, and the shipping.
    """
    if (work.finished or work.shipment.merged) and stage not in ("reported", "checked"):
        return shipping.command if shipping else None
    view = View(work.task, None, work, progress=stage, coworker=Coworker(coworker) if coworker else None)
    config = Config(work=WorkSettings(max_attempts=max_attempts))
    return decide.next_command(view, decide.course(view, config, time.time()))
