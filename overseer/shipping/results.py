"""What `publish`, `merge` and `ship` share: their checks, their report, and keeping a failure for `status`."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

from lab.errors import OverseerError, describe
from lab.forges.model import ForgeError
from lab.settings import Settings
from lab.system.files import Busy
from lab.work import Work, hold_work, load_work, save_work
from lab.work.notes import SHIPPING, Failure, change_notes, load_notes
from lab.work.shipment import Condition
from observe.reports import next_of
from overseer.engine.tasks import TaskSubject
from overseer.engine.verbs import Verb
from overseer.permissions import require
from overseer.work import find_work, task_of
from overseer.work.failures import is_outage
from overseer.work.own_writes import told

Status = Literal["published", "merged", "done", "running", "waiting", "rework", "blocked", "dry_run"]


@dataclass(frozen=True, kw_only=True)
class Result:
    """What `publish`, `merge` and `ship` report. The field names are public."""

    status: Status
    task: str
    message: str
    head: str | None = None
    number: int | None = None
    url: str | None = None
    commit: str | None = None
    """The merged commit."""
    case: str | None = None
    """The case that awaits the Captain."""
    missing: tuple[Condition, ...] = ()
    steps: tuple[dict[str, object], ...] = ()
    next: str | None = None


def result(settings: Settings, work: Work, status: Status, message: str, **more: Any) -> Result:
    pull, merged = work.shipment.pull, work.shipment.merged
    known: dict[str, Any] = {"number": pull.number, "url": pull.url or None} if pull else {}
    known |= {"head": merged.head, "commit": merged.commit} if merged else {}
    known["next"] = next_of(settings, work, despite_obstacle=True)
    return Result(status=status, task=work.task, message=message, **known | more)


def shippable(root: Path, name: str) -> Work:
    work = find_work(root, name)
    if not work.branch:
        raise OverseerError(f"{work.task} is a bootstrap or only reads, so it has no branch to ship")
    return work


def checked_work(root: Path, task_id: str) -> Work:
    """Return the task's record, unless its task has been given up or its worktree pruned."""
    work = shippable(root, task_id)
    if not work.shipment.done_at:
        task = task_of(root, work)
        if task.finished and not (task.status == "done" and work.shipment.merged):
            remedy = f"To take it up again, run `overseer task update {task.id} --status in-progress`"
            raise OverseerError(f"{task.id} is {task.status}", remedy)
        if work.pruned:
            raise OverseerError("this task has no worktree any more", "Begin again with `overseer work-on`")
    return replace(work, shipment=replace(work.shipment, cancelled=False))


def subject_of(settings: Settings, work: Work, verb: Verb) -> TaskSubject:
    return TaskSubject(settings, work.task, verb, check=partial(checked_work, settings.root, work.task))


@contextmanager
def shipping(settings: Settings, name: str, doing: str, dry_run: bool) -> Iterator[Work]:
    """Yield the task's record. A failure that will not pass by itself is saved, for `status` to show the Captain."""
    require(doing)
    root = settings.root
    work = checked_work(root, name)
    if dry_run:
        yield work
        return
    with hold_work(root, work.task):
        work = save_work(root, checked_work(root, work.task))  # Its task may have been opened again.
    obstacle: str | None = ""
    try:
        yield work
    except (OverseerError, OSError) as error:
        obstacle = None if isinstance(error, Busy | Premature) else _lasting(error)
        raise
    finally:
        if obstacle is not None:
            _keep_obstacle(settings, work, obstacle)


def _keep_obstacle(settings: Settings, work: Work, cause: str) -> None:
    root = settings.root
    with hold_work(root, work.task):
        work, last = load_work(root, work.task) or work, load_notes(root, work.task).failure
        if cause:
            change_notes(root, work.task, failure=Failure(SHIPPING, work.subject, cause, 1, time.time(), ""))
        elif last and last.step == SHIPPING:
            change_notes(root, work.task, failure=None)
        told(settings, work)


class Premature(OverseerError):
    """The command came before its turn. That is no news for the Captain."""


def _lasting(error: OverseerError | OSError) -> str:
    """Describe an error without the times and addresses by which one outage would look like many."""
    passing = isinstance(error, ForgeError) and is_outage(error)
    return "The forge did not answer. Trying again is safe." if passing else describe(error)
