"""Beginning a routine, on request or at its time. A project has at most one run of each under way."""

import time
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from lab import membership
from lab.errors import OverseerError, describe
from lab.roots import is_git_top, is_lab, make_state_dir
from lab.settings import Settings, load_settings
from lab.system.files import locked
from lab.tasks import load_tasks
from lab.text import count
from lab.work import load_work, schedule
from lab.work.errands import Errand, all_errands
from overseer.addressing import survey
from overseer.errands.commissioning import check, commission
from overseer.eyes.arming import arm


@dataclass(frozen=True)
class Start:
    """The field names are public."""

    status: Literal["running", "already_running", "nothing_new", "dry_run"]
    task: str | None
    message: str
    records: int | None = None
    """For `learn`: how many it reads."""


def begin(
    settings: Settings,
    routine: str,
    *,
    focus: str = "",
    file: bool = True,
    dry_run: bool = False,
    by: Literal["routine"] | None = None,
) -> Start:
    """Hand a new run of `scout` or `learn` to the autopilot. The caller sees to it that the eyes run."""
    root = settings.root
    if not is_git_top(root):
        raise OverseerError(f"{root} is not a git repository", "Run this in a project, or in its lab")
    with nullcontext() if dry_run else locked(make_state_dir(root) / "routines.lock"):
        under_way, task_id = _run_under_way(root, routine)
        if under_way:
            if not dry_run:
                commission(settings, under_way, by)  # A kill may have left it half made.
            message = f"{under_way.task} is still under way, so no other begins. See `overseer why {under_way.task}`."
            return Start("dry_run" if dry_run else "already_running", under_way.task, message)
        errand, what, records = _new(settings, routine, task_id, focus, file)
        if not errand:
            return Start("dry_run" if dry_run else "nothing_new", None, what, records)
        if not by:  # At night nobody would read a refusal, whereas a launch that fails is a need.
            check(settings, errand)
        if dry_run:
            return Start("dry_run", task_id, f"Would begin {task_id}, which {what}.", records)
        commission(settings, errand, by)
    return Start("running", task_id, f"{task_id} {what}. `overseer why {task_id}` shows the progress.", records)


def _run_under_way(root: Path, routine: str) -> tuple[Errand | None, str]:
    """Return the run that has not ended, if any, and the id for a new one."""
    errands, tasks = all_errands(root, routine), load_tasks(root, private=True)
    if tasks.unseen:
        raise OverseerError(f"can't tell whether a run is under way: {tasks.unseen[0]}", "Fix that first")
    last = errands[-1] if errands else None
    if last:
        task, work = tasks.get(last.task), load_work(root, last.task)
        over = work and (work.closed or work.shipment.cancelled)
        if over or (task.finished if task else work is not None):
            last = None
    taken = {*tasks.by_id, *tasks.doubtful, *(each.task for each in errands)}
    numbers = (name.removeprefix(f"{routine}-") for name in taken if name.startswith(f"{routine}-"))
    return last, f"{routine}-{max((int(each) for each in numbers if each.isdecimal()), default=0) + 1}"


def _new(
    settings: Settings, routine: str, task_id: str, focus: str, file: bool
) -> tuple[Errand | None, str, int | None]:
    """The errand, what it does, and how many records it reads; or no errand, and why."""
    if routine == "scout":
        from overseer.routines.scouting import new_scan

        then = f"files what is new as {settings.config.scout.file_as}s" if file else "saves its proposals"
        return new_scan(task_id, focus, file), f"studies the project, and {then}", None
    from overseer.routines.learning import MOST_RECORDS, new_lesson_task
    from overseer.routines.records import new_records

    records = new_records(settings.root)
    if not records:
        return None, "There is no new record, so no agent is started.", 0
    chosen, left = records[:MOST_RECORDS], len(records) - MOST_RECORDS
    what = f"reads {count(len(chosen), 'new record')}" + (f", leaving {left} for later," if left > 0 else "")
    return new_lesson_task(settings, task_id, chosen[::-1]), f"{what} and edits the roles' notes", len(chosen)


def begin_due(settings: Settings) -> list[tuple[str, Start | str]]:
    """Begin each routine whose time has come, and return it with how that went. One that fails stays due.

    A lab's schedule covers each of its projects that has none of its own for that routine.
    """
    now, outcomes = time.time(), list[tuple[str, Start | str]]()
    schedule.note_schedule(settings, now)
    for routine in schedule.due_routines(settings, now):
        roots = {root: project for root, project in survey(settings.root).ids.items() if project or not is_lab(root)}
        results = [_begin_at_its_time(settings, root, project, routine) for root, project in roots.items()]
        outcomes += [(routine, result) for result in results if result]
        # In a lab, a second try would give the other projects a second run. Their faults are needs of their own.
        if is_lab(settings.root) or not any(isinstance(result, str) for result in results):
            schedule.note_schedule(settings, now, begun=routine)
    return outcomes


def _begin_at_its_time(scheduler: Settings, root: Path, project: str, routine: str) -> Start | str | None:
    try:
        if not project:
            return begin(scheduler, routine, by="routine")
        settings = load_settings(root)
        if schedule.sets_its_own(settings, routine):
            return None
        membership.adopt(scheduler.root, root, project)
        start = begin(settings, routine, by="routine")
        if start.task and (arming := arm(root)).failed:
            raise OverseerError(arming.message)
        return start
    except (OverseerError, OSError) as error:
        return f"{project}: {describe(error)}" if project else describe(error)
