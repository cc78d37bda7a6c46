"""Deleting a worktree so that neither a kill nor a late write loses anything.

The checked files are written down, the folder is moved aside, and only files that are still as written down are
deleted. So a rerun can tell what we have half deleted from what someone has changed.
"""

import os
import stat
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from lab import state
from lab.jobs.outputs import stamp
from lab.work import Work
from overseer.pruning import trash
from overseer.pruning.contents import Inventory, inventory

_REMOVALS = state.Column("tasks", "removal", dict)


def aside(work: Work) -> Path:
    return work.worktree.with_name(f"{work.worktree.name}+pruning")


def _checked(root: Path, work: Work) -> Inventory:
    files: Inventory = (_REMOVALS.load(root, work.key) or {}).get("files", {})
    return files


def set_aside(root: Path, work: Work, files: Inventory, for_trash: Sequence[str]) -> None:
    _REMOVALS.save(root, work.key, {"files": files, "deleting": False, "trash": for_trash})
    work.worktree.rename(aside(work))


def put_back(root: Path, work: Work) -> None:
    """Undo `set_aside`, unless deleting has begun or something has taken the worktree's place."""
    if aside(work).is_dir() and not os.path.lexists(work.worktree):
        removal = _REMOVALS.load(root, work.key)
        if removal and removal["files"] and not removal["deleting"]:
            aside(work).rename(work.worktree)
            forget(root, work)


def written_since(root: Path, work: Work) -> list[str]:
    checked = _checked(root, work)
    return sorted(path for path, now in inventory(aside(work)).items() if checked.get(path) != now)


def delete(root: Path, work: Work, bin: Path) -> None:
    """Delete what was checked, or move it to the trash's `bin`. Anything else stays, with the folders above it."""
    removal, top = _REMOVALS.load(root, work.key) or {"files": {}}, aside(work)
    checked, for_trash = removal["files"], set(removal.get("trash", ()))
    _REMOVALS.save(root, work.key, removal | {"deleting": True})
    for folder, folders, files in os.walk(top, topdown=False):
        if not os.access(folder, os.W_OK):  # Some package managers make their folders read-only.
            os.chmod(folder, stat.S_IRWXU)
        for name in (*files, *folders):  # A link to a folder is listed among the folders.
            path = os.path.join(folder, name)
            with suppress(FileNotFoundError):
                if checked.get(inside := path.removeprefix(f"{top}/")) != stamp(path):
                    continue
                if inside in for_trash:
                    trash.put(path, bin / inside)
                else:
                    os.unlink(path)
        if not os.listdir(folder):
            os.rmdir(folder)


def forget(root: Path, work: Work) -> None:
    _REMOVALS.save(root, work.key, None)
