"""The tmux client. It batches commands, and gives every call a deadline."""

import logging
import os
import re
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain
from pathlib import Path
from typing import NoReturn

from lab.system.environment import caller_environment
from lab.system.processes import identify
from lab.terminal import Pane, TerminalError, Window
from lab.text import one_line

_log = logging.getLogger(__name__)

OLDEST = (3, 2)
_TIMEOUT = 15
_BATCH_BYTES = 12_000  # tmux refuses a command of about 16 KB.
_INSTALL = "Run `sudo apt install tmux` or `brew install tmux`"

# Printable separators: newer tmux escapes control characters, and a path may hold a tab or a line end.
_FIELD, _END = "␞", "␝"
_DOLLAR = "␜"  # tmux 3.4 prints `$x` as `\$x`, so we have each `$` listed as this.
_MARKS = ("@overseer_label", "@overseer_root", "@overseer_pid")
_DETACH_OPTIONS = ("exit-unattached", "destroy-unattached")
_FIELDS = (
    *("version", "socket_path", "pane_id", "session_name", "session_id", "pane_pid"),
    *("pane_dead", "pane_dead_status", "pane_dead_signal", *_MARKS, "pane_dead_time", *_DETACH_OPTIONS),
)
_FREE_TEXT = ("socket_path", "@overseer_label", "@overseer_root")
_FORMAT = (
    _FIELD.join(f"#{{s/[$]/{_DOLLAR}/:{name}}}" if name in _FREE_TEXT else f"#{{{name}}}" for name in _FIELDS) + _END
)
_EXITS_UNATTACHED = (
    "tmux's option `exit-unattached` is on, which ends every agent as soon as nobody is attached",
    "Take it out of your tmux.conf, and run `tmux set -s exit-unattached off` if tmux is running",
)
_NO_SERVER = re.compile(r"no server running|error connecting to .*\(No such file or directory\)|no current target")

Command = Sequence[str]


@dataclass(frozen=True)
class Tmux:
    server: str | None = None

    def check(self) -> str:
        version = self._checked_call("tell its version", ["-V"]).strip().removeprefix("tmux ")
        _check_version(version)
        return version

    def check_server(self) -> None:
        panes = self.panes()
        if any(pane.closed_on_detach_by == "exit-unattached" for pane in panes):
            raise TerminalError(*_EXITS_UNATTACHED)
        if not panes:  # Starting a server to ask it would run the user's plug-ins.
            _check_configuration()

    def panes(self) -> list[Pane]:
        done = self._call(["list-panes", "-a", "-F", _FORMAT])
        if not done.returncode:
            panes = _panes(done.stdout)
            if any(pane.label and pane.dead and not pane.exit for pane in panes):
                # tmux 3.3a can miss a SIGCHLD, and then learns a pane's exit status only when another child ends.
                self._call(["run-shell", "true"])
            return panes
        if not _NO_SERVER.search(done.stderr):
            raise _error(done, "list its panes")
        return []

    def open(self, windows: Sequence[Window], seen: Sequence[Pane]) -> list[Pane | TerminalError]:
        sessions = {pane.workspace: pane.workspace_id for pane in seen}
        results: list[Pane | TerminalError] = []
        while rest := windows[len(results) :]:
            batch = next(_batches([_create(window, sessions.get(window.workspace)) for window in rest]))
            done = self._call(*chain(*batch))
            opened = _panes(done.stdout)
            sessions |= {pane.workspace: pane.workspace_id for pane in opened}
            results += opened
            if len(opened) < len(batch):  # tmux gives up on a batch at its first failure.
                workspace = rest[len(opened)].workspace
                if "duplicate session" in done.stderr and workspace not in sessions:
                    # The user's tmux.conf made it as the server started, or somebody did since we looked.
                    sessions |= {pane.workspace: pane.workspace_id for pane in self.panes()}
                    if workspace in sessions:
                        continue
                results.append(_error(done, "open a window"))

        marks: list[list[Command]] = []
        for index, (window, pane) in enumerate(zip(windows, results, strict=True)):
            if isinstance(pane, Pane):
                if pane.closed_on_detach_by == "exit-unattached":  # It is the whole server's, so not ours to change.
                    raise TerminalError(*_EXITS_UNATTACHED)
                pane = replace(pane, label=window.label, root=str(window.root), marked_pid=str(pane.pid))
                results[index] = pane
                marks.append(_mark(pane))
        for batch in _batches(marks):
            self._checked_call("mark our panes", *chain(*batch))
        for window, pane in zip(windows, results, strict=True):
            for old in window.replaces if isinstance(pane, Pane) else ():
                dead = old.dead or not identify(old.pid)  # It may have died since it was listed.
                self._call(*([["kill-pane", "-t", old.id]] if dead else _unmark(old)))  # It may be gone.
        return results

    def close(self, pane: Pane) -> None:
        self._checked_call("close a pane", ["kill-pane", "-t", pane.id])

    def screen(self, pane_id: str, history: int = 0) -> str:
        return self._checked_call("read a pane", ["capture-pane", "-p", "-J", "-S", str(-history), "-t", pane_id])

    def announce(self, text: str) -> None:
        show = ["display-message", "-d", "10000"]
        message = _literal(text).replace("%", "%%")  # It also goes through strftime.
        listing = self._checked_call("list its clients", ["list-clients", "-F", "#{pane_id} #{client_name}"])
        for pane, _, client in (line.partition(" ") for line in listing.splitlines()):
            if self._call([*show, "-c", client, "--", message]).returncode:
                # tmux 3.2 refuses `-c`. Without it, the message goes to whoever looks at the caller's pane.
                self._call([*show, "--", message], from_pane=pane)

    def alert(self, text: str) -> None:
        notice = f"\x1b]9;{one_line(text)}\a"
        fields = _FIELD.join(
            f"#{{{name}}}" for name in ("client_tty", "client_termname", "pane_tty", "allow-passthrough")
        )
        writes: dict[str, str] = {}
        for client in self._checked_call("list its clients", ["list-clients", "-F", fields]).splitlines():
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

    def _call(self, *commands: Command, from_pane: str = "") -> subprocess.CompletedProcess[str]:
        _log.debug("tmux %s", "; ".join(command[0] for command in commands))
        try:
            return subprocess.run(
                self._argv(*commands),
                # A server that this call starts hands its environment to the user's own panes too.
                env=caller_environment() | ({"TMUX_PANE": from_pane} if from_pane else {}),
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="surrogateescape",
                timeout=_TIMEOUT,
            )
        except subprocess.TimeoutExpired:
            raise TerminalError(f"tmux gave no answer in {_TIMEOUT} s", "Check `tmux ls`") from None

    def _checked_call(self, doing: str, *commands: Command) -> str:
        done = self._call(*commands)
        if done.returncode:
            raise _error(done, doing)
        return done.stdout


