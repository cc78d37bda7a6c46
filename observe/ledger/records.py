"""The files by which commands find the eyes. Their *home* is the lab that they serve, or the lone project."""

import hashlib
import os
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import psutil

from lab.errors import OverseerError
from lab.roots import eyes_pid_file, make_state_dir, poke_eyes, state_dir
from lab.system.files import is_locked, read_record, write_record, write_whole
from lab.system.processes import Process

HEARTBEAT_SECONDS = 10
FROZEN_SECONDS = 45
_VERSION = 2  # The migration ends the eyes whose record has version 1.


@dataclass(frozen=True)
class Server:
    """The process of the eyes, as it is recorded in each root that it serves."""

    process: Process
    home: Path
    build: str
    foreground: bool


@dataclass(frozen=True)
class Progress:
    """How the eyes are doing. It is written in the home alone, so that one read answers for a whole lab."""

    pid: int = 0
    observations: Mapping[str, int] = field(default_factory=dict)
    """For each root that is armed: its local sources have all been read and recorded once."""
    errors: Mapping[str, Sequence[str]] = field(default_factory=dict)


def eyes_dir(root: Path) -> Path:
    return state_dir(root) / "eyes"


def make_eyes_dir(root: Path) -> Path:
    folder = eyes_dir(root)
    if not folder.is_dir():
        make_state_dir(root)
        folder.mkdir(exist_ok=True)
    return folder


def lock_file(root: Path) -> Path:
    """Held for as long as the root is served, so that it never is twice."""
    return eyes_dir(root) / "serving.lock"


def hush_file(root: Path) -> Path:
    """Locked by a lab's start, to pause the wakes of the lab's agent until that start has reported."""
    return eyes_dir(root) / "hush.lock"


def first_look_file(root: Path) -> Path:
    """Holds the time from which changes are news, between a start that did not wait and the eyes' first look."""
    return eyes_dir(root) / "first-look.json"


def heartbeat_file(home: Path) -> Path:
    """Holds the pid of the eyes, which touch it regularly. Touching works on a full disk too."""
    return eyes_dir(home) / "heartbeat"


def is_frozen(server: Server) -> bool:
    """Whether a living process of the eyes is stopped by a signal, or its loop has stood still for long."""
    with suppress(psutil.Error):
        if server.process.alive() and psutil.Process(server.process.pid).status() == psutil.STATUS_STOPPED:
            return True
    with suppress(OSError):
        file = heartbeat_file(server.home)
        silent = time.time() - file.stat().st_mtime > FROZEN_SECONDS
        return silent and file.read_bytes() == b"%d" % server.process.pid
    return False


def last_server(root: Path) -> Server | None:
    fields = _read(eyes_dir(root) / "server.json")
    if not fields:
        return None
    return Server(Process(**fields["process"]), Path(fields["home"]), fields["build"], fields["foreground"])


def live_server(root: Path) -> Server | None:
    server = last_server(root)
    alive = server and server.process.alive()
    if server and alive is None:  # In a sandbox with pids of its own, the lock still tells.
        alive = is_locked(lock_file(root))
    return server if alive else None


def save_server(root: Path, server: Server | None) -> None:
    if server:
        write_record(eyes_dir(root) / "server.json", asdict(server), _VERSION)
    else:
        (eyes_dir(root) / "server.json").unlink(missing_ok=True)


def announce(root: Path, server: Server) -> None:
    """Name `server` as the root's eyes, for commands and for the couriers that revive dead eyes."""
    save_server(root, server)
    write_whole(eyes_pid_file(root), f"{server.process.pid}\n")


def progress_of(server: Server) -> Progress:
    progress = Progress(**_read(eyes_dir(server.home) / "progress.json"))
    return progress if progress.pid == server.process.pid else Progress()


def save_progress(home: Path, progress: Progress) -> None:
    write_record(eyes_dir(home) / "progress.json", vars(progress))


def poke(root: Path) -> None:
    """Make the eyes look again at the settings, projects and seats. If this is lost, their interval makes up for it."""
    poke_eyes(root)


@cache
def build() -> str:
    """Return an id of this installation's code, which differs after an upgrade."""
    top = Path(__file__).resolve().parents[2]
    folders = (each for package in ("overseer", "observe", "lab") for each in os.walk(top / package))
    files = sorted(f"{folder}/{name}" for folder, _, names in folders for name in names if name.endswith(".py"))
    stamps = [(path, os.stat(path).st_mtime_ns) for path in files]
    return hashlib.sha256(ascii((os.path.realpath(sys.prefix), stamps)).encode()).hexdigest()[:16]


def _read(path: Path) -> dict[str, Any]:
    with suppress(OverseerError):  # As after a power cut. The lock decides, and its holder writes the record anew.
        return read_record(path, _VERSION) or {}
    return {}


def outbox_file(root: Path) -> Path:
    return eyes_dir(root) / "notices.json"
