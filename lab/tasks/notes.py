"""The notes that `task update --note` added. In the file a note is a plain paragraph, so we record which they are."""

import os
import re
from pathlib import Path

from lab import frontmatter
from lab.errors import OverseerError
from lab.files import read_record, write_record
from lab.roots import make_state_dir, state_dir
from lab.tasks.task import Task, file_key


def record_note(task: Task, note: str) -> None:
    """Remember that this paragraph is a note. Call it under the tasks' lock, before the file is written."""
    root, path = _root_of(task), _path(task)
    (make_state_dir(root) / path.parent.name).mkdir(exist_ok=True)
    # A note that is not in the file was deleted, or its command was killed.
    notes = [*split_notes(task)[1], as_read(note)]
    write_record(path, {"notes": notes})


def split_notes(task: Task) -> tuple[str, list[str]]:
    """The task's body without our notes, and those notes, oldest first. One that was edited since is no note."""
    recorded = _recorded(_path(task))
    body, found = f"\n{task.page.body}\n", []
    for note in reversed(recorded):
        before, match, after = body.rpartition(f"{note}\n")
        if match and before.rstrip(" \t").endswith("\n"):
            body = f"{before.rstrip()}\n{after}"
            found.append(note)
    return body.strip(), found[::-1]


def as_read(text: str) -> str:
    """Normalise `text` to how it would be read back from a task's body."""
    return frontmatter.parse("---\n---\n" + re.sub(r"\r\n?", "\n", text), "").body


def _recorded(path: Path) -> list[str]:
    record = read_record(path)
    if record is None:
        return []
    from pydantic import TypeAdapter, ValidationError  # Most tasks have no note, and most task commands no pydantic.

    try:
        return TypeAdapter(list[str]).validate_python(record.get("notes"))
    except ValidationError:
        raise OverseerError("this record is damaged", "Delete it and try again", path=path) from None


def _root_of(task: Task) -> Path:
    """The nearest folder above the task that has our state. Backlog.md's folder may be at any depth."""
    path = Path(task.path)
    return next((folder for folder in path.parents if os.path.isdir(state_dir(folder))), path.parent)


def _path(task: Task) -> Path:
    return state_dir(_root_of(task)) / "task-notes" / f"{file_key(task.id)}.json"
