"""tmux, asked in batches and under a deadline."""

import logging
import os
import re
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from typing import NoReturn

from lab.environment import caller_environment
from lab.terminal import Pane, TerminalError, Window
from lab.text import one_line

_log = logging.getLogger(__name__)

OLDEST = (3, 2)
_TIMEOUT = 15
_BATCH_BYTES = 12_000  # tmux refuses a command of about 16 KB.
_INSTALL = "Run `sudo apt install tmux` or `brew install tmux`"

# Printable separators: newer tmux escapes control characters, and a path may hold a tab or a line end.
_FIELD, _END = "␞", "␝"
_FIELDS = (
    *("version", "socket_path", "pane_id", "session_name", "session_id", "pane_pid"),
    *(
        "pane_dead",
        "pane_dead_status",
        "pane_dead_signal",
        "@overseer_label",
        "@overseer_root",
        "@overseer_pid",
    ),
)
_FORMAT = _FIELD.join(f"#{{{name}}}" for name in _FIELDS) + _END
_NO_SERVER = re.compile(r"no server running|error connecting to .*\(No such file or directory\)|no current target")

Command = Sequence[str]


@dataclass(frozen=True)
class Tmux:
    server: str | None = None

    def check(self) -> str:
        version = self._must("tell its version", ["-V"]).strip().removeprefix("tmux ")
        _check_version(version)
        return version

    def panes(self) -> list[Pane]:
        done = self._call(["list-panes", "-a", "-F", _FORMAT])
        if not done.returncode:
            panes = _panes(done.stdout)
            if any(pane.label and pane.dead and not pane.exit for pane in panes):
                # tmux 3.3a can miss a SIGCHLD, and then learns a pane's exit status only when another child ends.
                self._call(["run-shell", "true"])
            return panes
        if not _NO_SERVER.search(done.stderr):
            raise _refusal(done, "list its panes")
        return []

    def open(self, windows: Sequence[Window], seen: Sequence[Pane]) -> list[Pane | TerminalError]:
        sessions = {pane.workspace: pane.workspace_id for pane in seen}
        results: list[Pane | TerminalError] = []
        while rest := windows[len(results) :]:
            batch = next(_batches([_create(window, sessions.get(window.workspace)) for window in rest]))
            done = self._call(*batch)
            opened = _panes(done.stdout)
            sessions |= {pane.workspace: pane.workspace_id for pane in opened}
            results += opened
            if len(opened) < len(batch):  # tmux gives up on a batch at its first failure.
                results.append(_refusal(done, "open a window"))

        marks: list[Command] = []
        for index, (window, pane) in enumerate(zip(windows, results, strict=True)):
            if isinstance(pane, Pane):
                pane = replace(pane, label=window.label, root=str(window.root), marked_pid=str(pane.pid))
                results[index] = pane
                marks += _mark(pane)
        for batch in _batches(marks):
            self._must("mark our panes", *batch)
        for window, pane in zip(windows, results, strict=True):
            for old in window.replaces if isinstance(pane, Pane) else ():
                self._call(*([["kill-pane", "-t", old.id]] if old.dead else _unmark(old)))  # It may be gone.
        return results

    def close(self, pane: Pane) -> None:
        self._must("close a pane", ["kill-pane", "-t", pane.id])

    def screen(self, pane_id: str, history: int = 0) -> str:
        return self._must("read a pane", ["capture-pane", "-p", "-J", "-S", str(-history), "-t", pane_id])

    def announce(self, text: str) -> None:
        for client in self._must("list its clients", ["list-clients", "-F", "#{client_name}"]).splitlines():
            # A message also goes through strftime.
            self._call(["display-message", "-d", "10000", "-c", client, _literal(text).replace("%", "%%")])

    def alert(self, text: str) -> None:
        notice = f"\x1b]9;{one_line(text)}\a"
        fields = _FIELD.join(
            f"#{{{name}}}" for name in ("client_tty", "client_termname", "pane_tty", "allow-passthrough")
        )
        writes: dict[str, str] = {}
        for client in self._must("list its clients", ["list-clients", "-F", fields]).splitlines():
            own, term, pane, passthrough = client.split(_FIELD)
            sequence = _passed_through(notice) if term.startswith(("tmux", "screen")) else notice  # It is nested.
            # Through tmux is best, as it cannot land in the middle of a redraw. Before 3.3 there was no option.
            writes |= {own: sequence} if passthrough in ("0", "off") else {pane: _passed_through(sequence)}
        for device, sequence in writes.items():
            # This is the device's output side, so no program can take it for typing.
            with suppress(OSError), open(os.open(device, os.O_WRONLY | os.O_NOCTTY | os.O_NONBLOCK), "wb", 0) as tty:
                tty.write(sequence.encode())

    def callers_workspace(self, seen: Sequence[Pane]) -> str | None:
        here = os.environ.get("TMUX_PANE") if os.environ.get("TMUX") else None
        return next((pane.workspace for pane in seen if pane.id == here), None)

    def attach(self, pane: Pane) -> NoReturn:
        inside = os.environ.get("TMUX", "").rsplit(",", 2)[0]
        if inside and inside != pane.server:
            remedy = "Detach from this one first, or run `env -u TMUX overseer attach`"
            raise TerminalError(f"that agent is on another tmux server, {pane.server}", remedy)
        show = ["switch-client" if inside else "attach-session", "-t", pane.workspace_id]
        select = [[verb, "-t", pane.id] for verb in ("select-window", "select-pane")]
        argv = Tmux(pane.server)._argv(*select, show)
        os.execv(argv[0], argv)

    def _argv(self, *commands: Command) -> list[str]:
        argv = [_program(os.environ.get("PATH")), "-u", *(["-S", self.server] if self.server else [])]
        for command in commands:
            # A `;` that ends an argument would end the command.
            argv += [*(word[:-1] + r"\;" if word.endswith(";") else word for word in command), ";"]
        return argv[:-1]

    def _call(self, *commands: Command) -> subprocess.CompletedProcess[str]:
        _log.debug("tmux %s", "; ".join(command[0] for command in commands))
        try:
            return subprocess.run(
                self._argv(*commands),
                # A server that this call starts hands its environment to the user's own panes too.
                env=caller_environment(),
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="surrogateescape",
                timeout=_TIMEOUT,
            )
        except subprocess.TimeoutExpired:
            raise TerminalError(f"tmux gave no answer in {_TIMEOUT} s", "Check `tmux ls`") from None

    def _must(self, doing: str, *commands: Command) -> str:
        done = self._call(*commands)
        if done.returncode:
            raise _refusal(done, doing)
        return done.stdout


