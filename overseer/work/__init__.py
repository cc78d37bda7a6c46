"""What is done to a task's work: its worktree, its attempts, its coworkers and their reports."""

from pathlib import Path

from lab.errors import OverseerError
from lab.tasks.lookup import find_task
from lab.tasks.task import Task
from lab.work import Work, load_work
from lab.work.finished import load_open_tasks
from lab.work.identity import own_task


class Refusal(OverseerError):
    """A command was refused, for these reasons, before it changed anything."""

    def __init__(self, what: str, reasons: list[str]) -> None:
        self.reasons = reasons
        super().__init__(f"{what}: {'; '.join(reason.rstrip('.') for reason in reasons)}")


def named_task(root: Path, part: str) -> Task:
    """The project's task that `part` names, else the private tree's."""
    tasks, private, wanted = load_open_tasks(root), load_open_tasks(root, private=True), part.strip().lower()
    ids = tasks.by_id.keys() | tasks.doubtful
    whole = wanted in private.by_id and wanted not in ids
    return find_task(private if whole or not (tasks.unseen or any(wanted in name for name in ids)) else tasks, part)


def find_work(root: Path, part: str, otherwise: str = "overseer work-on --task {}") -> Work:
    """The record of the task that `part` names. Its whole id finds it even if the task's file is gone."""
    work = load_work(root, part)
    if not work:
        part = named_task(root, part).id
        work = load_work(root, part)
    if work:
        return work
    raise OverseerError(f"no work on {part} has begun", f"Run `{otherwise.format(part)}`")


def task_of(root: Path, work: Work) -> Task:
    return own_task(root, work, find_task(load_open_tasks(root, private=work.private), work.task))
