"""A task, in the same words whichever tool keeps it."""

from typing import Literal, NamedTuple

from lab.frontmatter import Page

STATUSES = ("draft", "pending", "in-progress", "blocked", "done", "cancelled", "skipped")
FINISHED = frozenset(("done", "cancelled", "canceled", "skipped", "obsolete", "won't-do", "wont-do"))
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

    @property
    def path(self) -> str:
        return self.page.path

    @property
    def finished(self) -> bool:
        return self.status in FINISHED


def status_of(page: Page) -> str:
    if not (status := page.word("status")):
        raise page.error("status", "the task has no status", "Add a line such as 'status: pending'")
    return status


def dependencies_of(page: Page) -> tuple[str, ...]:
    """No id holds a comma, so `a, b` without its brackets is still two."""
    written = page.texts("dependencies")
    return written and tuple(dict.fromkeys(name for part in ",".join(written).split(",") if (name := part.strip())))
