"""The application: its screens, the feed behind them, and running a command for one."""

from collections.abc import Sequence
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from textual import work
from textual.app import App
from textual.binding import Binding, BindingType

from observe.status.recall import recall
from observe.threads import in_thread
from overseer.board import commands
from overseer.board.commands import Outcome
from overseer.board.frame import Frame
from overseer.board.needs import NeedsPage
from overseer.board.page import Page
from overseer.board.rows import Latest
from overseer.board.text import block

if TYPE_CHECKING:
    from overseer.board.feed import Feed


def _projects() -> Frame:
    from overseer.board.projects import ProjectsPage

    return ProjectsPage()


class Board(App[None]):
    TITLE = "overseer board"
    CSS_PATH = "board.tcss"
    ENABLE_COMMAND_PALETTE = False
    MODES: ClassVar = {"needs": NeedsPage, "projects": _projects}
    DEFAULT_MODE = "needs"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("1", "list('needs')"),
        Binding("2", "list('projects')"),
        Binding("escape", "back"),
        Binding("question_mark", "help"),
        Binding("q,ctrl+c", "quit"),
    ]

    def __init__(self, root: Path) -> None:
        super().__init__(ansi_color=True)  # The terminal's own colours, on its own background.
        self.theme, self.animation_level = "ansi-dark", "none"
        self.latest, self._root = Latest(recall(root)), root
        self._feed: Feed | None = None
        self.drafts: dict[tuple[Path, str], str] = {}
        self.doing: list[str] = []

    def on_mount(self) -> None:
        self.set_interval(1, self._update)

    def on_ready(self) -> None:
        self.call_after_refresh(self._follow)

    @work
    async def _follow(self) -> None:
        """What reads a lab takes as long to load as Textual does, so it waits for the first paint."""
        from overseer.board.feed import Feed

        import_module("overseer.board.details")  # Here, as two threads that import at once can deadlock.
        self._feed = Feed(self._root, self.latest, partial(self._update, changed=True))
        await self._feed.run()

    def read_again(self, root: Path) -> None:
        if self._feed:
            self._feed.read_again(root)

    def _update(self, changed: bool = False) -> None:
        frames = [screen for screen in self.screen_stack if isinstance(screen, Frame)]
        if frames and frames[-1].is_mounted and self.is_running:
            frames[-1].update(changed)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        """While an answer is being written, no stray key throws it away."""
        return action not in ("list", "quit", "help") or self.screen.check_action("help", ())

    async def action_list(self, mode: str) -> None:
        while len(self.screen_stack) > 1:
            await self.pop_screen()
        await self.switch_mode(mode)

    def action_help(self) -> None:
        from overseer.board.dialogs import Notice, keys_text

        self.push_screen(Notice("Keys", keys_text()))

    def confirm(self, verb: str, what: str, root: Path, *args: str, really: Sequence[str] = ()) -> None:
        """Show the dry run of `overseer ARGS`, and on a yes run it with `really` added."""
        from overseer.board.dialogs import Confirm

        def decided(yes: bool | None) -> None:
            if yes:
                self.command(f"Running {args[0]}", root, *args, *really)

        self.push_screen(Confirm(verb, what, partial(commands.run, root, *args, "--dry-run")), decided)

    @work
    async def command(self, doing: str, root: Path, *args: str) -> None:
        self.doing.append(doing)
        self._update()
        outcome = await in_thread(partial(commands.run, root, *args))
        self.doing.remove(doing)
        self.read_again(root)
        self.tell(outcome)

    def tell(self, outcome: Outcome) -> None:
        """A success passes by. A refusal stays until it has been read, but never takes the keys from an answer."""
        from overseer.board.dialogs import Notice

        text = block(outcome.text)
        if not outcome.ok and isinstance(self.screen, Page):
            self.push_screen(Notice("Not done", text))
        elif not outcome.ok:
            self.notify(text.plain, title="Not done", severity="error", timeout=30, markup=False)
        elif text:
            self.notify(text.plain, markup=False)

    def _fatal_error(self) -> None:
        """Textual's own report prints local variables, and one of them may be a secret."""
        from rich.traceback import Traceback

        self.panic(Traceback(show_locals=False))
