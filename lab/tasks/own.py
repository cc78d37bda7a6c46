"""The tasks that Overseer makes for itself, such as a plan's merge. They are private, and their id says what for."""

from pathlib import Path

from lab.formats import editing
from lab.system.files import make_folders, write_whole
from lab.tasks import PRIVATE, STORES, kept
from lab.tasks.store import Fields
from lab.tasks.task import Task
from lab.text import one_line


def create_own_task(root: Path, task_id: str, title: str, text: str, fields: Fields | None = None) -> Task:
    """Write the task unless it exists, and return it. The id must be safe as a file's name."""
    store = STORES[PRIVATE]
    path = store.folders(root)[0] / task_id / f"{task_id}.s.md"
    if not path.exists():
        if copy := kept.load_copy(root, task_id, private=True):
            return copy
        header = {"id": task_id, "status": "pending", "title": one_line(title, 200), **(fields or {})}
        with store.writing(root, None):
            make_folders(path.parent)
            write_whole(path, editing.compose(header, text), 0o666)
    return store.parse(root, str(path), path.read_text(errors="replace"))
