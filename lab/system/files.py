"""Bounded reads, whole writes, versioned records and locks."""

import fcntl
import json
import os
import resource
import stat
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from lab.errors import OverseerError

MIB = 1024 * 1024
Opener = Callable[[Path | str, int], int]


def read_bytes(path: Path | str, limit: int, opener: Opener = os.open) -> bytes:
    """Read a regular file of at most `limit` bytes. OSError passes through, so "missing" stays distinct."""
    fd = opener(path, os.O_RDONLY | os.O_NONBLOCK)  # Opening a pipe must not hang.
    try:
        info = os.fstat(fd)
        if not stat.S_ISREG(info.st_mode):
            raise OverseerError("not a regular file", "Put a text file there", path=path)
        if info.st_size <= limit:
            data = os.read(fd, info.st_size + 1)
            while len(data) != info.st_size and len(data) <= limit and (more := os.read(fd, MIB)):
                data += more  # It is being written, or the file system gives it in pieces.
            if len(data) <= limit:
                return data
        raise OverseerError(f"larger than the limit of {limit / MIB:g} MiB", "Shorten it", path=path)
    finally:
        os.close(fd)


def read_text(path: Path | str, limit: int, opener: Opener = os.open) -> str:
    """Return a user's UTF-8 file, without its BOM and with `\n` for every line end."""
    data = read_bytes(path, limit, opener)
    try:
        return as_text(data.decode())
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise OverseerError("not UTF-8 text", "Save it as UTF-8", path=path, line=line) from None


def as_text(content: str) -> str:
    return unix_lines(content.removeprefix("\ufeff"))


def unix_lines(text: str) -> str:
    """Turn every kind of line end into a newline."""
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def decode_input(data: bytes, errors: str = "replace") -> str:
    """Decode what a person, an agent or a program gave us. It is taken to be UTF-8, and a BOM is dropped."""
    return data.decode("utf-8-sig", errors)


def write_whole(path: Path, content: str | bytes, mode: int = 0o600, durable: bool = False) -> None:
    """Replace `path` so that a reader, or a kill at any point, finds the old content or the new.

    `durable` makes the new content survive a power cut, at the price of waiting for the disk.
    """
    draft = path.with_name(f".{os.urandom(6).hex()}.tmp")
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            file.write(content.encode(errors="surrogateescape") if isinstance(content, str) else content)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    if durable:
        sync_folder(path.parent)


def sync_folder(folder: Path) -> None:
    """Make a new name in `folder` survive a power cut."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_record(path: Path, fields: Mapping[str, object], version: int = 1, durable: bool = False) -> None:
    write_whole(path, json.dumps({"version": version, **fields}, default=str) + "\n", durable=durable)


class DamagedRecord(OverseerError):
    """One of our records cannot be decoded, as after a power cut."""

    def __init__(self, path: Path) -> None:
        remedy = "Delete it, or run `overseer start`, which rebuilds it or sets it aside"
        super().__init__("this record is damaged", remedy, path=path)


def read_record(path: Path, version: int = 1) -> dict[str, Any] | None:
    """The fields of one of our JSON records, or None if there is none."""
    try:
        fields: dict[str, Any] = json.loads(path.read_bytes())
        newer = fields.pop("version") > version
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (ValueError, KeyError, TypeError, AttributeError):
        raise DamagedRecord(path) from None
    if newer:
        raise OverseerError("written by a newer version of Overseer", "Upgrade Overseer", path=path)
    return fields


class Busy(OverseerError):
    """Another process holds the lock."""


@contextmanager
def locked(path: Path, timeout: float = 60) -> Iterator[None]:
    """Hold an exclusive lock. The kernel frees it on exit, kill or exec."""
    deadline = time.monotonic() + timeout
    with path.open("a") as file:
        while True:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() >= deadline:
                    raise Busy("another overseer command holds this lock", "Try again", path=path) from None
                time.sleep(0.01)
        yield


def is_locked(path: Path) -> bool:
    """Whether any process holds the lock now. It writes nothing."""
    try:
        with path.open() as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except (BlockingIOError, FileNotFoundError) as error:
        return isinstance(error, BlockingIOError)
    return False


def allow_open_files(count: int) -> None:
    """macOS allows a process 256 files unless it asks."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < count:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (count if hard < 0 else min(count, hard), hard))


def make_folders(folder: Path, root: Path | None = None) -> None:
    """Make a folder and its parents, but never the project's root: it may just have been moved.

    The root is the parent of `.ace-local` or `.ace-tasks`. For a folder outside those, give it.
    """
    try:
        folder.mkdir(exist_ok=True)
    except FileNotFoundError:
        if folder.name in (".ace-local", ".ace-tasks") or folder.parent == root:
            raise
        make_folders(folder.parent, root)
        folder.mkdir(exist_ok=True)


def names_in(folder: Path) -> list[str]:
    """The sorted names in one of our folders, without drafts; none if it has not been made."""
    try:
        return sorted(name for name in os.listdir(folder) if name[0] != ".")
    except (FileNotFoundError, NotADirectoryError):
        return []
