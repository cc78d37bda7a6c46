"""Arm the eyes for delegated work, and keep a command's own changes from waking its caller."""

from contextlib import suppress
from pathlib import Path

from lab.callers import calling_run
from lab.cases import Case
from lab.errors import OverseerError
from lab.settings import Settings
from lab.tasks.task import Task
from lab.work import Work
from lab.work.finished import cases_for, load_open_tasks
from observe.ledger.pending import note_written
from observe.ledger.rows import GONE
from observe.sources.cases import case_row
from observe.sources.tasks import task_row
from observe.sources.work_rows import work_rows
from overseer.eyes.arming import arm
from overseer.work import Refusal


def arm_eyes(settings: Settings, task_id: str) -> None:
    """Start the eyes, or refuse the task: without them, a coworker's report would wake nobody."""
    arming = arm(settings.root)
    if arming.failed:
        raise Refusal(f"{task_id} cannot start", [arming.message])


def told(settings: Settings, work: Work, task: Task | None = None, case: Case | None = None) -> None:
    """Spare the calling agent a wake for what this command wrote. A row that asks for a next step still wakes it."""
    root = settings.root
    with suppress(OverseerError, OSError):  # The worst that follows is one needless wake.
        if not calling_run():
            return
        rows = [row for row in work_rows(settings, work, cases_for(root, work.task)) if not row.open]
        rows += [task_row(root, load_open_tasks(root, private=work.private), task)] if task else []
        rows += [case_row(root, case)] if case else []
        for row in rows:
            note_written(root, row.key, row.revision)


def told_gone(root: Path, work: Work) -> None:
    """Spare the calling agent a wake for the rows that disappear when a task is pruned."""
    keys = [f"worktree:{work.worktree}", f"worktree:{work.ship_checkout}", f"shipment:{work.task}"]
    keys += [f"{kind}:{each.id}" for each in work.assignments for kind in ("assignment", "coworker")]
    if pull := work.shipment.pull:
        keys += [f"{kind}:{pull.server}/{pull.repo}#{pull.number}" for kind in ("pr", "pr-activity", "pr-checks")]
    for key in keys:
        note_written(root, key, GONE)
