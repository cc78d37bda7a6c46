"""Which task a work record is about. Its id does not say: Backlog.md gives a deleted task's number to the next one."""

import os
from pathlib import Path

from lab.tasks import kept
from lab.tasks.task import Task
from lab.work import Identity, Work, load_work


def earlier_work(root: Path, task: Task) -> Work | None:
    """Return the record under this task's id, if it is about another task that had the id before.

    That is so if the task is pending, and has another date of creation, or both another title and another file name.
    """
    work = load_work(root, task.id) if task.status == "pending" else None
    if not work:
        return None
    then, now = work.identity, identity_of(task)
    if not then:
        return work if work.closed and work.title != task.title else None
    return work if _is_redated(work, task) or (work.title != task.title and then.file_name != now.file_name) else None


def _is_redated(work: Work, task: Task) -> bool:
    then, now = work.identity and work.identity.created, identity_of(task).created
    return bool(then and now and then != now)


def own_task(root: Path, work: Work, task: Task) -> Task:
    """Return `task`, or the stored copy if the checked-out branch has given the id of this open work to another."""
    is_anothers = not work.closed and _is_redated(work, task) and kept.is_anothers(root, task)
    return (kept.load_copy(root, task.id.lower(), work.private) if is_anothers else None) or task


def retired_id(work: Work) -> str:
    """Return the id that the record is kept under once another task has taken its own."""
    return work.task + _suffix(work)


def is_retired(work: Work) -> bool:
    return work.task.endswith(_suffix(work))


def _suffix(work: Work) -> str:
    return f"-earlier-{work.assignments[0].report_id[:4] if work.assignments else 0}"


def identity_of(task: Task) -> Identity:
    created = str(task.page.fields.get("created_date") or task.page.fields.get("created_at") or "")
    # Only the digits down to the minute, since a tool may write the same moment in another form.
    minute = "".join(filter(str.isdigit, created))[:12]
    return Identity(minute and minute.ljust(12, "0"), os.path.basename(task.path))
