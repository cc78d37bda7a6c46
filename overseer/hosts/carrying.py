"""Carrying a command to a host, whole, and bringing back its output, its questions and its exit status."""

import getpass
import hashlib
import os
import shutil
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NoReturn

import click

from lab.callers import current_caller
from lab.errors import OverseerError
from lab.hosts import dialing
from lab.hosts.client import Channel, channel
from lab.hosts.protocol import MAX_INPUT, MAX_LINE, Answer, Ask, Close, Exit, Failed, Interrupt, Output, Run, as_text
from lab.remote_roots import HostDown, hosts_dir
from lab.roots import make_state_dir
from lab.system.files import read_record, write_record

RECONNECT_SECONDS = 5
"""How long a command whose link was lost tries to get its reply."""
_REMEMBERED_SECONDS = 86400
_MOST_CAPTURED = 4 * MAX_LINE
_ONE_QUESTION = threading.Lock()


def _read_stdin() -> bytes:
    return sys.stdin.buffer.read(MAX_INPUT)


@dataclass
class Trip:
    """One command on its way to a host and back."""

    lab: Path
    host: str
    argv: Sequence[str]
    folder: str | None = None
    capture: bool = False
    """Keep the output in `printed`, and do not print it."""
    interactive: bool = True
    read_input: Callable[[], bytes] = _read_stdin
    patience: float | None = None
    once: bool = False
    """If its reply is cut off, the same command, typed again, fetches that reply and does not run twice."""
    printed: tuple[list[str], list[str]] = field(default_factory=lambda: ([], []))
    _input: bytes | None = field(default=None, repr=False)
    _offsets: list[int] = field(default_factory=lambda: [0, 0])

    def run(self) -> int:
        caller = current_caller()
        terminal = self.interactive and sys.stdin.isatty(), self.interactive and sys.stdout.isatty()
        columns = shutil.get_terminal_size().columns - 2 * self.capture
        name = self._cut_off_before() or os.urandom(8).hex()
        request = Run(name, list(self.argv), self.folder, (caller.kind, caller.name), terminal, max(columns, 20))
        give_up_at = None
        while True:
            try:
                with channel(self.lab, self.host, self.patience) as link:
                    end = self._follow(link, replace(request, offsets=(self._offsets[0], self._offsets[1])))
            except HostDown as error:  # The keeper itself has gone.
                end = Failed(name, str(error), down=True, sent=True)
            if isinstance(end, Exit):
                self._record().unlink(missing_ok=True)
                return end.code
            message = as_text(end.message)
            if not end.down:
                raise OverseerError(f"{self.host}: {message}")
            if self.patience is not None or not (end.sent or give_up_at):
                raise HostDown(message)
            if not give_up_at:
                give_up_at = time.monotonic() + RECONNECT_SECONDS
                self._remember(name)
            elif time.monotonic() > give_up_at:
                remedy = "Once the link is up, run the same command again: nothing will be done twice"
                raise HostDown(f"the reply was cut off, so the command may or may not have run: {message}", remedy)
            time.sleep(0.2 if end.sent else 2)

    def _follow(self, link: Channel, request: Run) -> Exit | Failed:
        link.send(request)
        try:
            while True:
                reply = link.receive()
                if isinstance(reply, Output):
                    self._offsets[reply.stream] = reply.offset
                    self._show(reply.stream, as_text(reply.text))
                elif isinstance(reply, Ask):
                    link.send(Answer(request.id, self._answer(reply.what)))
                elif isinstance(reply, Exit | Failed):
                    link.send(Close(request.id, received=isinstance(reply, Exit)))
                    return reply
        except KeyboardInterrupt:
            link.send(Interrupt(request.id))
            raise

    def _show(self, stream: int, text: str) -> None:
        if not self.capture:
            click.echo(text, nl=False, err=bool(stream))
        elif sum(map(len, self.printed[stream])) > _MOST_CAPTURED:
            raise OverseerError(f"{self.host} printed too much")
        else:
            self.printed[stream].append(text)

    def _answer(self, what: str) -> str:
        if what == "input":
            return self._whole_input().decode(errors="surrogateescape")
        if not (self.interactive and sys.stdin.isatty()):
            raise OverseerError(f"{self.host} asked a question, and there is no terminal to answer it")
        with _ONE_QUESTION:
            if self.capture:
                click.echo(f"{self.host}: {''.join(self.printed[1])}", nl=False, err=True)
                self.printed[1].clear()
            return getpass.getpass("") if what == "hidden" else input()

    def _whole_input(self) -> bytes:
        if self._input is None:
            self._input = self.read_input() if self.interactive else b""
        return self._input

    def _record(self) -> Path:
        command = ascii((self.host, self.folder, list(self.argv), current_caller()))
        return hosts_dir(self.lab) / "cut-off" / f"{hashlib.sha256(command.encode()).hexdigest()[:32]}.json"

    def _input_digest(self) -> str:
        return hashlib.sha256(self._whole_input()).hexdigest()

    def _remember(self, request: str) -> None:
        if self.once:
            (make_state_dir(self.lab) / "hosts/cut-off").mkdir(exist_ok=True)
            digest = None if self._input is None else self._input_digest()
            write_record(self._record(), {"id": request, "at": time.time(), "input": digest}, durable=True)

    def _cut_off_before(self) -> str | None:
        """The id under which this very command was sent, if its reply never came."""
        with suppress(OverseerError, KeyError):
            record = read_record(self._record()) if self.once else None
            recent = record and time.time() - record["at"] < _REMEMBERED_SECONDS
            if record and recent and (not record["input"] or record["input"] == self._input_digest()):
                sent = time.strftime("%a %H:%M", time.localtime(record["at"]))
                click.echo(f"warning: this command was cut off on {sent}. It is finished, not repeated.", err=True)
                return str(record["id"])
        return None


def attach(lab: Path, host: str, folder: str | None, name: str | None) -> NoReturn:
    """Give this terminal to the host's tmux. This alone needs a connection of its own."""
    from overseer.link.wiring import Wiring

    if not sys.stdin.isatty():
        raise OverseerError("attaching to another host needs a terminal")
    place = "\0".join([Wiring(lab).setup(host).key, lab.name, folder or "", name or ""])
    argv, env = dialing.dial(dialing.find_host(host), "hosts", "attach", os.fsencode(place).hex(), terminal=True)
    os.execvpe(argv[0], argv, env)
