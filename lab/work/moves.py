"""Finding a task's worktree and logs after the project, or a folder above it, has been moved or renamed."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from lab.errors import OverseerError
from lab.roots import checkout_of, common_git_dir, former_paths, is_git_top, linked_checkouts, own_git_dir, state_dir
from lab.system.files import write_whole

_STATE = f"/{state_dir(Path())}/"


def current_worktree(root: Path, recorded: Path, branch: str | None) -> Path:
    """Where the worktree that was at `recorded` is now, or is to be made again. A bootstrap's has no `branch`."""
    is_there = is_git_top if branch else os.path.isdir
    if is_there(recorded):
        return recorded
    listed = _listed_by_git(root, recorded.name, branch) if branch else None
    return listed or _moved(root, recorded, is_there)


def _moved(root: Path, recorded: Path, is_there: Callable[[Path], bool]) -> Path:
    """The path that lies to the root as `recorded` did before the move."""
    for old_root in former_paths(root):
        moved = Path(os.path.normpath(root / os.path.relpath(recorded, old_root)))
        # If the folder that held both is still there, then the project moved alone.
        if is_there(moved) or not os.path.exists(os.path.commonpath([old_root, recorded])):
            return moved
    return recorded


def current_log(root: Path, recorded: str) -> str:
    """Translate a recorded log path to the root's state folder, wherever that is now."""
    _, found, inside = recorded.rpartition(_STATE)
    return f"{root}{_STATE}{inside}" if found else recorded


def reconnect(root: Path, worktree: Path) -> None:
    """Run `git worktree repair` for one of our worktrees, if a move has broken the links between it and git."""
    if not os.path.isfile(worktree / ".git"):
        # Git cannot repair one that was deleted, and would go on holding its branch for the old path.
        for git_dir, listed in _checkouts(root):
            if listed != worktree and not listed.exists() and _moved(root, listed, is_git_top) == worktree:
                write_whole(git_dir / "gitdir", f"{worktree}/.git\n", mode=0o666)
        return
    git_dir = own_git_dir(worktree)
    if not (git_dir / "gitdir").is_file() or checkout_of(git_dir) != worktree.resolve():
        from lab.system import git

        git.git(root, "worktree", "repair", str(worktree))


def reconnect_all(root: Path, recorded: Iterable[Path]) -> None:
    """Reconnect these worktrees and all that git lists, also those whose task no command will open again."""
    listed = (checkout for _, checkout in _checkouts(root))
    for worktree in (*recorded, *listed):
        if os.path.isfile(worktree / ".git"):
            reconnect(root, worktree)


def _listed_by_git(root: Path, name: str, branch: str) -> Path | None:
    """Find the worktree in git's own list, by its branch or, if its HEAD is detached, by its name."""
    with suppress(OSError, OverseerError):
        for git_dir, checkout in _checkouts(root):
            if checkout.name == name and is_git_top(checkout):
                from lab.system import git

                head = git.head_ref(git_dir)
                if head == f"refs/heads/{branch}" or (git_dir.name == name and not head):
                    return checkout
    return None


def _checkouts(root: Path) -> Iterator[tuple[Path, Path]]:
    return linked_checkouts(common_git_dir(root))
