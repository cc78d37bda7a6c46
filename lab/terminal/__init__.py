"""The interface of the terminal multiplexer in which agents run. A workspace is a tmux session."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn, Protocol

from lab.errors import OverseerError

LAB_WORKSPACE = "overseer"


class TerminalError(OverseerError):
    """The terminal did not answer, or refused. The agents in it may still be running."""


@dataclass(frozen=True)
class Pane:
    server: str
    id: str
    workspace: str
    workspace_id: str
    pid: int
    dead: bool = False
    exit: str = ""
    """How a dead pane's process ended, such as `status 3`."""
    label: str = ""
    root: str = ""
    marked_pid: str = ""
    closed_on_detach_by: str = ""
    """The terminal's option, if any, that would close it once nobody is attached."""
    died_at: float | None = None
    """When a dead pane's process ended, to the second, if the terminal says."""

    @property
    def was_killed(self) -> bool:
        """A sandbox or a shell passes on SIGKILL and SIGTERM as a status."""
        return self.exit.startswith("signal") or self.exit in ("status 137", "status 143")

    @property
    def runs_our_process(self) -> bool:
        """Whether the process that we started is still in the pane. A person may have respawned it with another."""
        return not self.dead and self.marked_pid in ("", str(self.pid))


@dataclass(frozen=True)
class Window:
    """A pane to open, in a window of its own, with `argv` as its process."""

    workspace: str
    label: str
    root: Path
    cwd: Path
    argv: Sequence[str]
    replaces: Sequence[Pane] = ()
    """Earlier panes of ours. Dead ones are closed, and live ones lose our options."""


class Terminal(Protocol):
    """A terminal multiplexer. No method types into a pane, and each raises TerminalError if it gets no answer."""

    def check(self) -> str:
        """Return its version, or raise if it is missing or too old."""

    def check_server(self) -> None:
        """Refuse a server that is too old, is stuck, or is set up so that no agent could stay in it."""

    def panes(self) -> list[Pane]:
        """List every pane of the server, or none if it is not running."""

    def open(self, windows: Sequence[Window], seen: Sequence[Pane]) -> list[Pane | TerminalError]:
        """Open and mark each window, making its workspace unless `seen` has it. One failure stops no other."""

    def close(self, pane: Pane) -> None: ...

    def screen(self, pane_id: str, history: int = 0) -> str:
        """Return the text that the pane shows, with up to `history` earlier lines."""

    def announce(self, text: str) -> None:
        """Show a line to everyone who is attached, outside any pane."""

    def alert(self, text: str) -> None:
        """Ask the terminal of everyone who is attached for a desktop notification."""

    def callers_workspace(self, seen: Sequence[Pane]) -> str | None:
        """Return the workspace that this command was run in, if any."""

    def attach(self, pane: Pane) -> NoReturn:
        """Become the client that shows `pane`, or move the caller's client there."""


def _tmux(server: str | None) -> Terminal:
    from lab.terminal.tmux import Tmux

    return Tmux(server)


TERMINALS: Mapping[str, Callable[[str | None], Terminal]] = {"tmux": _tmux}


def terminal(server: str | None = None) -> Terminal:
    """Return a client for the server with this socket, or by default for the caller's own."""
    return TERMINALS["tmux"](server)


def workspace_name(name: str) -> str:
    """Replace the characters in `name` that tmux would silently change or escape."""
    return re.sub(r"[.:\\$\x00-\x1f\x7f]", "_", name) or "_"
