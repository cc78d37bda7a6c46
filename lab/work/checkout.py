"""What a task's worktree holds that is in no commit."""

import hashlib
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from lab import git
from lab.work import Work


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def is_our_copy(work: Work, path: str) -> bool:
    """Whether this is a file that we copied in, still unchanged."""
    file = work.worktree / path
    return path in work.copies and file.is_file() and file_digest(file) == work.copies[path]


def is_disposable(path: str, patterns: Sequence[str]) -> bool:
    """A pattern with no slash names a file or folder at any depth; any other starts at the worktree's top."""
    parts = path.rstrip("/").split("/")
    tops = ["/".join(parts[:length]) for length in range(1, len(parts) + 1)]
    return any(
        fnmatchcase(name, pattern.strip("/"))
        for pattern in patterns
        for name in (tops if "/" in pattern.rstrip("/") else parts)
    )


def changes(folder: Path, *options: str) -> list[tuple[str, str]]:
    """Git's two-letter state and the path of each changed or untracked file, whatever the user's settings hide."""
    fixed = ("--porcelain", "-z", "--no-renames", "--untracked-files=all", "--ignore-submodules=none")
    return [(entry[:2], entry[3:]) for entry in git.git(folder, "status", *fixed, *options).split("\0") if entry]


def uncommitted(work: Work, disposable: Sequence[str]) -> list[str]:
    """The files that stand between a worktree and "all work is committed"."""
    return [
        path
        for state, path in changes(work.worktree)
        if state != "??" or not (is_our_copy(work, path) or is_disposable(path, disposable))
    ]
