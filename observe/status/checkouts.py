"""The parts of a status that need git: uncommitted files and unmerged commits. They are slow, and take no lock."""

from collections.abc import Sequence
from pathlib import Path

from lab.repository.worktrees import Worktree
from lab.roots import is_git_top
from lab.system import git
from lab.tasks import changes as task_changes
from lab.work import Work
from lab.work.checkout import changes, uncommitted
from observe.model import WorktreeStatus


def uncommitted_tasks(root: Path) -> int | None:
    """Count the tasks with uncommitted changes, or return None outside a repository."""
    return task_changes.uncommitted_tasks(root) if is_git_top(root) else None


def worktree_status(tree: Worktree, work: Work | None, base: str | None, disposable: Sequence[str]) -> WorktreeStatus:
    dirty = ahead = None
    if not tree.missing:
        dirty = len(uncommitted(work, disposable) if work else changes(tree.path))
        base = work.base if work else base
        if tree.head and base:
            patterns = (f"refs/heads/{base}", f"refs/remotes/*/{base}")
            if tips := git.git(tree.path, "for-each-ref", "--format=%(objectname)", *patterns).split():
                ahead = int(git.git(tree.path, "rev-list", "--count", tree.head, "--not", *tips, "--"))
    return WorktreeStatus(tree.path, tree.branch, work.task if work else None, tree.locked, tree.missing, dirty, ahead)
