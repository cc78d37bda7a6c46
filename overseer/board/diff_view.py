"""A coloured diff with a cursor. Only the visible lines are rendered, so its size does not matter."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from typing import ClassVar

from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.geometry import Region, Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip

from lab.repository.diffs import Line
from lab.text import count, revealed
from overseer.board.comments import Anchor, Comments
from overseer.board.diffs import Diff, File
from overseer.board.text import BAD, FAINT, GOOD, KEY, ODD, WARN, line

MAX_COLUMNS = 2000
_GUTTER = 9
_LISTED_FILES = 5
_STYLES = {"added": ("+", GOOD), "removed": ("-", BAD), "context": (" ", ""), "hunk": ("", KEY), "note": ("", FAINT)}


class DiffView(ScrollView, can_focus=True):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("down,j", "move(1)", priority=True),
        Binding("up,k", "move(-1)", priority=True),
        Binding("pagedown,space", "page(1)", priority=True),
        Binding("pageup", "page(-1)", priority=True),
        Binding("end", "move(1000000)", priority=True),
        Binding("home", "move(-1000000)", priority=True),
        Binding("right_square_bracket", "file(1)", priority=True),
        Binding("left_square_bracket", "file(-1)", priority=True),
        Binding("right,l", "pan(20)"),
        Binding("left,h", "pan(-20)"),
    ]

    class Moved(Message):
        """The cursor is on another line."""

    def __init__(self) -> None:
        super().__init__()
        self.cursor = self._first = self._last = 0
        self._head, self._unit = "", "file"
        self._comments: Comments = {}
        self._rows: Sequence[Line | Text] = ()
        self._files: dict[str, File] = {}
        self._file_rows: list[int] = []

    def show(self, diff: Diff | None, head: str, comments: Comments, footer: str = "") -> None:
        """Show a list of the files, then their lines, then `footer` if there is one."""
        listing = _listing(diff.files) if diff and diff.unit == "file" else []
        diff = diff or Diff()
        self._rows = [*listing, *diff.lines, *([line(footer, f"bold {ODD}")] if footer else [])]
        self._files = {file.path: file for file in diff.files}
        self._file_rows = [len(listing) + at for at, each in enumerate(diff.lines) if each.kind == "file"]
        self._first, self._last = len(listing), len(listing) + len(diff.lines) - 1
        self._head, self._comments, self._unit = head, comments, diff.unit
        longest = max((len(each.text.expandtabs(4)) for each in diff.lines), default=0)
        # Twice the length leaves room for wide characters.
        self.virtual_size = Size(_GUTTER + 2 * min(longest, MAX_COLUMNS), len(self._rows))
        self.scroll_to(0, 0, animate=False, immediate=True)
        self.cursor = self._first
        self._describe_cursor()

    @property
    def anchor_at_cursor(self) -> Anchor | None:
        row = self._rows[self.cursor] if self.cursor <= self._last and self._rows else None
        return Anchor.at(self._head, row) if isinstance(row, Line) else None

    def action_move(self, by: int) -> None:
        self._point_at(self.cursor + by)
        if by < 0 and self.cursor == self._first:
            self.scroll_to(y=0, animate=False, immediate=True)

    def action_page(self, by: int) -> None:
        lines = by * (self.size.height - 1)
        self.scroll_relative(y=lines, animate=False, immediate=True)
        self.action_move(lines)

    def action_file(self, by: int) -> None:
        rows = self._file_rows
        index = bisect_right(rows, self.cursor) if by > 0 else bisect_left(rows, self.cursor) - 1
        if 0 <= index < len(rows):
            self.scroll_to(y=rows[index], animate=False, immediate=True)
            self._point_at(rows[index])

    def action_pan(self, by: int) -> None:
        self.scroll_relative(x=by, animate=False)

    def on_click(self, event: events.Click) -> None:
        if offset := event.get_content_offset(self):
            self._point_at(self.scroll_offset.y + offset.y)

    def _point_at(self, row: int) -> None:
        """Put the cursor on a line of the diff. The list of files and the footer only scroll into view."""
        self.cursor = max(self._first, min(row, self._last))
        self.scroll_to_region(Region(0, self.cursor, 1, 2), animate=False, x_axis=False, immediate=True)
        self._describe_cursor()

    def _describe_cursor(self) -> None:
        anchor, number = self.anchor_at_cursor, bisect_right(self._file_rows, self.cursor)
        place = anchor and f"{anchor.place}, {self._unit} {number} of {len(self._file_rows)}"
        self.border_subtitle = line(place) if place else ""
        self.refresh()
        self.post_message(self.Moved())

    def render_line(self, y: int) -> Strip:
        at, width = self.scroll_offset.y + y, self.scrollable_content_region.width
        if at >= len(self._rows):
            return Strip.blank(width, self.rich_style)
        row, left = self._rows[at], self.scroll_offset.x
        gutter = Text("▸" if at == self.cursor else " ")
        if isinstance(row, Text):
            text = row
        elif row.kind == "file":
            text = Text.assemble(line(revealed(row.path), "bold underline"), "  ", _counts(self._files.get(row.path)))
        else:
            sign, style = _STYLES[row.kind]
            gutter.append(f"{row.number or '':>5} ", "reverse" if at == self.cursor else FAINT).append(sign, style)
            text = Text(_visible(row.text), style)
        if isinstance(row, Line) and row.kind not in ("hunk", "note") and Anchor.at(self._head, row) in self._comments:
            gutter = Text.assemble(("●", f"bold {WARN}"), gutter[1:])

        room, body = width - gutter.cell_len, self._strip(text)
        if body.cell_length > left + room:  # Say that the line goes on, or a change could hide off the screen.
            body = Strip.join([body.crop(left, left + room - 1), self._strip(Text("→", f"bold {WARN}"))])
        else:
            body = body.crop_extend(left, left + room, None)
        return Strip.join([self._strip(gutter), body]).apply_style(self.rich_style)

    def _strip(self, text: Text) -> Strip:
        return Strip(Text.assemble(text).render(self.app.console))  # `render` ignores a text's own base style.


def _visible(code: str) -> str:
    """Spell out control and invisible characters, and say how much of a very long line is left out."""
    more = f" … and {len(code) - MAX_COLUMNS:,} more characters" if len(code) > MAX_COLUMNS else ""
    return revealed(code[:MAX_COLUMNS]).expandtabs(4) + more


def _counts(file: File | None) -> Text:
    if not file or file.added is None:
        return Text("not shown" if file else "", FAINT)
    return Text.assemble((f"+{file.added}", GOOD), " ", (f"-{file.removed}", BAD))


def _listing(files: Sequence[File]) -> list[Text]:
    if len(files) < 2:
        return [] if files else [Text("No file changed.", FAINT)]
    rows = [Text.assemble(line(revealed(file.path)), "  ", _counts(file)) for file in files[:_LISTED_FILES]]
    if len(files) > _LISTED_FILES:
        rows.append(Text(f"and {count(len(files) - _LISTED_FILES, 'more file')}: ] goes to the next", FAINT))
    return [*rows, Text()]


def totals(diff: Diff) -> str:
    if diff.unit != "file":
        return count(sum(each.kind == "file" for each in diff.lines), diff.unit)
    added, removed = sum(file.added or 0 for file in diff.files), sum(file.removed or 0 for file in diff.files)
    return f"{count(len(diff.files), 'file')}, +{added:,} -{removed:,}"
