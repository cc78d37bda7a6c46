"""Tasks whose text came from a forge's issue or from a scout, and the Captain's approvals of that text."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from lab import state
from lab.roots import make_state_dir
from lab.system.files import locked
from lab.tasks.task import Task, unread

MARK = "Intake: "
"""The prefix of the line that names a task's issue. It is in the body, because Backlog.md drops unknown keys."""
PROPOSED = "scout:"
"""A task that a scout proposed has no issue. In place of a URL, it is recorded under a name with this prefix."""
_MARKED = re.compile(rf"^{MARK}(https?://\S+)$", re.MULTILINE)
_BOOKKEEPING = re.compile(r"^(?:status|updated_date):[^#\n]*\n", re.MULTILINE | re.IGNORECASE)


class Imports(NamedTuple):
    issues: dict[str, str]
    """The task's file name for each imported issue's URL. An entry stays when its file is deleted."""
    approved: dict[str, str]
    """The digest of the text that the Captain approved, by task id."""


_IMPORTS = state.fact("imports", dict)


def load_imports(root: Path) -> Imports:
    return Imports(**_IMPORTS.load(root) or {"issues": {}, "approved": {}})


def save_imports(root: Path, imports: Imports) -> None:
    _IMPORTS.save(root, "", imports._asdict())


@contextmanager
def hold_imports(root: Path) -> Iterator[Imports]:
    with locked(make_state_dir(root) / "intake.lock"):
        yield load_imports(root)


def marked_issue(text: str) -> str:
    """Return the issue URL in a task's text, or "". Only the first mark counts: the rest is the issue's own text."""
    mark = _MARKED.search(text) if MARK in text else None
    return mark[1] if mark else ""


def source_of(issue: str) -> str:
    """Complete "its text came from ..."."""
    return "a scout" if issue.startswith(PROPOSED) else "outside"


def digest(task: Task) -> str:
    """Hash all of a task that a coworker is shown, except the lines that change as work goes on."""
    return sha256(f"{_BOOKKEEPING.sub('', task.page.header)}---\n{task.page.body}".encode()).hexdigest()[:32]


def imported_tasks(root: Path, tasks: Mapping[str, Task]) -> dict[str, Task]:
    """Return the imported tasks among `tasks`, with `issue` and `unapproved` set.

    A task whose mark was removed is still recognised, by its file name.
    """
    imports = load_imports(root)
    by_file = {name: issue for issue, name in imports.issues.items()}
    imported = {}
    for name, task in tasks.items():
        page = unread(task)
        issue = page.issue if page else marked_issue(task.page.body)
        issue = issue or (by_file.get(os.path.basename(task.path), "") if by_file else "")
        if issue:
            unapproved = imports.approved.get(task.id) != ((page and page.digest) or digest(task))
            imported[name] = task._replace(issue=issue, unapproved=unapproved)
    return imported
