"""A repository's worktrees, as git lists them."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from lab.roots import checkout_of, common_git_dir, is_git_top
from lab.system import git
from lab.system.stamps import MISSING, Stamp, is_older, stamp_of


@dataclass(frozen=True)
class Worktree:
    path: Path
    branch: str | None
    """None while HEAD is detached."""
    head: str | None
    """None before the branch's first commit."""
    locked: bool
    missing: bool
    main: bool


_last_listed: dict[Path, tuple[list[Worktree], dict[str, Stamp]]] = {}


def list_worktrees(root: Path, timeout: float = 30) -> list[Worktree]:
    """List the worktrees, the main checkout first. Return [] if `root` is no repository; raise if that is unknown."""
    if not _is_repository(root):
        return []
    if (last := _last_listed.get(root)) and _stamps(root, last[0]) == last[1]:
        return list(last[0])
    began, trees = time.time(), _ask_git(root, timeout)
    stamps = _stamps(root, trees)
    if all(stamp == MISSING or is_older(stamp, began) for stamp in stamps.values()):
        _last_listed[root] = trees, stamps
    return list(trees)


def _stamps(root: Path, trees: Sequence[Worktree]) -> dict[str, Stamp]:
    """Of the files of which one changes whenever the list does."""
    common = common_git_dir(root)
    linked, own = linked_git_dirs(common), ("HEAD", "locked", "gitdir", "reftable/tables.list")
    paths = [f"{folder}/{name}" for folder in (common, *linked) for name in own]
    paths += [f"{common}/{name}" for name in ("config", "packed-refs", "worktrees")]
    paths += [f"{common}/refs/heads/{tree.branch}" for tree in trees if tree.branch]
    paths += [f"{tree.path}/.git" for tree in trees if not tree.main]
    return {path: stamp_of(path) for path in paths}


def _ask_git(root: Path, timeout: float) -> list[Worktree]:
    command = ("worktree", "list", "--porcelain")
    done = git.run(root, *command, "-z", timeout=timeout)
    if done.returncode == git.WRONG_USAGE:  # Git before 2.36 has no -z.
        listing = git.git(root, *command, timeout=timeout).replace("\n", "\0")
    else:
        listing = git.output(root, done)
    entries = [dict(line.partition(" ")[::2] for line in block.split("\0")) for block in listing.split("\0\0") if block]
    common = common_git_dir(root)
    if len(linked_git_dirs(common)) >= len(entries):
        list(linked_worktrees(root))  # Git leaves out, without a word, a worktree whose record it may not read.
    listed_as_git_dir = entries[0]["worktree"] == str(common)  # As a submodule's checkout is.
    if "bare" in entries[0] or (listed_as_git_dir and any(entry["worktree"] == str(root) for entry in entries[1:])):
        linked = sorted(entries[1:], key=lambda entry: entry["worktree"] != str(root))
        return [_worktree(entry, entry["worktree"] == str(root)) for entry in linked]
    if listed_as_git_dir:
        entries[0]["worktree"] = str(root)
    return [_worktree(entry, entry is entries[0]) for entry in entries]


def worktree_folders(root: Path) -> list[Worktree]:
    """List where the linked worktrees are, without branches and heads. It starts no git, since every look asks."""
    linked = linked_worktrees(root) if _is_repository(root) else ()
    return [Worktree(path, None, None, (own / "locked").exists(), _missing(path), main=False) for own, path in linked]


def linked_worktrees(root: Path) -> Iterator[tuple[Path, Path]]:
    """Yield git's own folder for each linked worktree, and that worktree's path. Raise if one cannot be read."""
    for git_dir in sorted(linked_git_dirs(common_git_dir(root))):
        with suppress(FileNotFoundError, NotADirectoryError):
            yield git_dir, checkout_of(git_dir)


def _is_repository(root: Path) -> bool:
    if ".git" not in os.listdir(root):
        return False
    if not is_git_top(root):  # Git would go on upwards, and answer for some other repository.
        raise git.GitError("not a repository that git can read", "Repair or remove it", path=root / ".git")
    return True


def linked_git_dirs(common: Path) -> list[Path]:
    """Return the folders in which git keeps each linked worktree's HEAD."""
    try:
        return list((common / "worktrees").iterdir())
    except FileNotFoundError:
        return []


def _worktree(entry: dict[str, str], main: bool) -> Worktree:
    path, head = Path(entry["worktree"]), entry.get("HEAD", "")
    branch = entry.get("branch", "").removeprefix("refs/heads/")
    return Worktree(path, branch or None, head if head.strip("0") else None, "locked" in entry, _missing(path), main)


def _missing(path: Path) -> bool:
    """Whether the worktree's folder is gone. Git's `prunable` is wrong for locked and for unreadable worktrees."""
    try:
        os.lstat(f"{path}/.git")
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False
