"""The Captain's approval of a task."""

from pathlib import Path

from lab.errors import OverseerError
from lab.tasks import load_tasks
from lab.tasks.changes import set_status
from lab.tasks.lookup import find_task
from lab.tasks.outside import digest, hold_imports, save_imports
from overseer.permissions import require


def approve_task(root: Path, name: str, seen: str, dry_run: bool = False) -> bool:
    """Approve the text whose digest is `seen`, and make a draft pending. False if there was nothing to do."""
    require("task approve")
    task = find_task(load_tasks(root), name)
    if digest(task) != seen.strip().lower():
        raise OverseerError(f"the text of {task.id} is not the one that was read", "Read it again, and approve that")
    if task.unapproved and not dry_run:
        with hold_imports(root) as imports:
            save_imports(root, imports._replace(approved=imports.approved | {task.id: digest(task)}))
    if task.status == "draft" and not dry_run:
        set_status(root, task, "pending")
    return task.unapproved or task.status == "draft"
