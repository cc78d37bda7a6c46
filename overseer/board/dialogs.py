"""Dialogs: a notice, a confirmation, and a prompt for text."""

import asyncio
from collections.abc import Callable, Sequence
from typing import ClassVar, NamedTuple

from rich.text import Text
from textual import events, work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Button, Static, TextArea

from observe.threads import in_thread
from overseer.board.commands import Outcome
from overseer.board.text import FAINT, KEY, WARN, block, line

_MARKS = "! blocker   ✗ failed or missing   ? unknown   ✓ met   - not required"


def keys_text(keys: Sequence[tuple[str, str]]) -> Text:
    keys = [("q", "Quit. The work goes on. ↑ and ↓ scroll this list"), *keys]
    lines = [Text.assemble((f"{key:<9}", f"bold {KEY}"), words) for key, words in keys]
    return Text("\n").join([*lines, Text(), Text(_MARKS, FAINT)])


class Notice(ModalScreen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,enter,q,question_mark", "dismiss")]

    def __init__(self, heading: str, text: Text) -> None:
        super().__init__()
        self._heading, self._text = heading, text

    def compose(self) -> ComposeResult:
        with VerticalScroll(classes="dialog") as box:
            box.border_title, box.border_subtitle = line(self._heading), "esc closes"
            yield Static(self._text, markup=False)


class Entry(TextArea):
    """A text area in which Enter is left to the screen, and Ctrl-J starts a new line."""

    async def _on_key(self, event: events.Key) -> None:
        # Priority bindings would overtake the characters typed before them, and send half a text.
        if event.key == "enter":
            event.prevent_default()
        elif event.key == "ctrl+j":
            self.insert("\n")


class Typed(NamedTuple):
    text: str
    sent: bool
    """False if the prompt was left with Escape."""


class Prompt(ModalScreen[Typed]):
    """Asks for a text. `verb` says what Enter does with it."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "close(True)", priority=True),
        Binding("escape", "close(False)", priority=True),
    ]

    def __init__(self, heading: str, hint: str, draft: str, verb: str) -> None:
        super().__init__()
        self._heading, self._hint, self._verb, self._entry = heading, hint, verb, Entry(draft, compact=True)

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog") as box:
            box.border_title = line(self._heading)
            box.border_subtitle = f"enter {self._verb}, ctrl+j new line, esc back"
            yield Static(line(self._hint, FAINT), id="hint", markup=False)
            yield self._entry

    def on_mount(self) -> None:
        self.set_focus(self._entry)
        self._entry.move_cursor(self._entry.document.end)

    async def action_close(self, sent: bool) -> None:
        """Close once the entry has taken every earlier key. Later keys wait, and go to the screen below."""
        caught_up = asyncio.Event()
        if self._entry.call_later(caught_up.set):
            await caught_up.wait()
        self.dismiss(Typed(self._entry.text, sent))


class Confirm(ModalScreen[bool]):
    """Asks before a command runs, showing its dry run. Enter alone cancels."""

    AUTO_FOCUS = "#cancel"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape,n,q", "dismiss(False)"),
        Binding("y", "dismiss(True)"),
        Binding("left,right", "app.focus_next"),
    ]

    def __init__(self, verb: str, what: str, plan: Callable[[], Outcome]) -> None:
        super().__init__()
        self._verb, self._what, self._plan = verb, what, plan
        self._planned = Static(Text("Looking…", FAINT), markup=False)

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog") as box:
            box.border_title = self._verb
            yield Static(line(f"{self._verb} {self._what}?", "bold"), id="asked", markup=False)
            with VerticalScroll(can_focus=False):
                yield self._planned
            with Horizontal(id="buttons"):
                yield Button("Cancel", id="cancel", compact=True)
                yield Button(f"{self._verb} (y)", id="go", compact=True)

    @work
    async def on_mount(self) -> None:
        plan = await in_thread(self._plan)
        self._planned.update(block(plan.text, "" if plan.ok else WARN))

    def on_button_pressed(self, event: Button.Pressed) -> None:
        self.dismiss(event.button.id == "go")
