"""The base of the list screens: a table, the details of its chosen row, and the keys that act on it."""

import time
from collections.abc import Iterable, Sequence
from functools import partial
from typing import ClassVar

from rich.text import Text
from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.widgets import Static

from lab.errors import OverseerError, describe
from observe.model import LabStatus, ProjectStatus
from observe.threads import in_thread
from overseer.board import actions
from overseer.board.actions import ACTIONS, PROMPTS
from overseer.board.frame import Frame
from overseer.board.panels import Panels
from overseer.board.rows import Part, Row, Target, next_step, or_fault, project_of
from overseer.board.table import Column, Table
from overseer.board.text import ODD, block, line

_FOLLOW_SECONDS = 2


class Page(Frame):
    """A list, and under it the details of the chosen row."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "enter"),
        *(Binding(action.key, f"do('{name}')", priority=name in PROMPTS) for name, action in ACTIONS.items()),
    ]
    all_keys = (
        ("1 2 3", "What needs you; the projects; the plans"),
        ("↑ ↓ j k", "Choose a row; tab moves to the panels, and esc goes back"),
        ("enter", "Take the row's next action"),
        *ACTIONS.values(),
    )
    columns: Sequence[Column]
    heading = ""
    target: Target | None = None
    """What the page itself is about."""

    def __init__(self) -> None:
        super().__init__()
        self.table, self.panels, self._empty = Table(self.columns), Panels(), Static(id="empty", markup=False)
        self._heading = ""
        self._fault, self._reading, self._again, self._follow_at = "", False, False, float("inf")

    def rows(self, status: LabStatus, now: float) -> Iterable[Row]:
        raise NotImplementedError

    def recalled(self) -> Iterable[Row]:
        """The rows to show until the lab has been read."""
        return ()

    def parts(self, status: LabStatus, target: Target) -> list[Part]:
        """Return the panels that describe a row. Runs in a thread."""
        raise NotImplementedError

    def load(self, project: ProjectStatus | None) -> None:
        """Read what the rows need beyond the status of the page's `project`. Runs in a thread."""

    def default(self, target: Target) -> str:
        """The action that Enter takes."""
        return (target.need and next_step(target.need)[0]) or "open"

    def nothing(self, status: LabStatus) -> Text:
        """Return the text to show when there are no rows."""
        return Text()

    def body(self) -> ComposeResult:
        yield from (self.table, self.panels, self._empty)

    @property
    def chosen(self) -> Target | None:
        return self.table.selected.target if self.table.selected else self.target

    def on_mount(self) -> None:
        self._list()

    def update(self, changed: bool = False) -> None:
        self._list()
        if changed or time.monotonic() >= self._follow_at:
            self.on_table_moved()
        super().update()

    def _list(self) -> None:
        status, error = self.board.latest.status, self.board.latest.error
        self.table.show(list(self.rows(status, time.time()) if status else self.recalled()))
        note = f"incomplete: {self._fault}" if self._fault else "" if status else "as last seen"
        heading = line(self.heading).append(note and f" ({line(note).plain})", ODD)
        if heading.plain != self._heading:
            self._heading, self.table.border_title = heading.plain, heading
        filled = bool(self.table.rows)
        if filled != self.has_class("filled"):
            self.set_class(filled, "filled")
            self.table.focus()
        if not filled:
            placeholder = self.nothing(status) if status and not error else block(error, ODD)
            if placeholder != self._empty.content:
                self._empty.update(placeholder)

    def on_table_moved(self) -> None:
        self.show_keys()
        self._again = True
        if not self._reading:
            self._reading = True
            self._read_details()

    @work
    async def _read_details(self) -> None:
        """Fill the panels for the chosen row. Only one read runs at a time, however fast the cursor moves."""
        while self._again and self.board.latest.status:
            self._again, status = False, self.board.latest.status
            try:
                await in_thread(partial(self.load, project_of(status, self.target) if self.target else None))
                self._fault = ""
            except (OverseerError, OSError) as error:
                self._fault = describe(error)
            self._list()
            target = self.chosen
            parts = await in_thread(partial(or_fault, partial(self.parts, status, target))) if target else []
            if target == self.chosen:
                self.panels.show(parts)
                following = self.target or any(part.tail for part in parts)
                self._follow_at = time.monotonic() + (_FOLLOW_SECONDS - 0.5 if following else float("inf"))
                self.show_keys()
        self._reading = False

    def _home(self) -> Target | None:
        """Return the board's own lab or project, to which a task or a goal goes when the list is empty."""
        status = self.board.latest.status
        return Target(status.roots[0].id, status.roots[0].root) if status and status.roots else None

    def _offered(self) -> dict[str, str]:
        status, target = self.board.latest.status, self.chosen or self._home()
        offered = actions.offered(status, target) if status and target else {}
        if not self.chosen:
            return {name: label for name, label in offered.items() if name in PROMPTS}
        if self.target and target and (target.task == self.target.task):  # It is open already.
            offered.pop("open", None)
        return offered

    def keys(self) -> list[tuple[str, str]]:
        offered, target = self._offered(), self.chosen
        first = self.default(target) if target else ""
        keys = [("enter", offered.pop(first))] if first in offered else []
        keys += [("esc", "back")] if not self.tab else [] if target else [("2", "projects")]
        return keys + [(ACTIONS[name].key, words) for name, words in offered.items()]

    async def action_enter(self) -> None:
        if target := self.chosen:
            await self.action_do(self.default(target))

    async def action_do(self, name: str) -> None:
        target = self.chosen or self._home()
        if name == "goal" and self.tab in (1, 3):  # These lists are not about one project, and so nor is the goal.
            target = self._home()
        if target and target.root and name in self._offered():
            await self.board.perform(name, target.root, target)
