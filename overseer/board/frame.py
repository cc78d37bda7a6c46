"""The base of every full screen: a title bar above, and a key bar below."""

import time
from collections.abc import Sequence
from typing import cast

from rich.text import Text
from textual.app import ComposeResult
from textual.screen import Screen
from textual.widget import Widget

from observe.status import wording
from overseer.board.host import Host
from overseer.board.text import FAINT, KEY, ODD, SEVERITIES, line

_SLOW_READ = 5


class Bar(Widget):
    """One line, with a text at each end. The left one is cut if they meet."""

    ends = Text(), Text()

    def show(self, left: Text, right: Text) -> None:
        if (left, right) != self.ends:
            self.ends = left, right
            self.refresh()

    def render(self) -> Text:
        left, right = self.ends[0].copy(), self.ends[1]
        left.truncate(max(self.size.width - right.cell_len - 1, 1), overflow="ellipsis", pad=True)
        return Text.assemble(left, " ", right)


class Frame(Screen[None]):
    tab = 0
    """The key that selects this screen if it is a top-level list, otherwise 0."""
    crumb = ""
    """Its name in the title bar."""
    all_keys: Sequence[tuple[str, str]] = ()
    """Every key of the screen with its meaning, for `?`."""

    def __init__(self) -> None:
        super().__init__()
        # Widgets are held, never queried: a read may come back while its screen is being taken down.
        self._top_bar, self._key_bar = Bar(id="top"), Bar(id="keys")

    @property
    def board(self) -> Host:
        return cast(Host, self.app)

    def compose(self) -> ComposeResult:
        yield self._top_bar
        yield from self.body()
        yield self._key_bar

    def body(self) -> ComposeResult:
        raise NotImplementedError

    def keys(self) -> list[tuple[str, str]]:
        """Return the keys that apply now, with their labels, the most useful first."""
        raise NotImplementedError

    def on_screen_resume(self) -> None:
        self.call_later(self.update, changed=True)

    def on_resize(self) -> None:
        self.call_later(self.update)

    def update(self, changed: bool = False) -> None:
        """Called each second, and at once when the status has `changed`."""
        location, summary = self._location(), self._summary(brief=False)
        if location.cell_len + summary.cell_len >= self.size.width:
            summary = self._summary(brief=True)
        self._top_bar.show(location, summary)
        self.show_keys()

    def show_keys(self) -> None:
        last = _keys([("?", "keys"), ("q", "quit")] if self.check_action("help", ()) else [])
        keys = self.keys()
        while _keys(keys).cell_len + last.cell_len >= self.size.width > 0 and keys:
            keys.pop()
        self._key_bar.show(_keys(keys), last)

    def _location(self) -> Text:
        text, status = Text.assemble((" overseer ", f"bold reverse {KEY}"), " "), self.board.latest.status
        if self.tab:
            waiting = f" ({len(status.needs)})" if status and status.needs else ""
            for number, name in enumerate((f"Needs you{waiting}", "Projects", "Plans"), 1):
                text.append(f" {number} ", KEY).append(name, "bold underline" if number == self.tab else FAINT)
                text.append(" ")
            return text
        crumbs = [screen.crumb for screen in self.app.screen_stack if isinstance(screen, Frame)]
        return text.append(" ").append(Text(" > ", FAINT).join(line(crumb, "not dim") for crumb in crumbs))

    def _summary(self, brief: bool) -> Text:
        latest, now = self.board.latest, time.time()
        status = latest.status
        if not status:
            return Text("cannot read " if latest.error else "reading… ", ODD)
        if latest.error or now - (latest.reading_since or now) > _SLOW_READ:
            return Text(f"STALE: read {wording.age(status.at, now)} ago ", f"bold {ODD}")
        if self.board.doing:
            return line(self.board.doing[-1], KEY).append("… ")
        text = Text()
        for words in wording.line(status).removeprefix("overseer: ").split(", "):
            number, _, noun = words.partition(" ")
            mark, style = SEVERITIES.get("missing_data" if noun == "unknown" else noun.rstrip("s"), ("", ""))
            text.append(f" {mark}{number} " if brief and mark else f" {words} ", style)
        return text


def _keys(keys: list[tuple[str, str]]) -> Text:
    return Text.assemble(*(part for key, words in keys for part in (" ", (key, f"bold {KEY}"), f" {words} ")))
