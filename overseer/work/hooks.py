"""Git hooks and settings that point into a worktree.

All checkouts of a repository share one hooks folder and one config file. So `pre-commit install` or
`nbstripout --install`, run from a worktree's `.venv`, makes every commit depend on that worktree. The repository's own
versions are saved before anything runs in a worktree, and put back before that worktree is removed.
"""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Literal

from pydantic import TypeAdapter

from lab import state
from lab.roots import common_git_dir, make_state_dir, state_dir
from lab.system import git
from lab.system.files import MIB, locked, names_in, write_whole
from lab.work import unpruned_work

_SAVED = state.fact("hooks", dict)


@dataclass(frozen=True)
class _Entry:
    """One hook, or one value of the repository's config."""

    kind: Literal["script", "link", "config"]
    name: str
    text: str
    """The script, the link's target or the value."""
    mode: int = 0

    @property
    def key(self) -> str:
        return f"{'git config' if self.kind == 'config' else 'git hook'} {self.name}"


def remember(root: Path) -> None:
    """Save each hook and setting that points into no task's worktree. For one that does, the earlier version stays."""
    worktrees = _task_worktrees(root)
    with locked(make_state_dir(root) / "hooks.lock"):
        before, entries = _saved(root), {}
        for entry in _entries(root):
            borrowed = any(_points_into(entry, worktree) for worktree in worktrees)
            if not borrowed:
                entries[entry.key] = entry
            elif entry.key in before:
                entries[entry.key] = before[entry.key]
        if entries != before:
            _SAVED.save(root, "", {"entries": [asdict(entry) for entry in entries.values()]})


def release(root: Path, worktree: Path) -> list[str]:
    """Make the repository independent of `worktree`, which is about to be removed. Returns a sentence per change."""
    with locked(make_state_dir(root) / "hooks.lock"):
        saved = _saved(root)
        dependent = [entry for entry in _entries(root) if _points_into(entry, worktree)]
        return [
            f"The {entry.key} pointed into the worktree, and {_replace(root, entry, worktree, saved)}."
            for entry in dependent
        ]


def _replace(root: Path, entry: _Entry, worktree: Path, saved: Mapping[str, _Entry]) -> str:
    earlier = saved.get(entry.key)
    sibling = None if earlier else _pointed_at_sibling(root, entry, worktree)
    if sibling:
        _write(root, sibling, entry)
        return "now points into another one"
    if entry.kind == "config":
        if earlier:
            _write(root, earlier, entry)
            return "has its earlier value again"
        git.git(root, "config", "--local", "--fixed-value", "--unset-all", entry.name, entry.text)
        section = entry.name.rpartition(".")[0]
        if section.startswith("filter."):  # A required filter with no command fails every `git add`.
            git.run(root, "config", "--local", "--unset-all", f"{section}.required")
        return f"was unset. It was: {entry.text}"
    kept = state_dir(root) / "replaced-hooks" / entry.name
    kept.parent.mkdir(exist_ok=True)
    write_whole(kept, entry.text)
    hook = _hooks_dir(root) / entry.name
    legacy = hook.with_name(f"{hook.name}.legacy")  # Where pre-commit moves the hook that it replaces.
    if earlier:
        _write(root, earlier, entry)
    elif os.path.lexists(legacy):
        legacy.replace(hook)
    else:
        hook.unlink()
        return f"was moved to {kept}. To have it, install it from the main checkout"
    return "is the earlier one again"


def _pointed_at_sibling(root: Path, entry: _Entry, worktree: Path) -> _Entry | None:
    """The entry for another task's worktree that has the same files, so that its commits are still checked."""
    pattern = _path_pattern(worktree)
    used = [match[1] for match in re.finditer(rf"{pattern}/?([^\s'\"]*)", entry.text)]
    for sibling in _task_worktrees(root):
        if sibling != worktree and all((sibling / name).exists() for name in used):
            return replace(entry, text=str(sibling).join(re.split(pattern, entry.text)))
    return None


def _task_worktrees(root: Path) -> list[Path]:
    return [work.worktree for work in unpruned_work(root) if work.branch]


def _path_pattern(worktree: Path) -> str:
    return rf"{re.escape(str(worktree))}(?![\w.-])"


def _points_into(entry: _Entry, worktree: Path) -> bool:
    return re.search(_path_pattern(worktree), entry.text) is not None


def _hooks_dir(root: Path) -> Path:
    return common_git_dir(root) / "hooks"


def _entries(root: Path) -> Iterator[_Entry]:
    folder = _hooks_dir(root)
    for name in names_in(folder):
        hook = folder / name
        if hook.is_symlink():
            yield _Entry(kind="link", name=name, text=os.path.normpath(folder / os.readlink(hook)))
        elif hook.is_file() and not name.endswith(".sample") and hook.stat().st_size <= MIB:
            text = hook.read_bytes().decode(errors="surrogateescape")
            yield _Entry(kind="script", name=name, text=text, mode=hook.stat().st_mode & 0o777)
    for item in git.git(root, "config", "--local", "--list", "-z").split("\0"):
        name, _, value = item.partition("\n")
        # These name no program, and a remote's address may hold a password.
        if name and not name.startswith(("remote.", "branch.", "submodule.", "http.", "url.", "credential.")):
            yield _Entry(kind="config", name=name, text=value)


def _saved(root: Path) -> dict[str, _Entry]:
    record = _SAVED.load(root) or {"entries": []}
    entries = TypeAdapter(list[_Entry]).validate_python(record["entries"])
    return {entry.key: entry for entry in entries}


def _write(root: Path, entry: _Entry, replaced: _Entry) -> None:
    hook = _hooks_dir(root) / entry.name
    if entry.kind == "config":
        git.git(root, "config", "--local", "--fixed-value", "--replace-all", entry.name, entry.text, replaced.text)
    elif entry.kind == "link":
        hook.unlink(missing_ok=True)
        hook.symlink_to(entry.text)
    else:
        write_whole(hook, entry.text, entry.mode)
