"""Up to three framed texts, side by side."""

from collections.abc import Sequence
from typing import ClassVar

from rich.console import Group
from rich.table import Column, Table
from rich.text import Text
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, VerticalScroll
from textual.widgets import Static

from overseer.board.rows import Part
from overseer.board.text import FAINT, line


def _with_facts(part: Part) -> Group:
    grid = Table.grid(Column(no_wrap=True), Column(overflow="fold"), padding=(0, 2))
    for name, value in part.facts:
        if value:
            grid.add_row(Text(name, FAINT) if isinstance(name, str) else name, value)
    return Group(part.text, "", grid) if part.text else Group(grid)


class Panel(VerticalScroll):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("j", "scroll_down"), Binding("k", "scroll_up")]

    def __init__(self) -> None:
        self._static = Static(markup=False)
        self.part: Part | None = None
        super().__init__(self._static)

    def show(self, part: Part | None) -> None:
        before, self.part, self.display = self.part, part, part is not None
        if not part or part == before:
            return
        self.border_title = line(part.title)
        self.set_class(part.tail, "tail")
        self._static.update(_with_facts(part) if part.facts else part.text)
        if part.tail and not self.has_focus:
            self.scroll_end(animate=False)
        elif not before or before.title != part.title:
            self.scroll_home(animate=False)


class Panels(Horizontal):
    def __init__(self) -> None:
        self._panels = Panel(), Panel().add_class("second"), Panel()
        super().__init__(*self._panels)

    def show(self, parts: Sequence[Part]) -> None:
        for at, panel in enumerate(self._panels):
            panel.show(parts[at] if at < len(parts) else None)
