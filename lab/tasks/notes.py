"""The notes that `task update --note` added. In the file a note is a plain paragraph, so we record which they are."""

import os
from pathlib import Path

from lab import state
from lab.formats import frontmatter
from lab.roots import state_dir
from lab.system.files import unix_lines
from lab.tasks.task import Task, file_key

_NOTES = state.Column("task_files", "added_notes", list)


def record_note(task: Task, note: str) -> None:
    """Remember that this paragraph is a note. Call it under the tasks' lock, before the file is written."""
    # A note that is not in the file was deleted, or its command was killed.
    notes = [*split_notes(task)[1], as_read(note)]
    _NOTES.save(_root_of(task), file_key(task.id), notes)


def split_notes(task: Task) -> tuple[str, list[str]]:
    """The task's body without our notes, and those notes, oldest first. One that was edited since is no note."""
    recorded = _NOTES.load(_root_of(task), file_key(task.id)) or []
    body, found = f"\n{task.page.body}\n", []
    for note in reversed(recorded):
        before, match, after = body.rpartition(f"{note}\n")
        if match and before.rstrip(" \t").endswith("\n"):
            body = f"{before.rstrip()}\n{after}"
            found.append(note)
    return body.strip(), found[::-1]


def as_read(text: str) -> str:
    """Normalise `text` to how it would be read back from a task's body."""
    return frontmatter.parse("---\n---\n" + unix_lines(text), "").body


def _root_of(task: Task) -> Path:
    """The nearest folder above the task that has our state. Backlog.md's folder may be at any depth."""
    path = Path(task.path)
    return next((folder for folder in path.parents if os.path.isdir(state_dir(folder))), path.parent)
