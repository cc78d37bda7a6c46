"""Making a run's folder, and deleting old ones once their usage is saved."""

import os
import shutil
from pathlib import Path

from lab.errors import OverseerError
from lab.runs import run_folders, seat_dir
from lab.system.files import make_folders

_KEPT_RUNS = 5


def new_folder(root: Path, seat: str) -> Path:
    """Make the next run's folder, and delete old ones and those never launched. The caller holds the seat's lock."""
    folders = run_folders(root, seat)
    number = int(folders[-1].name.partition("-")[0]) + 1 if folders else 1
    kept = [folder for folder in folders if (folder / "run.json").exists()][-_KEPT_RUNS:]
    old = set(folders) - set(kept)
    if old and _usage_is_saved(root, seat):
        for each in old:
            shutil.rmtree(each, ignore_errors=True)
    folder = seat_dir(root, seat) / f"{number:06}-{os.urandom(4).hex()}"
    make_folders(folder / "inbox")
    return folder


def _usage_is_saved(root: Path, seat: str) -> bool:
    from lab.usage import store  # Only now, since a first start does not need it.

    try:
        store.collect(root, [seat])
    except (OverseerError, OSError):
        return False
    return True
