"""The throwaway worktrees of an errand that has no branch. The caller holds the task's work."""

import os
import shutil
import stat
from dataclasses import replace
from pathlib import Path

from lab import jobs
from lab.repository.worktrees import list_worktrees
from lab.roots import is_git_top
from lab.settings import Settings, load_settings
from lab.system import git
from lab.work import Work, save_work
from lab.work.errands import Errand, save_errand
from overseer.work import worktree
from overseer.work.base import RemoteUnreachable, base_branch, hold_git, starting_point
from overseer.work.errands.kinds import kind_of

_JOB = "checkout"


def checkouts_of(root: Path, errand: Errand, work: Work) -> dict[str, tuple[Path, Path]]:
    """The repository and the folder of each checkout, by its name."""
    return {name: (source, work.worktree / name) for name, source in (errand.projects or {"": root}).items()}


def prepare(settings: Settings, errand: Errand, work: Work) -> Work:
    """Make each checkout anew for each role, so that it finds nothing that another role has left.

    Nothing is copied in, and no setup runs.
    """
    kind_of(errand).check(settings, errand)
    root, checkouts = settings.root, checkouts_of(settings.root, errand, work)
    same_role = len({each.role for each in work.begun[-2:]}) == 1
    if work.prepared and same_role and all(is_git_top(folder) for _, folder in checkouts.values()):
        return work
    if not errand.commits:
        commits = {name: _base(load_settings(source)) for name, (source, _) in checkouts.items()}
        errand = save_errand(root, replace(errand, commits=commits))
    work = save_work(root, replace(work, prepared=False))
    remove(root, errand, work)
    for name, (source, folder) in checkouts.items():
        with hold_git(source):
            job = worktree.add(
                settings, work.key, _JOB, source, folder, ["--detach", str(folder), errand.commits[name]]
            )
        job.require(worktree.NOT_MADE)
    return save_work(root, replace(work, prepared=True))


def _base(settings: Settings) -> str:
    """Reading needs no newest commit, so a remote that does not answer holds nothing up."""
    base = base_branch(settings)
    try:
        return starting_point(settings, base)
    except RemoteUnreachable:
        return starting_point(settings, base, offline=True)


def remove(root: Path, errand: Errand, work: Work) -> None:
    """Delete the folder with all that is in it. It is ours only once `errand.commits` is set."""
    if not errand.commits:
        return
    jobs.settled(root, work.key, _JOB)
    if os.path.lexists(work.worktree):
        for inside, _, _ in os.walk(work.worktree):  # Some package managers make their folders read-only.
            os.chmod(inside, stat.S_IRWXU)
        shutil.rmtree(work.worktree)
    for source, folder in checkouts_of(root, errand, work).values():
        if is_git_top(source) and any(tree.path == folder for tree in list_worktrees(source)):
            with hold_git(source):
                git.git(source, "worktree", "remove", "--force", "--force", "--", str(folder))
