"""Merging into the local base branch. The commit is made aside, so a checkout sees only a fast-forward."""

import os
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

from lab import jobs
from lab.errors import OverseerError
from lab.repository import merges
from lab.repository.worktrees import list_worktrees
from lab.sandbox.layout import is_used
from lab.settings import Settings
from lab.system import git, git_guard
from lab.tasks.carrying import carrying_task_edits
from lab.work import Work
from lab.work.half_checkouts import MOVE_BASE, clear_half_checkout
from lab.work.handovers import load_handover
from lab.work.ship_rules import config_for
from observe.ledger.pending import note_known
from observe.sources.worktrees import worktree_row
from overseer.work.messages import commit_message, make_commit

_IF_STILL_ON = '[ "$(git symbolic-ref -q HEAD)" = "$0" ] && exec "$@"; echo "it has just switched branch"; exit 1'


def base_tip(root: Path, work: Work) -> str:
    if not (tip := git.commit_of(root, f"refs/heads/{work.base}")):
        raise OverseerError(f"there is no local branch {work.base} to merge into", "Create it, or set ship.server")
    return tip


def merged_commit(settings: Settings, work: Work, head: str, base: str, tree: str | None = None) -> str:
    """The commit that the base is to move to from the commit `base`. Its `tree` is worked out, unless it is given."""
    root, squash = settings.root, config_for(settings.config, work).ship.method == "squash"
    if not squash and git.is_ancestor(root, base, head):
        return head
    tree = tree or merges.merged(root, base, head).tree
    if not tree:
        raise OverseerError(f"{work.base} has just moved, and now conflicts", "Run this again")
    message = commit_message(settings, work, head, base, squash)
    return make_commit(root, tree, [base] if squash else [base, head], message)


def move_base(settings: Settings, work: Work, commit: str, job_name: str = MOVE_BASE) -> None:
    """Move the base to `commit`, in a job so that a kill cannot leave half a checkout. Git overwrites no edit."""
    root, ref = settings.root, f"refs/heads/{work.base}"
    tree = next((tree for tree in list_worktrees(root) if tree.branch == work.base), None)
    holder, handover = tree.path if tree else None, load_handover(root, work.task)
    if tree and handover and handover.state == "open":  # The autopilot's merge is no news for the overseer.
        note_known(root, [worktree_row(replace(tree, head=commit))])
    if holder:
        clear_half_checkout(holder, jobs.latest(root, work.key, job_name))
        merge = ("git", "merge", "--quiet", "--ff-only", "--no-autostash", "--no-overwrite-ignore", commit)
        command = ["sh", "-c", _IF_STILL_ON, ref, *merge]
    else:  # Unlike update-ref, this spares a branch that is being rebased.
        options = ("--quiet", "--no-write-fetch-head", "--no-recurse-submodules")
        command = ["git", "fetch", *options, ".", f"{commit}:{ref}"]
    timeout = settings.config.work.command_timeout
    # A hook may be one that this very merge brings, or may run what it brings.
    no_hooks = (
        git_guard.as_variables({"core.hooksPath": os.devnull}, os.environ) if holder and is_used(settings) else {}
    )
    env = git_guard.variables_for(holder or root) or no_hooks
    with carrying_task_edits(root, holder, commit) if holder else nullcontext():
        job = jobs.wait(jobs.start(root, work.key, job_name, [command], holder or root, timeout, env))
        if not git.is_ancestor(root, commit, ref):
            cause = f"{work.base} in {holder or root} could not take the merge: {job.complaint}"
            again = f"run {work.task}" if handover and handover.state == "open" else f"merge {work.task}"
            raise OverseerError(cause, f"It is unchanged. Clear that away, then run `overseer {again}`")
