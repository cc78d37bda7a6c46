"""Undoing what git wrote before a checkout of ours failed, as on a full disk. It would pass for a person's edits."""

import math
import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from lab import jobs
from lab.system import git
from lab.system.files import make_folders
from lab.system.installation import python_module
from lab.work.checkout import changes

MOVE_BASE = "merge"
"""The name of the job that moves the base."""
TRIAL_CHECKOUT = "trial-checkout"
"""The name of the job that puts a task's worktree at another commit."""
_CLEARED = "cleared"


def checked(checkout: Sequence[str]) -> list[Sequence[str]]:
    """Return a job's commands that run `git checkout`, and fail if it did not write every file whole.

    Git itself then only prints an error: it moves HEAD, and exits with 0.
    """
    return [
        checkout,
        ["sh", "-c", 'git diff-files --quiet --ignore-submodules=dirty || exec "$@"', "sh", *python_module(__name__)],
    ]


def needs_clearing(job: jobs.Job | None) -> bool:
    return job is not None and job.status in ("failed", "lost") and not (job.folder / _CLEARED).exists()


def clear_half_checkout(folder: Path, job: jobs.Job | None) -> None:
    """Undo a failed job's changes in `folder`, once. Raise if that fails, so that no other checkout begins.

    A file is undone only if the commit that was being checked out changes it, it was written while the job ran, and it
    holds only the start of that commit's version.
    A person's edit can look just like that, so each is copied to `set-aside` in the job's folder first.
    A missing file that the commit changes is put back if its folder last changed while the job ran.
    """
    job = job and jobs.wait(job)
    if not (job and needs_clearing(job)):
        return
    if commit := _target(folder, job):
        for name, state in _half_written(folder, job, commit).items():
            path, kept = folder / name, job.folder / "set-aside" / name
            make_folders(kept.parent)
            if os.path.lexists(path) and not kept.is_symlink():
                shutil.copy2(path, kept, follow_symlinks=False)
            if state == "??":
                path.unlink()
            else:
                restore = ("restore", "--source=HEAD", "--staged", "--worktree", "--", f":(literal){name}")
                git.git(folder, "-c", "core.hooksPath=/dev/null", *restore)
    (job.folder / _CLEARED).touch()


def _target(folder: Path, job: jobs.Job) -> str | None:
    """Return the commit that a job checks out. The last word of its first command, but for `--`, names it."""
    return git.commit_of(folder, next(word for word in reversed(job.commands[0]) if word != "--"))


def _half_written(folder: Path, job: jobs.Job, commit: str) -> dict[str, str]:
    """Return git's two-letter state of each file to undo."""

    def differing(*args: str) -> set[str]:
        return set(git.git(folder, "diff", "--name-only", "--no-renames", "-z", *args, commit, "--").split("\0"))

    before = git.commit_of(folder, "HEAD")
    if before == commit:  # Git moves HEAD if it could write its index, though not a file. The reflog may be off.
        before = git.run(folder, "rev-parse", "--verify", "--quiet", "HEAD@{1}").stdout.strip()
    brought, staged_otherwise = differing(before or "HEAD"), differing("--cached")
    began = (job.folder / "job.json").stat().st_mtime
    # Of a job that was lost, nothing says when it ended. A merge leaves a file that is missing to the next merge.
    ended = job.ended_at or (0 if job.status == "lost" and "--ff-only" in job.commands[0] else math.inf)

    def is_ours(name: str, state: str) -> bool:
        path = folder / name
        if state[0] not in " ?" and name in staged_otherwise:
            return False
        if not os.path.lexists(path):
            changed_at = next(each for each in path.parents if each.exists()).stat().st_ctime
            return began <= changed_at <= ended or os.path.lexists(job.folder / "set-aside" / name)
        if not (path.is_symlink() or path.is_file()):
            return False
        content = os.fsencode(os.readlink(path)) if path.is_symlink() else path.read_bytes()
        if os.path.lexists(job.folder / "set-aside" / name) and _begins_with(folder, f"HEAD:{name}", content):
            return True  # Undoing it met a full disk too.
        written_then = began <= path.lstat().st_ctime <= (job.ended_at or math.inf)
        return written_then and _begins_with(folder, f"{commit}:{name}", content)

    return {name: state for state, name in changes(folder) if name in brought and is_ours(name, state)}


def _begins_with(folder: Path, blob: str, content: bytes) -> bool:
    return not git.run(folder, "cat-file", "-e", blob).returncode and git.blob(folder, blob).startswith(content)


def _refuse_short_files(folder: Path, job: jobs.Job) -> None:
    """Fail the running job for a file that its checkout left missing or short. Other edits may be carried along."""
    commit = _target(folder, job)
    for name in _half_written(folder, job, commit) if commit else ():
        path = folder / name
        if not os.path.lexists(path) or path.lstat().st_size < len(git.blob(folder, f"{commit}:{name}")):
            sys.exit(f"git could not write all of {name}. Is the disk full?")


if __name__ == "__main__":
    running = jobs.read(Path(os.environ["OVERSEER_JOB"]))
    assert running
    _refuse_short_files(Path.cwd(), running)
