"""A list in columns that always fit the width, whose cursor stays with its row while the rows change."""

from collections.abc import Sequence
from typing import ClassVar, NamedTuple

from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.geometry import Region, Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip

from overseer.board.rows import Row
from overseer.board.text import FAINT

_GAP = 2
_NARROWEST = 6


class Column(NamedTuple):
    title: str
    max_width: int = 1000
    shrinks: bool = False
    """Whether the column is among the first to be narrowed when the terminal is too small."""
    optional: bool = False
    """Whether the column is dropped before any other is narrowed. Such columns come last."""


class Table(ScrollView, can_focus=True):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("down,j", "move(1)"),
        Binding("up,k", "move(-1)"),
        Binding("pagedown", "page(1)"),
        Binding("pageup", "page(-1)"),
        Binding("end", "move(1000000)"),
        Binding("home", "move(-1000000)"),
    ]

    class Moved(Message):
        """The Captain has chosen another row."""

    def __init__(self, columns: Sequence[Column]) -> None:
        super().__init__()
        self.columns, self.cursor = columns, 0
        self.rows: Sequence[Row] = ()
        self._wanted = [len(column.title) for column in columns]

    @property
    def selected(self) -> Row | None:
        return self.rows[self.cursor] if self.rows else None

    def show(self, rows: Sequence[Row]) -> None:
        if rows == self.rows:
            return
        key, before, widths = self.selected and self.selected.key, self.rows, self._wanted
        cursor = next((at for at, row in enumerate(rows) if row.key == key), min(self.cursor, max(len(rows) - 1, 0)))
        self.rows = rows
        self._wanted = [
            min(column.max_width, max([len(column.title), *(row.cells[at].cell_len for row in rows)]))
            for at, column in enumerate(self.columns)
        ]
        if len(rows) != len(before):
            self.virtual_size = Size(0, len(rows) + 1)
            self.styles.height = len(rows) + 3
        if (len(rows), widths, cursor) == (len(before), self._wanted, self.cursor):
            for at, (old, new) in enumerate(zip(before, rows, strict=True), 1):
                if old != new:  # Most often only an age has moved on.
                    self.refresh_line(at)
        else:
            self.point_at(cursor)

    def point_at(self, cursor: int) -> None:
        self.cursor = max(0, min(cursor, len(self.rows) - 1))
        self.border_subtitle = f"{self.cursor + 1} of {len(self.rows)}" if self.rows else ""
        self.scroll_to_region(Region(0, self.cursor, 1, 2), animate=False)  # Two lines, as the headings cover one.
        self.refresh()

    def action_move(self, by: int) -> None:
        self.point_at(self.cursor + by)
        self.post_message(self.Moved())

    def action_page(self, by: int) -> None:
        self.action_move(by * (self.size.height - 1))

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if offset and offset.y:
            self.action_move(self.scroll_offset.y + offset.y - 1 - self.cursor)

    def render_line(self, y: int) -> Strip:
        at, width = self.scroll_offset.y + y - 1, self.scrollable_content_region.width
        if y and at >= len(self.rows):
            return Strip.blank(width, self.rich_style)
        cells = self.rows[at].cells if y else [Text(column.title.upper(), FAINT) for column in self.columns]
        chosen = y and at == self.cursor
        text = Text("▸ " if chosen else "  ")
        for cell, room in zip(cells, self._fitted(width - 1), strict=False):
            cell = Text(cell.plain) if chosen else cell.copy()
            cell.truncate(room, overflow="ellipsis", pad=True)
            text.append_text(cell).append(" " * _GAP)
        text.truncate(width, overflow="crop", pad=True)
        if chosen:
            text.stylize("bold bright_white on blue")
        return Strip(text.render(self.app.console)).apply_style(self.rich_style)

    def _fitted(self, width: int) -> list[int]:
        widths = list(self._wanted)
        while (
            self.columns[len(widths) - 1].optional
            and sum(widths[:-1]) + _GAP * len(widths) + min(widths[-1], 20) > width
        ):
            widths.pop()
        over = sum(widths) + _GAP * len(widths) - width
        for only_shrinking in (True, False):
            candidates = [at for at in range(len(widths)) if self.columns[at].shrinks or not only_shrinking]
            while over > 0 and candidates:
                widest = max(candidates, key=widths.__getitem__)
                if widths[widest] <= _NARROWEST:
                    break
                step = min(max(over // 8, 1), widths[widest] - _NARROWEST)
                widths[widest] -= step
                over -= step
        return widths
