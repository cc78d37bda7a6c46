"""Putting a task's worktree at another commit, so that neither a kill nor a full disk leaves half a checkout."""

from pathlib import Path

from lab import jobs
from lab.roots import is_git_top
from lab.system import git, git_guard
from lab.work import Work
from lab.work.half_checkouts import TRIAL_CHECKOUT, checked, clear_half_checkout
from lab.work.notes import load_notes

_TIMEOUT = 3600


def settle(root: Path, work: Work) -> None:
    """Wait for the last checkout, and undo it if it failed half way."""
    if (earlier := jobs.latest(root, work.key, TRIAL_CHECKOUT)) and is_git_top(work.worktree):
        clear_half_checkout(work.worktree, earlier)


def check_out(root: Path, work: Work, *target: str) -> None:
    """Check out `target` in a job, so that a kill cannot leave half a checkout. Git overwrites no edit."""
    settle(root, work)
    command = ["git", "-c", "core.hooksPath=/dev/null", "checkout", "--quiet", "--no-overwrite-ignore", *target, "--"]
    # With git's usual words in the reflog, `prune` would take a merge that never landed for someone's lost commit.
    env = {"GIT_REFLOG_ACTION": "overseer: verify a merge", **git_guard.variables_for(work.worktree)}
    job = jobs.wait(jobs.start(root, work.key, TRIAL_CHECKOUT, checked(command), work.worktree, _TIMEOUT, env))
    job.require(f"{work.worktree} could not be put at {target[-1]}")


def leave_trial(root: Path, work: Work) -> None:
    """Put the worktree back on its branch, if an earlier release has left it at a merge to verify."""
    settle(root, work)
    trial = load_notes(root, work.task).trial
    if not (trial and trial.commit and work.branch and is_git_top(work.worktree)) or work.shipment.merged:
        return
    if git.commit_of(work.worktree, "HEAD") != trial.commit or git.current_branch(work.worktree):
        return
    check_out(root, work, work.branch)
