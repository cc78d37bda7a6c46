"""The lock that Backlog.md uses, so that it and Overseer never number or rewrite a task at the same time."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from lab.system.files import Busy, make_folders

_STALE_SECONDS = 10  # Its holder touches a lock more often than this, for as long as it lives.


@contextmanager
def folder_lock(path: Path, timeout: float = 60, root: Path | None = None) -> Iterator[None]:
    """Hold a lock by creating the folder `path`. One that has not been touched for a while is taken over."""
    make_folders(path.parent, root)
    deadline = time.monotonic() + timeout
    while True:
        with suppress(FileExistsError):
            path.mkdir()
            break
        with suppress(FileNotFoundError):
            if time.time() - path.stat().st_mtime > _STALE_SECONDS:
                path.rmdir()
        if time.monotonic() >= deadline:
            raise Busy("Backlog.md holds this lock", "Try again", path=path)
        time.sleep(0.02)
    try:
        yield
    finally:
        with suppress(FileNotFoundError):
            path.rmdir()
