"""Which tasks a coworker or a job created. Nobody has commissioned those, so they never start by themselves."""

from pathlib import Path

from lab.callers import current_caller
from lab.files import write_record
from lab.roots import make_state_dir, state_dir
from lab.tasks.task import file_key


def made_by_coworker(root: Path, task_id: str) -> bool:
    return _path(root, task_id).exists()


def record_origin(root: Path, task_id: str) -> None:
    """Record whether a coworker or job is creating this task.

    Call it before a new task's file is written, so that no reader sees the task without its origin.
    """
    caller, path = current_caller(), _path(root, task_id)
    if caller.kind in ("coworker", "job"):
        (make_state_dir(root) / path.parent.name).mkdir(exist_ok=True)
        write_record(path, {"task": task_id, "made_by": caller.kind, "name": caller.name}, durable=True)
    else:
        path.unlink(missing_ok=True)  # Backlog.md gives a deleted task's number to the next.


def _path(root: Path, task_id: str) -> Path:
    return state_dir(root) / "origins" / f"{file_key(task_id)}.json"
