"""A command's connection to the process that holds the links: a lab's keeper, or the server of a satellite.

Each listens on a Unix socket that only this user can open, and names it in a record in the state folder.
"""

import os
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import IO, NamedTuple

from lab.errors import OverseerError
from lab.hosts.protocol import MAX_LINE, Message, Open, decode, encode
from lab.remote_roots import HostDown, hosts_dir, is_satellite, mirrors_dir
from lab.roots import make_state_dir
from lab.system.daemons import signal_and_wait, start_daemon
from lab.system.files import locked, read_record, write_record
from lab.system.installation import python_module
from lab.system.processes import Process, this_process

FROZEN_SECONDS = 30
"""A holder touches its record every second. One that has not for this long, as after a sleep, is not believed."""
_STARTING_SECONDS = 60
_VERSION = 2  # The migration ends a holder whose record has version 1.


class Holder(NamedTuple):
    process: Process
    socket: str
    current: bool


def holder_file(lab: Path) -> Path:
    return hosts_dir(lab) / "holder.json"


def holder_of(lab: Path) -> Holder | None:
    """The living process that holds this lab's links."""
    with suppress(OverseerError, OSError, KeyError, TypeError):
        record = read_record(holder_file(lab), _VERSION) or {}
        process = Process(**record["process"])
        if process.alive() is not False:
            return Holder(process, record["socket"], time.time() - holder_file(lab).stat().st_mtime < FROZEN_SECONDS)
    return None


def link_is_down(lab: Path, host: str) -> bool:
    """Whether the lab's keeper has lost this link, or failed to make it. With no keeper, it is yet to be tried."""
    holder = holder_of(lab)
    with suppress(OverseerError, OSError):
        mirror = read_record(mirrors_dir(lab) / f"{host}.json") or {}
        return bool(holder and holder.current and mirror.get("keeper") == holder.process.pid and mirror.get("cause"))
    return False


@contextmanager
def listening(lab: Path) -> Iterator[socket.socket]:
    """Become the lab's holder. The socket lies where tmux keeps its own, since a socket's path must be short."""
    with suppress(OverseerError, OSError, KeyError):  # What a killed holder left.
        left = Path((read_record(holder_file(lab), _VERSION) or {})["socket"])
        left.unlink()
        left.parent.rmdir()
    place = os.environ.get("TMUX_TMPDIR") or "/tmp"
    with tempfile.TemporaryDirectory(prefix="overseer-", dir=place) as folder, socket.socket(socket.AF_UNIX) as server:
        server.bind(f"{folder}/link")
        server.listen(128)
        write_record(holder_file(lab), {"process": asdict(this_process()), "socket": f"{folder}/link"}, _VERSION)
        yield server


def end_holder(lab: Path) -> None:
    """End the process that holds the lab's links, and so the links."""
    if holder := holder_of(lab):
        signal_and_wait(holder.process, signal.SIGTERM, 2)
        signal_and_wait(holder.process, signal.SIGKILL, 5)


class Channel(NamedTuple):
    """One request and its replies."""

    socket: socket.socket
    lines: IO[bytes]

    def send(self, message: Message) -> None:
        with suppress(ConnectionError):  # `receive` reports it, after any reason that was sent first.
            self.socket.sendall(encode(message))

    def receive(self) -> Message:
        line = b""
        with suppress(ConnectionError, TimeoutError):
            line = self.lines.readline(MAX_LINE + 1)
        if not line.endswith(b"\n"):
            raise HostDown("the link's process has ended, or does not answer", "Try again")
        return decode(line)


@contextmanager
def channel(lab: Path, host: str | None, patience: float | None = None) -> Iterator[Channel]:
    with connect(lab) as connection, connection.makefile("rb") as lines:
        opened = Channel(connection, lines)
        opened.send(Open(host, patience, os.environ.get("SSH_AUTH_SOCK")))
        yield opened


def connect(lab: Path) -> socket.socket:
    """Connect to the lab's keeper, which is started if there is none. A satellite's server comes only with its link."""
    found = _connect(lab)
    if found:
        return found
    if is_satellite(lab):
        raise HostDown("the link to the lab is down")
    (make_state_dir(lab) / "hosts").mkdir(exist_ok=True)
    with locked(hosts_dir(lab) / "starting.lock", _STARTING_SECONDS):
        found = _connect(lab)
        if not found:
            _start_keeper(lab)
            found = _connect(lab)
    if not found:
        raise HostDown(f"the link's process did not start. See {hosts_dir(lab) / 'stderr.log'}")
    return found


def _connect(lab: Path) -> socket.socket | None:
    holder = holder_of(lab)
    if not holder or not holder.current:
        return None
    connection = socket.socket(socket.AF_UNIX)
    try:
        connection.connect(holder.socket)
    except OSError:
        connection.close()
        return None
    return connection


def _start_keeper(lab: Path) -> None:
    """Start it as nobody's child, and wait until it closes its standard output, which it does once it listens."""
    from lab.runs import refuse_sandbox

    refuse_sandbox()
    end_holder(lab)
    log = hosts_dir(lab) / "stderr.log"
    start_daemon(python_module("overseer.link", str(lab)), lab, subprocess.PIPE, log, _STARTING_SECONDS)