def _check_version(version: str) -> None:
    number = re.match(r"(?:next-)?(\d+)\.(\d+)", version)  # OpenBSD and development builds have none.
    if number and (int(number[1]), int(number[2])) < OLDEST:
        raise TerminalError(f"tmux {version} is too old: Overseer needs 3.2 or later", _INSTALL)


def _check_configuration() -> None:
    folder = os.environ.get("XDG_CONFIG_HOME") or "~/.config"
    for name in ("/etc/tmux.conf", "~/.tmux.conf", f"{folder}/tmux/tmux.conf"):
        path = Path(name).expanduser()
        with suppress(OSError):
            values = re.findall(
                r"""^\s*set[^#\n]*\sexit-unattached\s+["']?(\w+)""", path.read_text(errors="replace"), re.M
            )
            if values and values[-1].lower() in ("on", "yes", "1"):
                raise TerminalError(*_EXITS_UNATTACHED, path=path)


@cache
def _program(path: str | None) -> str:
    program = shutil.which("tmux", path=path)
    if not program:
        raise TerminalError("tmux is not on PATH", _INSTALL)
    return program


def _error(done: subprocess.CompletedProcess[str], doing: str) -> TerminalError:
    cause = one_line(done.stderr, 300) or f"exit status {done.returncode}"
    return TerminalError(f"tmux could not {doing}: {cause}", "Check `tmux ls`, then try again")


def _literal(text: str) -> str:
    """Escape text for an argument that tmux expands as a format. tmux leaves a run of `#` before `[` as it is."""
    return re.sub(r"#+\[?", lambda run: run[0] if run[0].endswith("[") else run[0] * 2, text)


def _passed_through(sequence: str) -> str:
    return "\x1bPtmux;" + sequence.replace("\x1b", "\x1b\x1b") + "\x1b\\"


def _create(window: Window, session_id: str | None) -> list[Command]:
    named = ["-n", _literal(window.label), "-c", _literal(str(window.cwd))]
    options = ["-d", *named, "-P", "-F", _FORMAT, "--", *window.argv]
    if session_id:
        return [["new-window", "-t", f"{session_id}:", *options]]
    # In the same call, because `destroy-unattached` acts as soon as that call ends.
    return [["new-session", "-s", _literal(window.workspace), *options], _keep_session(f"={window.workspace}:")]


def _keep_session(target: str) -> Command:
    return ["set-option", "-q", "-t", target, "destroy-unattached", "off"]


def _mark(pane: Pane) -> list[Command]:
    options = {
        "remain-on-exit": "on",  # A dead agent's status and last lines stay readable.
        "@overseer_pid": pane.marked_pid,
        "@overseer_root": pane.root,
        "@overseer_label": pane.label,
    }
    commands: list[Command] = [["set-option", "-p", "-t", pane.id, name, value] for name, value in options.items()]
    return [*commands, _keep_session(pane.id)] if pane.closed_on_detach_by else commands


def _unmark(pane: Pane) -> list[Command]:
    return [["set-option", "-pu", "-t", pane.id, name] for name in _MARKS]


def _batches(groups: Sequence[list[Command]]) -> Iterator[list[list[Command]]]:
    """Pack groups of commands into calls that tmux accepts. No group is split."""
    batch: list[list[Command]] = []
    used = 0
    for group in groups:
        size = sum(len(os.fsencode(word)) + 2 for word in chain(*group))
        if batch and used + size > _BATCH_BYTES:
            yield batch
            batch, used = [], 0
        batch.append(group)
        used += size
    if batch:
        yield batch


def _panes(output: str) -> list[Pane]:
    found: dict[str, Pane] = {}  # A window linked into several sessions is listed once in each.
    for record in output.split(_END + "\n")[:-1]:
        fields = record.replace(_DOLLAR, "$").split(_FIELD)
        _check_version(fields[0])  # The server may be older than the installed client.
        if len(fields) != len(_FIELDS):
            raise TerminalError(f"tmux listed a pane in a form we cannot read: {one_line(record, 200)}")
        _, server, pane_id, session, session_id, pid, dead, status, signal, label, root, marked, died, *detach = fields
        ended = f"status {status}" if status else f"signal {signal}" if signal else ""
        options = (name for name, value in zip(_DETACH_OPTIONS, detach, strict=True) if value not in ("0", "off"))
        marks = (label, root, marked)
        died_at = float(died) if died else None  # tmux 3.2 has no such field.
        pane = Pane(
            server, pane_id, session, session_id, int(pid), dead == "1", ended, *marks, next(options, ""), died_at
        )
        found.setdefault(pane_id, pane)
    return list(found.values())