def _check_version(version: str) -> None:
    number = re.match(r"(?:next-)?(\d+)\.(\d+)", version)  # OpenBSD and development builds have none.
    if number and (int(number[1]), int(number[2])) < OLDEST:
        raise TerminalError(f"tmux {version} is too old: Overseer needs 3.2 or later", _INSTALL)


@cache
def _program(path: str | None) -> str:
    if not (program := shutil.which("tmux", path=path)):
        raise TerminalError("tmux is not on PATH", _INSTALL)
    return program


def _refusal(done: subprocess.CompletedProcess[str], doing: str) -> TerminalError:
    cause = one_line(done.stderr, 300) or f"exit status {done.returncode}"
    return TerminalError(f"tmux could not {doing}: {cause}", "Check `tmux ls`, then try again")


def _literal(text: str) -> str:
    """For an argument that tmux expands as a format. It leaves a run of `#` before `[` as it is."""
    return re.sub(r"#+\[?", lambda run: run[0] if run[0].endswith("[") else run[0] * 2, text)


def _passed_through(sequence: str) -> str:
    return "\x1bPtmux;" + sequence.replace("\x1b", "\x1b\x1b") + "\x1b\\"


def _create(window: Window, session_id: str | None) -> Command:
    where = ["new-window", "-t", f"{session_id}:"] if session_id else ["new-session", "-s", _literal(window.workspace)]
    named = ["-n", _literal(window.label), "-c", _literal(str(window.cwd))]
    return [*where, "-d", *named, "-P", "-F", _FORMAT, "--", *window.argv]


def _mark(pane: Pane) -> list[Command]:
    options = {
        "remain-on-exit": "on",  # A dead agent's status and last lines stay readable.
        "@overseer_pid": pane.marked_pid,
        "@overseer_root": pane.root,
        "@overseer_label": pane.label,
    }
    return [["set-option", "-p", "-t", pane.id, name, value] for name, value in options.items()]


def _unmark(pane: Pane) -> list[Command]:
    return [["set-option", "-pu", "-t", pane.id, name] for name in _FIELDS if name[0] == "@"]


def _batches(commands: Sequence[Command]) -> Iterator[list[Command]]:
    batch: list[Command] = []
    used = 0
    for command in commands:
        size = sum(len(os.fsencode(word)) + 2 for word in command)
        if batch and used + size > _BATCH_BYTES:
            yield batch
            batch, used = [], 0
        batch.append(command)
        used += size
    if batch:
        yield batch


def _panes(output: str) -> list[Pane]:
    found: dict[str, Pane] = {}  # A window linked into several sessions is listed once in each.
    for record in output.split(_END + "\n")[:-1]:
        fields = record.split(_FIELD)
        _check_version(fields[0])  # The server may be older than the installed client.
        if len(fields) != len(_FIELDS):
            raise TerminalError(f"tmux listed a pane in a form we cannot read: {one_line(record, 200)}")
        _, server, pane_id, session, session_id, pid, dead, status, signal, label, root, marked = fields
        ended = f"status {status}" if status else f"signal {signal}" if signal else ""
        pane = Pane(server, pane_id, session, session_id, int(pid), dead == "1", ended, label, root, marked)
        found.setdefault(pane_id, pane)
    return list(found.values())
