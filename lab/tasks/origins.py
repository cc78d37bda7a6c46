"""Which tasks a coworker or a job created. Nobody has commissioned those, so they never start by themselves."""

from pathlib import Path

from lab import state
from lab.callers import current_caller
from lab.tasks.task import file_key

_ORIGINS = state.Column("task_files", "origin", dict)


def made_by_coworker(root: Path, task_id: str) -> bool:
    return _ORIGINS.load(root, file_key(task_id)) is not None


def record_origin(root: Path, task_id: str) -> None:
    """Record whether a coworker or job is creating this task.

    Call it before a new task's file is written, so that no reader sees the task without its origin.
    """
    caller = current_caller()
    origin = {"task": task_id, "made_by": caller.kind, "name": caller.name}
    # For anyone else it is deleted, since Backlog.md gives a deleted task's number to the next.
    _ORIGINS.save(root, file_key(task_id), origin if caller.kind in ("coworker", "job") else None)
