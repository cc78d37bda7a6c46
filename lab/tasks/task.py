"""The Task type, which is the same for every store."""

import re
import unicodedata
from collections.abc import Callable, Mapping
from functools import cached_property
from hashlib import sha256
from typing import Any, Literal, NamedTuple

from lab.errors import OverseerError
from lab.formats.frontmatter import LIMIT, Page, word
from lab.system.files import read_text
from lab.text import one_line

PRIVATE = "private"
"""The name of the store of private tasks."""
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
    """The URL of the forge issue that the task was imported from, if any."""
    unapproved: bool = False
    """Whether the task was imported and the Captain has not approved its current text."""
    no_file: bool = False
    """Its file is gone, and it is read from the store's copy."""
    kept_text: str | None = None
    """The text of that copy, if it was read from there."""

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

    @property
    def plan(self) -> str:
        """The plan that made it, if one did. Its file says so from the first, before any record of ours does."""
        if page := unread(self):
            return page.plan
        mark = re.fullmatch(r"(\w{5})/[\w.-]+", self.page.text("plan"))
        return mark[1] if mark else ""

    def whole_text(self) -> str:
        """Return the file's current text. For an imported task, return the text whose approval was checked."""
        if self.issue or self.kept_text is not None:
            return f"---\n{self.page.header}---\n\n{self.page.body}\n"
        return read_text(self.path, LIMIT)


class UnreadPage:
    """Stands in for the page of an indexed task, which is read only if more than these facts is asked of it."""

    def __init__(
        self, path: str, read: Callable[[str], Task], text_digest: str, issue: str, digest: str, plan: str
    ) -> None:
        self.path, self._read = path, read
        self.text_digest, self.issue, self.digest, self.plan = text_digest, issue, digest, plan

    @cached_property
    def _page(self) -> Page:
        return self._read(self.path).page

    def __getattr__(self, name: str) -> Any:
        return getattr(self._page, name)


def unread(task: Task) -> UnreadPage | None:
    page: object = task.page
    return page if isinstance(page, UnreadPage) else None


def text_digest(task: Task) -> str:
    page = unread(task)
    return page.text_digest if page else sha256(task.page.body.encode()).hexdigest()


def choose(field: str, given: str, spellings: Mapping[str, str]) -> str:
    """Return a store's spelling of the status or priority `given`, or raise if the store has none."""
    if given not in spellings:
        raise OverseerError(f"'{one_line(given, 80)}' is not a {field}", f"Choose from: {', '.join(spellings)}")
    return spellings[given]


def slug(title: str) -> str:
    """Turn the start of `title` into a portable file name."""
    letters = unicodedata.normalize("NFKD", title[:1000]).encode("ascii", "ignore").decode()
    return "-".join(re.findall(r"[A-Za-z0-9]+", letters)[:6])[:48].rstrip("-") or "task"


def file_key(task_id: str) -> str:
    """Return a safe file name for records about a task, whatever characters its id holds."""
    return sha256(task_id.lower().encode(errors="replace")).hexdigest()[:24]


def status_of(page: Page) -> str:
    status = page.word("status")
    if not status:
        raise page.error("status", "the task has no status", "Add a line such as 'status: pending'")
    return status


def dependencies_of(page: Page) -> tuple[str, ...]:
    """Read a task's dependencies. No id holds a comma, so `a, b` without brackets also counts as two."""
    written = page.texts("dependencies")
    return written and tuple(dict.fromkeys(name for part in ",".join(written).split(",") if (name := part.strip())))
