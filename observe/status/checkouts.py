"""What only git can tell. This is the slow part of a status, and it takes no lock."""

import os
from collections.abc import Sequence
from pathlib import Path

from lab import git
from lab.roots import is_git_top
from lab.tasks import stores
from lab.work import Work
from lab.work.checkout import changes, uncommitted
from lab.worktrees import Worktree
from observe.status.model import WorktreeStatus


def uncommitted_tasks(root: Path) -> int | None:
    """None outside a repository."""
    if not is_git_top(root):
        return None
    folders = [folder.name for store in stores(private=False) for folder in store.folders(root) if folder.exists()]
    paths = [path for _, path in changes(root, "--", *folders)] if folders else []
    held = (path for path in paths if any(store.holds(path) for store in stores(private=False)))
    return len(set(map(os.path.basename, held)))  # A task that was moved is listed in both places.


def worktree_status(tree: Worktree, work: Work | None, base: str | None, disposable: Sequence[str]) -> WorktreeStatus:
    dirty = ahead = None
    if not tree.missing:
        dirty = len(uncommitted(work, disposable) if work else changes(tree.path))
        if tree.head and (base := work.base if work else base):
            patterns = (f"refs/heads/{base}", f"refs/remotes/*/{base}")
            if tips := git.git(tree.path, "for-each-ref", "--format=%(objectname)", *patterns).split():
                ahead = int(git.git(tree.path, "rev-list", "--count", tree.head, "--not", *tips, "--"))
    return WorktreeStatus(tree.path, tree.branch, work.task if work else None, tree.locked, tree.missing, dirty, ahead)
