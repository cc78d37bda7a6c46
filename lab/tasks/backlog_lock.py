"""Backlog.md's own kind of lock, so that it and we never number or rewrite a task at once."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from lab.files import Busy

_STALE = 10  # Its holder touches a lock more often than this, for as long as it lives.


@contextmanager
def folder_lock(path: Path, timeout: float = 60) -> Iterator[None]:
    """The lock is held while the folder `path` exists."""
    path.parent.mkdir(parents=True, exist_ok=True)
    deadline = time.monotonic() + timeout
    while True:
        with suppress(FileExistsError):
            path.mkdir()
            break
        with suppress(FileNotFoundError):
            if time.time() - path.stat().st_mtime > _STALE:
                path.rmdir()
        if time.monotonic() >= deadline:
            raise Busy("Backlog.md holds this lock", "Try again", path=path)
        time.sleep(0.02)
    try:
        yield
    finally:
        with suppress(FileNotFoundError):
            path.rmdir()
