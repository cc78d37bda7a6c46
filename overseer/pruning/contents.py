"""Accounting for every file in a worktree. It starts from the disk, since `git status` leaves some out."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

from lab.jobs.outputs import stamp
from lab.roots import is_git_top
from lab.system import git
from lab.work import Work
from lab.work.checkout import cache_folders, changes, is_cache, is_disposable, is_our_copy
from overseer.pruning.commits import Found, has_unpushed

Inventory = Mapping[str, str]
"""For each file's path, a stamp that any write changes."""

_SUBMODULE, _LINK = "160000", "120000"
_BATCH = 200


def inventory(folder: Path) -> Inventory:
    files, left = {}, [""]
    while left:
        inside = left.pop()
        with os.scandir(folder / inside) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    left.append(f"{inside}{entry.name}/")
                else:
                    files[inside + entry.name] = stamp(entry.path)
    return files


def unsaved(
    work: Work, files: Collection[str], disposable: Sequence[str], inside: str = "", generated: Collection[str] = ()
) -> Found:
    """What no commit holds among `files`, in the checkout at `inside` and its submodules.

    `generated` are the files that our own setup made, and that are unchanged since. A file that is no obstacle, yet
    may be a person's, has the kind `spare`, or `installed` if it is disposable.
    """
    folder = work.worktree / inside
    states = {inside + path: state for state, path in changes(folder)}
    accounted, hidden = {f"{inside}.git"}, {}
    covered = [f"{inside}.git/"]
    for entry in git.listed(folder, "ls-files", "--stage", "-v"):
        header, _, name = entry.partition("\t")
        flag, mode, blob, _ = header.split()
        path = inside + name
        accounted.add(path)
        if mode == _SUBMODULE and is_git_top(folder / name):
            covered.append(f"{path}/")
            within = {each for each in files if each.startswith(f"{path}/")}
            yield from unsaved(work, within, disposable, f"{path}/", generated)
            if (folder / name / ".git").is_dir() and has_unpushed(folder / name / ".git"):
                yield "submodule", path
        elif (flag == "S" or flag.islower()) and path in files:  # skip-worktree, assume-unchanged
            hidden[name] = (mode, blob)

    changed = [path for path, state in states.items() if state != "??"]
    changed += [inside + name for name in _differing(folder, hidden)]
    yield from (("changed", path) for path in sorted(changed) if not is_our_copy(work, path))

    skipped = tuple(covered)
    others = sorted(path for path in files if path not in accounted and not path.startswith(skipped))
    tops = {path.partition("/.git/")[0].removesuffix("/.git") for path in others if "/.git/" in f"{path}/"}
    nested = tuple(f"{top}/" for top in sorted(tops) if is_git_top(work.worktree / top))
    for top in nested:
        if top in states or any(path.startswith(top) and path not in generated for path in others):
            yield "repository", top
    caches = cache_folders(work.worktree, others)
    for path in others:
        if path.startswith(nested) or is_cache(path, caches) or is_our_copy(work, path):
            continue
        if path in states:
            yield "untracked", path
        elif is_disposable(path, disposable):
            yield from [("installed", path)] * (path not in generated and "__pycache__" not in path)
        elif not _is_channel(work.worktree / path):
            yield "spare" if path in generated else "ignored", path


def _is_channel(path: Path) -> bool:
    """A socket or a named pipe, which a test's server may leave behind, holds no data."""
    return not path.is_symlink() and (path.is_socket() or path.is_fifo())


def _differing(folder: Path, entries: Mapping[str, tuple[str, str]]) -> Iterator[str]:
    """The files that are not what the index says."""
    plain = []
    for name, (mode, blob) in entries.items():
        if (folder / name).is_symlink():
            if mode != _LINK or os.fsencode(os.readlink(folder / name)) != git.blob(folder, blob):
                yield name
        elif (folder / name).is_file():
            plain.append(name)
        else:
            yield name
    for start in range(0, len(plain), _BATCH):
        names = plain[start : start + _BATCH]
        blobs = git.git(folder, "hash-object", "--", *names).split()
        yield from (name for name, blob in zip(names, blobs, strict=True) if blob != entries[name][1])
