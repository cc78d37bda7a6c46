"""Merging into the local base branch. The commit is made aside, so a checkout sees only a fast-forward."""

import math
from contextlib import suppress
from pathlib import Path

from lab import git, jobs
from lab.errors import OverseerError
from lab.settings import Settings
from lab.text import one_line
from lab.work import Work
from lab.work.shipment import Condition
from lab.worktrees import list_worktrees

_JOB = "merge"
_WRONG_USAGE = 129


def base_tip(root: Path, work: Work) -> str:
    if not (tip := git.commit_of(root, f"refs/heads/{work.base}")):
        raise OverseerError(f"there is no local branch {work.base} to merge into", "Create it, or set ship.server")
    return tip


def conflicts(root: Path, work: Work, head: str) -> Condition:
    try:
        tree, files = _merged_tree(root, base_tip(root, work), head)
    except OverseerError as error:
        return Condition("conflicts", "unknown", str(error))
    if not tree:
        return Condition("conflicts", "missing", f"it conflicts with {work.base}: {one_line(', '.join(files), 300)}")
    return Condition("conflicts", "met", f"it merges cleanly into {work.base}")


def _merged_tree(root: Path, base: str, head: str) -> tuple[str | None, list[str]]:
    """The tree, or else the files that conflict."""
    if git.is_ancestor(root, base, head):
        return f"{head}^{{tree}}", []
    done = git.run(root, "merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", base, head, timeout=300)
    if done.returncode == 1 and done.stdout:
        return None, list(filter(None, done.stdout.split("\0")[1:]))
    if done.returncode == _WRONG_USAGE or "unknown rev" in done.stderr:
        raise OverseerError("the base has moved on, and merging then needs git 2.38", "Upgrade git, or merge by hand")
    return git.output(root, done).rstrip("\0"), []


def merged_commit(settings: Settings, work: Work, head: str) -> str:
    """The commit that the base is to move to."""
    root, squash = settings.root, settings.config.ship.method == "squash"
    base = base_tip(root, work)
    if not squash and git.is_ancestor(root, base, head):
        return head
    if not (tree := _merged_tree(root, base, head)[0]):
        raise OverseerError(f"{work.base} has just moved, and now conflicts", "Run this again")
    title = f"{one_line(work.title, 200)} ({work.task})"
    how = ("-m", title) if squash else ("-p", head, "-m", f"Merge {title}")
    return git.git(root, "commit-tree", tree, "-p", base, *how)


def settle(root: Path, work: Work) -> None:
    """Wait for a move of the base that outlived the command which began it."""
    if job := jobs.latest(root, work.key, _JOB):
        jobs.wait(job)


def clear_half_checkout(folder: Path, job: jobs.Job | None) -> None:
    """Remove what a job wrote before it failed, as on a full disk. Git would take those files for a person's edits.

    The job's last word is the commit that it was checking out. Only a file that was written while it ran, and that
    holds nothing but the start of that commit's version, is removed.
    """
    if not job or job.status == "passed":
        return
    commit, began = job.commands[-1][-1], (job.folder / "job.json").stat().st_mtime
    diffs = (git.run(folder, "diff-index", "--name-only", "-z", *side, commit, "--") for side in ([], ["--cached"]))
    for name in {name for diff in diffs for name in diff.stdout.split("\0")[:-1]}:
        with suppress(OSError, git.GitError):
            written_then = began <= (path := folder / name).lstat().st_ctime <= (job.ended_at or math.inf)
            if written_then and git.blob(folder, f"{commit}:{name}").startswith(path.read_bytes()):
                path.unlink()


def move_base(settings: Settings, work: Work, commit: str) -> None:
    """As a job, so that a kill of this command cannot leave half a checkout. Git refuses to overwrite any edit."""
    root, ref = settings.root, f"refs/heads/{work.base}"
    if holder := next((tree.path for tree in list_worktrees(root) if tree.branch == work.base), None):
        clear_half_checkout(holder, jobs.latest(root, work.key, _JOB))
        command = ["git", "merge", "--quiet", "--ff-only", "--no-autostash", "--no-overwrite-ignore", commit]
    else:  # Unlike update-ref, this spares a branch that is being rebased.
        command = [
            "git",
            "fetch",
            "--quiet",
            "--no-write-fetch-head",
            "--no-recurse-submodules",
            ".",
            f"{commit}:{ref}",
        ]
    job = jobs.wait(jobs.start(root, work.key, _JOB, [command], holder or root, settings.config.work.command_timeout))
    if not git.is_ancestor(root, commit, ref):
        said = one_line(job.last_lines(1500).partition("\n")[2], 600) or job.cause
        cause = f"{work.base} in {holder or root} could not take the merge: {said}"
        raise OverseerError(cause, "Nothing was merged. Clear that away, then run `overseer merge` again")
