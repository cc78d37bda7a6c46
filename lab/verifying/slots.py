"""The folders in which clean checkouts are made. They are in the user's state folder, which no sandbox can write."""

import fcntl
import hashlib
import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple

import platformdirs

from lab.system.files import Busy, locked


class Slot(NamedTuple):
    folder: Path
    """It holds the checkout, the git folder that its commands see, and our own index and record of its files."""
    checkout: Path


def _all_slots() -> Path:
    return platformdirs.user_state_path("overseer").resolve() / "checkouts"


def slot_at(folder: Path, root: Path) -> Slot:
    return Slot(folder, folder / "checkout" / root.name)


@contextmanager
def claimed(root: Path) -> Iterator[tuple[Slot, int]]:
    """Yield the project's first free slot, and its lock. Whoever inherits that descriptor keeps the slot."""
    project = _all_slots() / hashlib.sha256(os.fsencode(root)).hexdigest()[:12]
    project.mkdir(mode=0o700, parents=True, exist_ok=True)
    for number in count(1):
        with (project / f"{number}.lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                continue
            slot = slot_at(project / str(number), root)
            slot.checkout.mkdir(parents=True, exist_ok=True)
            yield slot, lock.fileno()
            return


def expire(before: float) -> None:
    """Delete the slots, of any project, that have not been used since `before`."""
    for lock in _all_slots().glob("*/[0-9]*.lock"):
        with suppress(Busy, OSError):
            if lock.stat().st_mtime < before and lock.with_suffix("").exists():
                with locked(lock, timeout=0):
                    remove(lock.with_suffix(""))


def remove(path: Path) -> None:
    """Delete a file or a folder, whatever its modes. No link is followed."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    path.chmod(stat.S_IRWXU)
    for folder, folders, _ in os.walk(path):
        for inner in (Path(folder, name) for name in folders):
            if not inner.is_symlink():
                inner.chmod(stat.S_IRWXU)
    shutil.rmtree(path)
