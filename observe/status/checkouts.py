"""The parts of a status that need git: uncommitted files and unmerged commits. They are slow, and take no lock."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from lab import state
from lab.repository import PLAN_BRANCH, remembered
from lab.repository.remotes import usual_remote
from lab.repository.worktrees import Worktree
from lab.roots import is_git_top
from lab.settings import Settings
from lab.system import git
from lab.tasks import changes as task_changes
from lab.work import Work
from lab.work.checkout import changes, uncommitted
from observe.model import WorktreeStatus


def uncommitted_tasks(root: Path) -> int | None:
    """Count the tasks with uncommitted changes, or return None outside a repository."""
    return task_changes.uncommitted_tasks(root) if is_git_top(root) else None


class Ahead:
    """Counts the commits that each worktree has beyond its base, with two calls of git for all on one base."""

    def __init__(self, root: Path, bases: Mapping[Worktree, str | None]) -> None:
        self._root, self._bases, self._parents = root, bases, dict[str, dict[str, list[str]] | None]()

    def of(self, tree: Worktree) -> int | None:
        if not (tree.head and (base := self._bases[tree])):
            return None
        if base not in self._parents:
            self._parents[base] = self._read(base)
        if (parents := self._parents[base]) is None:
            return None
        seen, left = set(), [tree.head]
        while left:
            if (commit := left.pop()) in parents and commit not in seen:
                seen.add(commit)
                left += parents[commit]
        return len(seen)

    def _read(self, base: str) -> dict[str, list[str]] | None:
        patterns = (f"refs/heads/{base}", f"refs/remotes/*/{base}")
        if not (tips := git.git(self._root, "for-each-ref", "--format=%(objectname)", *patterns).split()):
            return None
        heads = [tree.head for tree, each in self._bases.items() if tree.head and each == base]
        listed = git.git(self._root, "rev-list", "--parents", "--ignore-missing", *heads, "--not", *tips, "--")
        return {commit: parents for commit, *parents in map(str.split, listed.splitlines())}


def worktree_status(tree: Worktree, work: Work | None, ahead: Ahead, disposable: Sequence[str]) -> WorktreeStatus:
    dirty = commits = None
    if not tree.missing:
        states = remembered.changes(tree.path, tree.head)
        states = changes(tree.path) if states is None else states
        dirty, commits = len(uncommitted(work, disposable, states) if work else states), ahead.of(tree)
    task = work.task if work else None
    return WorktreeStatus(tree.path, tree.branch, task, tree.locked, tree.missing, dirty, commits)


def unpushed(settings: Settings) -> dict[str, int]:
    """Count how far the bases of the last merges here are ahead of their remote."""
    root = settings.root
    last = "SELECT work FROM tasks WHERE work NOT NULL AND pruned_at > 0 ORDER BY pruned_at DESC LIMIT 10"
    works = [] if settings.config.ship.forge else [json.loads(work) for (work,) in state.query(root, last)]
    bases = {work["base"] for work in works if work["shipment"]["merge"] and not work["base"].startswith(PLAN_BRANCH)}
    remote = usual_remote(root) if bases else None
    counts = {}
    for base in sorted(bases) if remote else ():
        assert remote
        done = git.run(root, "rev-list", "--count", f"{remote.ref(base)}..refs/heads/{base}", "--")
        counts[base] = 0 if done.returncode else int(done.stdout)
    return {base: ahead for base, ahead in counts.items() if ahead}
