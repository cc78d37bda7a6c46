"""Undoing what a merged task brought, by code. The caller holds the work of the task that reverts it."""

from pathlib import Path

from lab import jobs
from lab.errors import OverseerError
from lab.repository import merges
from lab.settings import Settings
from lab.system import git, git_guard
from lab.tasks.changes import set_status
from lab.text import one_line
from lab.work import Work, load_work, save_work
from overseer.changes import Change, change_of
from overseer.work import task_of, worktree
from overseer.work.messages import make_commit


def merged_change(settings: Settings, task: str) -> Change:
    work = load_work(settings.root, task)
    if not (work and work.shipment.merged):
        raise OverseerError(f"{one_line(task, 80)} is not merged, so there is nothing to revert")
    return change_of(settings, work)


def undone(root: Path, change: Change, tip: str) -> merges.Merged:
    """Apply a change backwards to `tip`. It goes by trees, so it does not matter how the change was merged."""
    after = merges.draft_commit(root, change.tree)
    ours, theirs = (merges.draft_commit(root, tree, after) for tree in git.trees_of(root, tip, change.base))
    return merges.merged(root, ours, theirs)


def undo(settings: Settings, work: Work, task: str) -> Work:
    """Do the reserved assignment, and report as a worker would. On a conflict it stays reserved, for a real worker."""
    root, own, start = settings.root, work.reserved, str(work.base_commit)
    assert own
    change = merged_change(settings, task)
    result = undone(root, change, start)
    if not result.tree:
        apply = f"git diff --binary {change.tree} {change.base} | git apply --3way"
        reason = f"Undoing it conflicts with later work in {one_line(', '.join(result.conflicts), 300)}. "
        reason += f"Run `{apply}`, resolve the conflicts so that the later work stays, and commit."
        return save_work(root, work.with_assignment(own.id, reason=reason))
    work, checkout = worktree.check_out(settings, work)
    if checkout:
        checkout.require(worktree.NOT_MADE)
    jobs.settled(root, work.key, "revert")
    head = git.commit_of(root, f"refs/heads/{work.branch}")
    if head and head != start and git.trees_of(root, head)[0] != result.tree:
        reason = f"Someone has begun by hand. Finish undoing `git diff {change.base} {change.tree}`, and commit."
        return save_work(root, work.with_assignment(own.id, reason=reason))
    if head == start:
        head = make_commit(root, result.tree, [start], f"{work.title}\n\nThis reverts {task}, merged at {change.head}.")
        command = ["git", "-c", "core.hooksPath=/dev/null", "merge", "--quiet", "--ff-only", head]
        timeout, guard = settings.config.work.command_timeout, git_guard.variables_for(work.worktree)
        job = jobs.start(root, work.key, "revert", [command], work.worktree, timeout, guard)
        jobs.wait(job).require("the revert could not be checked out")
    if (known := task_of(root, work)).status == "pending":
        set_status(root, known, "in-progress")
    said = {"summary": f"Overseer undid what {task} had changed.", "head": head, "profile": None}
    return save_work(root, work.with_assignment(own.id, state="reported", made_by="code", **said))
