"""The trash: what a prune could not be sure of, kept for two weeks with the refs of the task's heads."""

import os
import shutil
import time
from contextlib import suppress
from pathlib import Path

from lab.errors import OverseerError
from lab.roots import state_dir
from lab.system.files import make_folders, names_in
from lab.usage import DAY
from lab.verifying import slots
from lab.work import Work, work_by_key
from lab.work.heads import forget_heads

DAYS = 14


def new_bin(work: Work) -> str:
    return f"{work.key}@{int(time.time())}"


def folder_of(root: Path, name: str) -> Path:
    return state_dir(root) / "trash" / name


def put(source: str | Path, target: Path) -> None:
    make_folders(target.parent)
    shutil.move(source, target)


def expire(root: Path) -> None:
    """Empty the old bins, and delete the clean checkouts that have not been used for as long."""
    before, names = time.time() - DAYS * DAY, names_in(state_dir(root) / "trash")
    for name in names:
        with suppress(OverseerError, OSError):  # The next prune tries again.
            if os.lstat(folder_of(root, name)).st_mtime < before:
                key = name.partition("@")[0]
                work = work_by_key(root, key)
                if (not work or work.pruned) and name == max(each for each in names if each.startswith(f"{key}@")):
                    forget_heads(root, key)
                slots.remove(folder_of(root, name))
    slots.expire(before)
