"""Tasks whose text came from a forge's issue, and the Captain's approvals of that text."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from lab.files import locked, read_record, write_record
from lab.roots import make_state_dir, state_dir
from lab.tasks.task import Task

MARK = "Intake: "
"""Begins the line that names a task's issue. It is in the text, because Backlog.md drops unknown keys."""
_MARKED = re.compile(rf"^{MARK}(https?://\S+)$", re.MULTILINE)
_BOOKKEEPING = re.compile(r"^(?:status|updated_date):[^#\n]*\n", re.MULTILINE | re.IGNORECASE)


class Imports(NamedTuple):
    issues: dict[str, str]
    """For each issue that has been taken in, the name of its task's file. It outlives the file."""
    approved: dict[str, str]
    """For a task's id, the digest that the Captain approved."""


def imports_dir(root: Path) -> Path:
    return state_dir(root) / "intake"


def load_imports(root: Path) -> Imports:
    return Imports(**read_record(imports_dir(root) / "imports.json") or {"issues": {}, "approved": {}})


def save_imports(root: Path, imports: Imports) -> None:
    imports_dir(root).mkdir(exist_ok=True)
    write_record(imports_dir(root) / "imports.json", imports._asdict(), durable=True)


@contextmanager
def hold_imports(root: Path) -> Iterator[Imports]:
    with locked(make_state_dir(root) / "intake.lock"):
        yield load_imports(root)


def marked_issue(text: str) -> str:
    """The first such line is ours: the issue's own text follows it, quoted."""
    return mark[1] if MARK in text and (mark := _MARKED.search(text)) else ""


def digest(task: Task) -> str:
    """Of all that a coworker is shown, but for the lines that change as work goes on."""
    return sha256(f"{_BOOKKEEPING.sub('', task.page.header)}---\n{task.page.body}".encode()).hexdigest()[:32]


def judged(root: Path, tasks: Mapping[str, Task]) -> dict[str, Task]:
    """Those of `tasks` that came from outside, with their issue. Taking the mark out of one does not hide it."""
    imports = load_imports(root)
    by_file = {name: issue for issue, name in imports.issues.items()}
    return {
        name: task._replace(issue=issue, unapproved=imports.approved.get(task.id) != digest(task))
        for name, task in tasks.items()
        if (issue := marked_issue(task.page.body) or (by_file and by_file.get(os.path.basename(task.path))))
    }
