"""The application: it owns the screens and the status feed, and carries out their actions."""

import os
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from rich.text import Text
from textual import work
from textual.app import App
from textual.binding import Binding, BindingType
from textual.worker import WorkerFailed

from lab import logs
from lab.remote_roots import host_of
from lab.text import count
from observe.status.latest import Latest
from observe.status.recall import recall
from observe.threads import in_thread
from overseer.board import actions, commands, rows
from overseer.board.commands import Outcome
from overseer.board.frame import Frame
from overseer.board.needs import NeedsPage
from overseer.board.page import Page
from overseer.board.rows import Target
from overseer.board.text import block

if TYPE_CHECKING:
    from observe.status.feed import Feed
    from overseer.board.comments import Comments


def _submit(root: Path, action: str, target: Target, text: str) -> Outcome:
    """Run the command that takes the text of one of `actions.PROMPTS`."""
    if action == "add":
        title, _, body = text.partition("\n")
        return commands.run(root, "task", "create", "--text-file", "-", "--", title, given=body)
    if action == "revert":
        return commands.run(root, "revert", "--", text)
    words = {
        "goal": ("plan", "new"),
        "amend": ("plan", "amend", str(target.plan)),
        "send": ("send", target.task or "."),
    }
    return commands.run(root, *words[action], "-", given=text)


def _plans() -> Frame:
    from overseer.board.plans import PlansPage

    return PlansPage()


def _projects() -> Frame:
    from overseer.board.projects import ProjectsPage

    return ProjectsPage()


