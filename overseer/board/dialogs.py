"""The windows that lie over a page."""

from collections.abc import Callable
from typing import ClassVar

from rich.text import Text
from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Button, Static

from observe.threads import in_thread
from overseer.board.actions import ACTIONS
from overseer.board.commands import Outcome
from overseer.board.text import FAINT, KEY, WARN, block, line

_KEYS = (
    ("1 2", "What needs you; the projects"),
    ("↑ ↓ j k", "Choose a row. Also PgUp, PgDn, Home and End"),
    ("enter", "Take the row's next action"),
    ("tab", "Move to the panels, to scroll them"),
    ("esc", "Go back"),
    *((action.key, action.help) for action in ACTIONS.values()),
    ("/ n N", "In a log or pane: search; next and previous match"),
    ("f", "In a log or pane: follow its end"),
    ("q", "Quit. Agents and the eyes go on"),
)
_MARKS = "! blocker   ✗ failed or missing   ? unknown   ✓ met   - not required"


def keys_text() -> Text:
    lines = [Text.assemble((f"{key:<9}", f"bold {KEY}"), words) for key, words in _KEYS]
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


class Confirm(ModalScreen[bool]):
    """It shows the command's own dry run, and Enter alone cancels."""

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

    def on_mount(self) -> None:
        self._show_plan()

    @work
    async def _show_plan(self) -> None:
        plan = await in_thread(self._plan)
        self._planned.update(block(plan.text, "" if plan.ok else WARN))

    def on_button_pressed(self, event: Button.Pressed) -> None:
        self.dismiss(event.button.id == "go")
