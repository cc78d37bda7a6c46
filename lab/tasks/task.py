"""A task, in the same words whichever tool keeps it."""

import re
import unicodedata
from collections.abc import Mapping
from hashlib import sha256
from typing import Literal, NamedTuple

from lab.errors import OverseerError
from lab.files import read_text
from lab.frontmatter import LIMIT, Page, word
from lab.text import one_line

STATUSES = ("draft", "pending", "in-progress", "blocked", "done", "cancelled", "skipped")
PRIORITIES = ("critical", "high", "medium", "low")
FINISHED = frozenset(("done", "cancelled", "canceled", "skipped", "obsolete", "won't-do", "wont-do"))
RISK_LABEL = "risk:"
"""Backlog.md drops the keys that it does not know, so there a risk is kept as a label."""
Place = Literal["current", "parked", "archived"]


class Task(NamedTuple):
    id: str
    title: str
    status: str
    """One of STATUSES, or a tracker's own word in lower case."""
    priority: str
    parent: str
    dependencies: tuple[str, ...]
    place: Place
    store: str
    page: Page
    issue: str = ""
    """The address of the forge's issue that it was made from."""
    unapproved: bool = False
    """It came from outside, and the Captain has not approved its text as it now is."""

    @property
    def path(self) -> str:
        return self.page.path

    @property
    def finished(self) -> bool:
        return self.status in FINISHED

    @property
    def files(self) -> tuple[str, ...]:
        """The paths that it expects to touch. `modified_files` is Backlog.md's key for them."""
        return tuple(dict.fromkeys(self.page.texts("files") + self.page.texts("modified_files")))

    @property
    def risk(self) -> str:
        labels = map(word, self.page.texts("labels") if self.store == "backlog" else ())
        labelled = (label.removeprefix(RISK_LABEL) for label in labels if label.startswith(RISK_LABEL))
        return self.page.word("risk") or next(labelled, "")

    def whole_text(self) -> str:
        """The file as it is now, with its front matter. One from outside is as it was read, and judged."""
        return f"---\n{self.page.header}---\n\n{self.page.body}\n" if self.issue else read_text(self.path, LIMIT)


def choose(field: str, given: str, spellings: Mapping[str, str]) -> str:
    """How a store writes the status or priority that was `given`."""
    if given not in spellings:
        raise OverseerError(f"'{one_line(given, 80)}' is not a {field}", f"Choose from: {', '.join(spellings)}")
    return spellings[given]


def slug(title: str) -> str:
    """The start of `title`, fit for a file's name on any system."""
    letters = unicodedata.normalize("NFKD", title).encode("ascii", "ignore").decode()
    return "-".join(re.findall(r"[A-Za-z0-9]+", letters)[:6])[:48].rstrip("-") or "task"


def file_key(task_id: str) -> str:
    """A file name for what we record about a task, whatever characters its id holds."""
    return sha256(task_id.lower().encode(errors="replace")).hexdigest()[:24]


def status_of(page: Page) -> str:
    if not (status := page.word("status")):
        raise page.error("status", "the task has no status", "Add a line such as 'status: pending'")
    return status


def dependencies_of(page: Page) -> tuple[str, ...]:
    """No id holds a comma, so `a, b` without its brackets is still two."""
    written = page.texts("dependencies")
    return written and tuple(dict.fromkeys(name for part in ",".join(written).split(",") if (name := part.strip())))