class Board(App[None]):
    TITLE = "overseer board"
    CSS_PATH = "board.tcss"
    ENABLE_COMMAND_PALETTE = False
    MODES: ClassVar = {"needs": NeedsPage, "projects": _projects, "plans": _plans}
    DEFAULT_MODE = "needs"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("1", "list('needs')"),
        Binding("2", "list('projects')"),
        Binding("3", "list('plans')"),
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
        self.comments: dict[tuple[Path, str], Comments] = {}
        self.shown_heads: dict[tuple[Path, str], str] = {}
        self.doing: list[str] = []

    def on_mount(self) -> None:
        self.set_interval(1, self._update)

    def on_ready(self) -> None:
        self.call_after_refresh(self._follow)

    @work
    async def _follow(self) -> None:
        """Start the feed. Its imports take as long as Textual's, so this runs after the first paint."""
        from observe.status.feed import Feed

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
        """Disable the keys that leave a screen while an answer is being written on it."""
        return action not in ("list", "quit", "help") or self.screen.check_action("help", ())

    async def action_list(self, mode: str) -> None:
        while len(self.screen_stack) > 1:
            await self.pop_screen()
        await self.switch_mode(mode)

    def action_help(self) -> None:
        from overseer.board.dialogs import Notice, keys_text

        if isinstance(self.screen, Frame):
            self.push_screen(Notice("Keys", keys_text(self.screen.all_keys)))

    async def perform(self, action: str, root: Path, target: Target) -> None:
        from overseer.board import details
        from overseer.board.answering import Answer
        from overseer.board.projects import ProjectPage
        from overseer.board.review import Review
        from overseer.board.task import TaskPage
        from overseer.board.viewer import Viewer

        if action == "open":
            self.push_screen((TaskPage if target.task else ProjectPage)(root, target))
        elif action == "answer" and target.case and target.need:
            self.push_screen(Answer(root, target.project, target.case, secret=target.need.kind == "secret"))
        elif action == "review" and self.latest.status:
            project = rows.project_of(self.latest.status, target)
            approval = actions.approval_of(project, target) if project else None
            if approval:
                self.push_screen(Review(approval))
        elif action in actions.PROMPTS:
            await self._compose(root, action, target)
        elif action == "logs" and target.task:
            self.push_screen(Viewer("log", target.task, partial(details.task_log, root, target.task), jump=None))
        elif action == "view" and target.log:
            read = partial(details.log_lines, target.log)
            self.push_screen(Viewer("log", rows.log_name(target.log), read, jump=None))
        elif action == "view" and target.seat:
            read = partial(details.pane_lines, root, target.seat, details.PANE_HISTORY)
            jump = partial(self._jump, root, target.address)
            self.push_screen(Viewer("pane", f"{target.agent} (read-only)", read, jump))
        elif action == "jump":
            self._jump(root, target.address)
        elif self.latest.status:
            self._confirm(actions.to_confirm(self.latest.status, action, root, target))

    async def _compose(self, root: Path, action: str, target: Target) -> None:
        """Prompt for a text and submit it. It stays as a draft until that has succeeded."""
        from overseer.board.dialogs import Prompt, Typed

        verb, heading, hint = actions.PROMPTS[action]
        subjects = {"send": target.task or f"{target.project}'s overseer", "amend": f"the plan {target.plan}"}
        subject = subjects.get(action, target.project)
        key = root, f"/{verb} {subject}"

        def run(text: str) -> Outcome:
            outcome = _submit(root, action, target, text.strip())
            if not outcome.ok:
                self.drafts.setdefault(key, text)
            return outcome

        def closed(typed: Typed | None) -> None:
            if typed and typed.sent and typed.text.strip():
                self._in_background("Sending", root, partial(run, typed.text))
            elif typed and typed.text.strip():
                self.drafts[key] = typed.text

        await self.push_screen(Prompt(heading.format(subject), hint, self.drafts.pop(key, ""), verb), closed)

    async def action_quit(self) -> None:
        from overseer.board.dialogs import Confirm

        unsent = sum(map(len, self.comments.values()))
        if unsent:
            warning = Outcome(False, f"{count(unsent, 'unsent comment')} would be lost.")
            self.push_screen(Confirm("Quit", "the board", lambda: warning), lambda yes: self.exit() if yes else None)
        else:
            self.exit()

    def _jump(self, root: Path, seat: str) -> None:
        if os.environ.get("TMUX") and not host_of(root):  # The client switches, and the board stays in its own window.
            self._in_background("Switching", root, partial(commands.run, root, "attach", "--", seat))
            return
        with self.suspend():
            outcome = commands.attach_here(root, seat)
        self.tell(outcome)

    def _confirm(self, command: actions.Command) -> None:
        """Show the command's dry run, and on a yes run it."""
        from overseer.board.dialogs import Confirm

        run = partial(commands.run, command.cwd, *command.args)

        def decided(yes: bool | None) -> None:
            if yes:
                self._in_background(f"Running {command.args[0]}", command.cwd, partial(run, *command.really))

        self.push_screen(Confirm(command.verb, command.what, partial(run, "--dry-run")), decided)

    @work
    async def _in_background(self, doing: str, root: Path, run: Callable[[], Outcome]) -> None:
        self.doing.append(doing)
        self._update()
        outcome = await in_thread(run)
        self.doing.remove(doing)
        self.read_again(root)
        self.tell(outcome)

    def tell(self, outcome: Outcome) -> None:
        """Show a success as a toast. A failure opens a dialog, or a long toast if a dialog would interrupt typing."""
        from overseer.board.dialogs import Notice

        text = block(outcome.text)
        if not outcome.ok and isinstance(self.screen, Page):
            self.push_screen(Notice("Not done", text))
        elif not outcome.ok:
            self.notify(text.plain, title="Not done", severity="error", timeout=30, markup=False)
        elif text:
            self.notify(text.plain, markup=False)

    def _fatal_error(self) -> None:
        """Report a bug as other commands do. Textual's own report prints local variables, which may hold a secret."""
        error = self._exception
        assert error
        message, _ = logs.report_bug(error.error if isinstance(error, WorkerFailed) else error, "`overseer board`")
        self.panic(Text(f"error: {message}"))
