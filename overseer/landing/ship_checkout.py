"""The checkout in which a task's ship steps run: the merged commit, `work.copy` and `setup`."""

from dataclasses import replace
from pathlib import Path

from lab import jobs
from lab.errors import OverseerError
from lab.lifecycle.assignments import SHIP_CHECKOUT, SHIP_SETUP, ship_setup
from lab.repository.remotes import base_remote
from lab.repository.worktrees import list_worktrees
from lab.roots import is_git_top
from lab.settings import Settings
from lab.system import git, git_guard
from lab.text import one_line
from lab.work import Work, copying
from lab.work.checkout import changed_files, head_of
from lab.work.half_checkouts import checked, clear_half_checkout
from observe.ledger.pending import note_written
from observe.sources.worktrees import worktree_row
from overseer.work import worktree
from overseer.work.base import fetch_branch, hold_git
from overseer.work.confining import start_check


def folder_for(work: Work) -> Path:
    """Steps that an earlier release began in the task's worktree go on there, where they have left their files."""
    begun_there = work.shipment.runs and not work.shipment.own_checkout and is_git_top(work.worktree)
    return work.worktree if begun_there else work.ship_checkout


def prepare(settings: Settings, work: Work, first: bool) -> str | None:
    """Return the commit that the checkout is at once it is ready, or None while its setup runs.

    After the first step it may hold more: what a step has made or committed, or a person's repair.
    """
    root, config = settings.root, settings.config.work
    there = replace(work, worktree=folder_for(work), copies={})
    commit = _check_out(settings, there, first)
    if there.worktree == work.worktree:
        return commit
    setup = ship_setup(root, work)
    if not (setup and setup.status in ("passed", "running")) and (first or config.setup):
        names = copying.matches(root, config.copy_)
        copying.apply(there.worktree, copying.plan(root, replace(there, base_commit=commit), names))
        setup = start_check(settings, there, SHIP_SETUP, config.setup, "setup for shipping") if config.setup else None
    return None if setup and setup.status == "running" else commit


def _check_out(settings: Settings, work: Work, first: bool) -> str:
    root, merge, folder = settings.root, work.shipment.merged, work.worktree
    assert merge
    if not (merge.shipped and git.commit_of(root, merge.shipped)):
        fetch_branch(root, str(work.base), base_remote(settings))
    if not (merge.shipped and git.commit_of(root, merge.shipped)):
        raise OverseerError(f"the merged commit {merge.shipped or ''} cannot be fetched", "Check the git remote")
    earlier = jobs.settled(root, work.key, SHIP_CHECKOUT)
    if not is_git_top(folder):
        options = ["--force", "--force", "--detach", str(folder), merge.shipped]
        with hold_git(root):
            job = worktree.add(settings, work.key, SHIP_CHECKOUT, root, folder, options)
    else:
        clear_half_checkout(folder, earlier)
        here, is_whole = head_of(work), bool(earlier and earlier.status == "passed")
        if here and (here == merge.shipped and is_whole if first else git.is_ancestor(root, merge.shipped, here)):
            return here
        if files := changed_files(work):
            cause = f"{folder} has uncommitted changes, so it is not the merged commit"
            raise OverseerError(f"{cause}: {one_line(', '.join(files), 300)}", "Commit or restore them")
        commands = checked(["git", "checkout", "--quiet", "--detach", "--no-overwrite-ignore", merge.shipped])
        timeout, guard = settings.config.work.command_timeout, git_guard.variables_for(folder)
        job = jobs.wait(jobs.start(root, work.key, SHIP_CHECKOUT, commands, folder, timeout, guard))
    job.require("the merged commit could not be checked out")
    for row in (worktree_row(tree) for tree in list_worktrees(root) if tree.path == folder):
        note_written(root, row.key, row.revision)
    return merge.shipped
