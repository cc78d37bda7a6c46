"""Git's answers about a worktree, kept in the cache folder so that looking at many tasks starts few processes.

The gate never reads them: it asks git.
"""

import hashlib
import json
import os
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import platformdirs

from lab.repository.status import standing
from lab.roots import common_git_dir, own_git_dir
from lab.system.files import write_whole
from lab.system.stamps import MISSING, Stamp, is_older, stamp_from, stamp_of

Answer = TypeVar("Answer")

_KINDS = ("changes", "merge", "forward")
_USERS_FILES = (".gitconfig", ".config/git/ignore")
_MOST_FILES = 2000
"""In a larger worktree, git is quicker to look at every file than we are."""


def answer(worktree: Path, kind: str, question: Sequence[str], ask: Callable[[], Answer]) -> Any:
    """Return, as JSON would, the answer to a question that always has the same one."""
    known = _load(worktree, kind)
    if known.get("question") == list(question):
        return known["answer"]
    _save(worktree, kind, {"question": question, "answer": (found := ask())})
    return found


def changes(worktree: Path, head: str | None) -> list[tuple[str, str]] | None:
    """Git's state and the path of each changed or untracked file, if the worktree is small and at the commit `head`."""
    known, began = _load(worktree, "changes"), time.time()
    if known.get("is_large") or os.path.lexists(worktree / ".gitmodules"):
        return None
    if known and known["head"] == head and known["files"] == _digest(_stamps(worktree, set(known["ignored"]))):
        return [(state, path) for state, path in known["changes"]]
    if not known and _is_large(worktree):
        _save(worktree, "changes", {"is_large": True})
        return None
    at, _, entries = standing(worktree, "--ignored=matching")
    ignored = [path.rstrip("/") for state, path in entries if state == "!!"]
    found = [each for each in entries if each[0] != "!!"]
    stamps = _stamps(worktree, set(ignored))
    if len(stamps) > _MOST_FILES:
        _save(worktree, "changes", {"is_large": True})
    elif all(stamp == MISSING or is_older(stamp, began) for stamp in stamps.values()):
        _save(worktree, "changes", {"head": at, "files": _digest(stamps), "ignored": ignored, "changes": found})
    return found if at == head else None


def forget(worktree: Path) -> None:
    for kind in _KINDS:
        with suppress(OSError):
            _file(worktree, kind).unlink()


def _is_large(worktree: Path) -> bool:
    """An entry of the index takes some 100 bytes."""
    return stamp_of(str(own_git_dir(worktree) / "index"))[2] > 100 * _MOST_FILES


def _stamps(worktree: Path, ignored: Collection[str]) -> dict[str, Stamp]:
    """Of all that git's answer depends on. It stops once there are too many."""
    own, common = own_git_dir(worktree), common_git_dir(worktree)
    settings = (common / "config", common / "info/exclude", *(Path.home() / name for name in _USERS_FILES))
    stamps, left = {path: stamp_of(path) for path in map(str, (own / "index", own / "HEAD", *settings))}, [""]
    while left and len(stamps) <= _MOST_FILES:
        inside = left.pop()
        with suppress(OSError), os.scandir(worktree / inside) as entries:
            for entry in (each for each in entries if inside + each.name not in ignored):
                stamps[inside + entry.name] = stamp_from(entry.stat(follow_symlinks=False))
                left += [f"{inside}{entry.name}/"] * entry.is_dir(follow_symlinks=False)
    return stamps


def _digest(stamps: dict[str, Stamp]) -> str:
    return hashlib.sha256(ascii(sorted(stamps.items())).encode()).hexdigest()


def _file(worktree: Path, kind: str) -> Path:
    name = hashlib.sha256(os.fsencode(worktree)).hexdigest()[:24]
    return platformdirs.user_cache_path("overseer") / "worktrees" / f"{name}-{kind}-1.json"


def _load(worktree: Path, kind: str) -> dict[str, Any]:
    with suppress(OSError, ValueError):
        return dict(json.loads(_file(worktree, kind).read_bytes()))
    return {}


def _save(worktree: Path, kind: str, known: dict[str, Any]) -> None:
    with suppress(OSError):
        _file(worktree, kind).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_whole(_file(worktree, kind), json.dumps(known))
