"""What a task's worktree holds that is in no commit."""

import hashlib
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from lab.errors import OverseerError
from lab.formats.patterns import matching
from lab.repository.status import standing
from lab.roots import is_git_top
from lab.system import git
from lab.system.files import MIB, read_bytes
from lab.work import Work

_CACHE_TAG = "CACHEDIR.TAG"
_CACHE_SIGNATURE = b"Signature: 8a477f597d28d172789f06886806bc55"
_KNOWN_CACHES = frozenset((".pytest_cache", ".ruff_cache", ".mypy_cache", ".DS_Store"))


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def link_digest(target: str) -> str:
    return hashlib.sha256(b"link to " + os.fsencode(target)).hexdigest()


def is_our_copy(work: Work, path: str) -> bool:
    """Whether this is a file or link that we copied in, still unchanged."""
    if path not in work.copies:
        return False
    file = work.worktree / path
    if file.is_symlink():
        return link_digest(os.readlink(file)) == work.copies[path]
    return file.is_file() and file_digest(file) == work.copies[path]


def is_disposable(path: str, patterns: Sequence[str]) -> bool:
    """Whether `work.disposable` covers `path`."""
    return matching(path, patterns) is not None


def cache_folders(worktree: Path, untracked: Iterable[str]) -> tuple[str, ...]:
    """The folders, each with its final slash, that one of these files marks as a cache (bford.info/cachedir)."""
    tags = (path for path in untracked if path.endswith(f"/{_CACHE_TAG}"))
    return tuple(tag.removesuffix(_CACHE_TAG) for tag in tags if _has_signature(worktree / tag))


def _has_signature(tag: Path) -> bool:
    try:
        return read_bytes(tag, MIB).startswith(_CACHE_SIGNATURE)
    except (OverseerError, OSError):
        return False


def is_cache(path: str, tagged: tuple[str, ...]) -> bool:
    """Whether an untracked file is in one of the `tagged` folders, or is a well-known tool's cache."""
    return path.startswith(tagged) or not _KNOWN_CACHES.isdisjoint(path.split("/"))


def changes(folder: Path, *options: str) -> list[tuple[str, str]]:
    """Git's two-letter state and the path of each changed or untracked file, whatever the user's settings hide."""
    return standing(folder, *options).changes


def uncommitted(work: Work, disposable: Sequence[str], states: Sequence[tuple[str, str]] | None = None) -> list[str]:
    """The files that stand between a worktree and "all work is committed". `states` are its `changes`."""
    states = changes(work.worktree) if states is None else states
    caches = cache_folders(work.worktree, [path for state, path in states if state == "??"])
    return [
        path
        for state, path in states
        if state != "??" or not (is_our_copy(work, path) or is_disposable(path, disposable) or is_cache(path, caches))
    ]


def head_of(work: Work) -> str | None:
    return git.head_of(work.worktree) if is_git_top(work.worktree) else None


def changed_files(work: Work) -> list[str]:
    """Tracked files only: running the tests may well leave others behind."""
    return [path for state, path in changes(work.worktree) if state != "??"]


def is_at(work: Work, commit: str | None) -> bool:
    """Whether the worktree is this commit, with no tracked file changed."""
    return commit is not None and head_of(work) == commit and not changed_files(work)
