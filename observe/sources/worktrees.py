"""`worktree:` rows, the main checkout's among them."""

import os
from contextlib import suppress
from functools import partial
from pathlib import Path

from lab.repository.worktrees import Worktree, linked_git_dirs, list_worktrees
from lab.roots import common_git_dir
from lab.settings import Settings
from observe.reading import Reading, Source, Watch
from observe.rows import Row, make_row
from observe.sources._local import GIT_DEADLINE, LocalSource


def sources(root: Path, settings: Settings) -> list[Source]:
    return [LocalSource("worktrees", partial(_look, root), partial(_watches, root))]


def worktree_row(tree: Worktree) -> Row:
    state = {"branch": tree.branch, "head": tree.head, "locked": tree.locked, "missing": tree.missing}
    summary = f"{tree.branch or 'detached'} at {tree.head[:8]}" if tree.head else f"{tree.branch} with no commit"
    summary += "".join(f", {flag}" for flag in ("locked", "missing") if state[flag])
    facts = {"path": str(tree.path), "main": tree.main, **state}
    return make_row(f"worktree:{tree.path}", "worktrees", summary, facts, meaning=state)


def record_watches(root: Path) -> list[Watch]:
    """Where git notes that a worktree was added, moved, locked, switched or removed."""
    folders = []
    with suppress(OSError, RuntimeError):  # The read reports it. RuntimeError is pathlib's word for a link loop.
        common = common_git_dir(root)
        folders += [common, common / "worktrees"]
        folders += linked_git_dirs(common)
    # Never recursive: each of these may hold a submodule's objects.
    return [Watch(folder, recursive=False) for folder in folders]


def _look(root: Path) -> Reading:
    return Reading([worktree_row(tree) for tree in list_worktrees(root, GIT_DEADLINE)])


def _watches(root: Path) -> list[Watch]:
    records = record_watches(root)
    branches = [Watch(watch.folder / "refs/heads") for watch in records[:1]]
    tables = [Watch(watch.folder / "reftable") for watch in records]
    return records + branches + [watch for watch in tables if os.path.isdir(watch.folder)]
