"""Which tasks a coworker or a job created. Nobody has commissioned those, so they never start by themselves."""

from collections.abc import Sequence
from pathlib import Path

from lab import state
from lab.callers import current_caller
from lab.tasks.task import file_key

_ORIGINS = state.Column("task_files", "origin", dict)
_COMMITTED = state.fact("committed-tasks", list)


def made_by_coworker(root: Path, task_id: str, path: str = "") -> bool:
    """`path` is the task's file, which a coworker's branch may have brought."""
    committed = _COMMITTED.load(root) or ()
    return path.removeprefix(f"{root}/") in committed or _ORIGINS.load(root, file_key(task_id)) is not None


def record_committed(root: Path, files: Sequence[str]) -> None:
    """Record the task files that a coworker's branch adds."""
    if files:
        with state.transaction(root):
            _COMMITTED.save(root, "", sorted({*(_COMMITTED.load(root) or ()), *files}))


def record_origin(root: Path, task_id: str) -> None:
    """Record whether a coworker or job is creating this task.

    Call it before a new task's file is written, so that no reader sees the task without its origin.
    """
    caller = current_caller()
    origin = {"task": task_id, "made_by": caller.kind, "name": caller.name}
    # For anyone else it is deleted, since Backlog.md gives a deleted task's number to the next.
    _ORIGINS.save(root, file_key(task_id), origin if caller.kind in ("coworker", "job") else None)
