"""A log or a pane on the whole screen: read-only, searchable, and following its end."""

import re
from collections.abc import Callable
from typing import ClassVar

import anyio
from rich.cells import cell_len
from rich.text import Text
from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.geometry import Region, Size
from textual.scroll_view import ScrollView
from textual.strip import Strip
from textual.widgets import Input

from lab.errors import OverseerError, describe
from observe.threads import in_thread
from overseer.board.frame import Frame
from overseer.board.text import WARN, line

_EVERY = 0.5


class Lines(ScrollView, can_focus=True):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("j", "scroll_down"), Binding("k", "scroll_up")]

    def __init__(self) -> None:
        super().__init__()
        self.lines: list[str] = []
        self.sought: re.Pattern[str] | None = None
        self.match: int | None = None

    def render_line(self, y: int) -> Strip:
        left, at = self.scroll_offset.x, self.scroll_offset.y + y
        text = Text(self.lines[at] if at < len(self.lines) else "")
        if self.sought:
            text.highlight_regex(self.sought, f"reverse {'bold underline ' * (at == self.match)}{WARN}")
        strip = Strip(text.render(self.app.console)).apply_style(self.rich_style)
        return strip.crop_extend(left, left + self.size.width, self.rich_style)


class Viewer(Frame):
    AUTO_FOCUS = "Lines"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("slash", "search"),
        Binding("n", "find(1)"),
        Binding("N", "find(-1)"),
        Binding("f", "follow"),
        Binding("g", "jump"),
        Binding("escape", "leave"),
    ]
    all_keys = (
        ("↑ ↓ j k", "Scroll"),
        ("/ n N", "Search; go to the next or previous match"),
        ("f", "Follow the end"),
        ("g", "Go to the agent's pane"),
        ("esc", "Go back"),
    )

    def __init__(self, kind: str, of: str, read: Callable[[], list[str]], jump: Callable[[], None] | None) -> None:
        super().__init__()
        self.crumb, self._read, self._jump = kind, read, jump
        self._view, self._search = Lines(), Input(placeholder="Search", compact=True)
        self._view.border_title = line(f"{kind.capitalize()} of {of}")
        self._matches: list[int] = []
        self._fault = ""

    def body(self) -> ComposeResult:
        self._search.display = False
        yield from (self._view, self._search)

    def keys(self) -> list[tuple[str, str]]:
        keys = [("esc", "back"), ("/", "search"), *([("n N", "next, previous")] if self._view.sought else [])]
        return [*keys, ("f", "follow"), *([("g", "go to")] if self._jump else [])]

    def on_mount(self) -> None:
        self._follow()
        self.watch(self._view, "scroll_y", self._tell, init=False)

    @property
    def _following(self) -> bool:
        return self._view.match is None and self._view.is_vertical_scroll_end

    @work
    async def _follow(self) -> None:
        def read(before: list[str]) -> tuple[list[str], int] | None:
            lines = self._read()
            return None if lines == before else (lines, max(map(cell_len, lines)))

        view = self._view
        while True:
            try:
                new, self._fault = await in_thread(lambda: read(view.lines)), ""
            except (OverseerError, OSError) as error:
                new, self._fault = None, describe(error)
            if new:
                following = self._following
                view.lines, view.virtual_size = new[0], Size(new[1], len(new[0]))
                self._find_all()
                if following:
                    view.scroll_end(animate=False, x_axis=False)
                view.refresh()
            self._tell()
            await anyio.sleep(_EVERY)

    def _find_all(self) -> None:
        sought = self._view.sought
        self._matches = [at for at, text in enumerate(self._view.lines) if sought.search(text)] if sought else []

    def _tell(self) -> None:
        view, notes = self._view, [f"STALE: {self._fault}"] if self._fault else []
        if view.match in self._matches:
            notes.append(f"match {self._matches.index(view.match) + 1} of {len(self._matches)}")
        elif view.sought:
            notes.append(f"{len(self._matches) or 'no'} matching")
        view.border_subtitle = line(", ".join([*notes, "following" if self._following else "not following"]))

    def action_search(self) -> None:
        self._search.display = True
        self._search.focus()

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self._view.sought = re.compile(re.escape(event.value), re.IGNORECASE) if event.value else None
        self._view.match = None
        self._find_all()
        self.action_leave()
        self.action_find(1)

    def action_find(self, step: int) -> None:
        view, matches = self._view, self._matches[::step]
        if matches and view.sought:
            onward = (at for at in matches if view.match is not None and (at - view.match) * step > 0)
            view.match = at = next(onward, matches[0])
            found = view.sought.search(view.lines[at])
            assert found
            place = Region(cell_len(view.lines[at][: found.start()]), at - 2, cell_len(found[0]), 5)
            view.scroll_to_region(place, animate=False)
        view.refresh()
        self._tell()
        self.show_keys()

    def action_follow(self) -> None:
        self._view.match = None
        self._view.scroll_to(0, self._view.max_scroll_y, animate=False)
        self._view.refresh()
        self._tell()

    def action_jump(self) -> None:
        if self._jump:
            self._jump()

    def action_leave(self) -> None:
        if self._search.display:
            self._search.display = False
            self._view.focus()
        else:
            self.dismiss()
