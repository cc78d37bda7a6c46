"""Whether commits have reached the base branch, by merge, rebase or squash."""

import tempfile
from collections.abc import Callable, Collection, Mapping
from functools import cache
from pathlib import Path

from lab.system import git

Entry = tuple[str, str]
"""A file's mode and blob."""

_ABSENT: Entry = ("000000", "")
_MAX_PATHS = 200  # Beyond this, git is asked about all paths, so that its arguments stay short.
_MAX_CANDIDATES = 1000


def has_landed(root: Path, tip: str, base: str, merged: str | None = None) -> bool:
    """Whether `base` contains `tip`, or at some commit contained every change that `tip` made.

    `merged` is the head that the task's record names as merged. If that commit is empty, it need have left no trace.
    """
    if git.is_ancestor(root, tip, base):
        return True
    fork = git.run(root, "merge-base", tip, base)
    if fork.returncode == 1:
        return False
    net = _changes(root, git.output(root, fork), tip)
    if not net:
        parents = git.git(root, "rev-parse", f"{tip}^@").split()  # The base may have been merged back after a squash.
        return len(parents) > 1 and all(has_landed(root, parent, base, merged) for parent in parents)

    own = git.git(root, "rev-list", "--no-merges", f"{base}..{tip}").split()
    steps = {commit: _changes(root, "--root", commit) for commit in own}
    if steps.get(tip) == {} and tip != merged and not _subject_in_base(root, tip, base):
        return False
    # Every version counts, not only the first: a commit that undoes part of a squashed change has not landed.
    versions: dict[str, set[Entry]] = {}
    for step in (net, *steps.values()):
        for path, pair in step.items():
            versions.setdefault(path, set()).update(pair)

    paths = [f":(literal){path}" for path in versions] if len(versions) <= _MAX_PATHS else []
    ours = _entries(root, tip, paths)
    holds = cache(lambda theirs, old, new: _contains_change(root, theirs, old, new))
    touching = git.git(root, "rev-list", "--reverse", "--full-history", f"{tip}..{base}", "--", *paths).split()
    trees = (_entries(root, commit, paths) for commit in (base, *touching[:_MAX_CANDIDATES]))
    return any(_contains_all_changes(tree, ours, versions, holds) for tree in trees)


def _contains_all_changes(
    theirs: Mapping[str, Entry],
    ours: Mapping[str, Entry],
    versions: Mapping[str, Collection[Entry]],
    holds: Callable[[Entry, Entry, Entry], bool],
) -> bool:
    return all(
        holds(theirs.get(path, _ABSENT), old, ours.get(path, _ABSENT)) for path in versions for old in versions[path]
    )


def _contains_change(root: Path, theirs: Entry, old: Entry, new: Entry) -> bool:
    """Whether `theirs` already has the change from `old` to `new`, so that merging it would alter nothing."""
    if new in (theirs, old):
        return True
    if not all(mode.startswith("100") for mode, _ in (theirs, old, new)) or new[0] not in (old[0], theirs[0]):
        return False
    # Not patch ids, which ignore whitespace, nor merge-tree, which obeys drivers such as `merge=ours`.
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, name) for name in ("theirs", "old", "new")]
        for file, (_, blob) in zip(files, (theirs, old, new), strict=True):
            file.write_bytes(git.blob(root, blob))
        before = files[0].read_bytes()
        return git.run(root, "merge-file", *map(str, files)).returncode == 0 and files[0].read_bytes() == before


def _subject_in_base(root: Path, commit: str, base: str) -> bool:
    """Whether the commit's subject appears in the base's log, which is the only trace an empty commit leaves."""
    subject = git.git(root, "rev-list", "-1", "--format=%s", commit).partition("\n")[2]
    return bool(git.git(root, "rev-list", "-1", "--fixed-strings", f"--grep={subject}", f"{commit}..{base}"))


def _changes(root: Path, *commits: str) -> dict[str, tuple[Entry, Entry]]:
    options = ("-r", "-z", "--no-renames", "--no-commit-id", "--ignore-submodules=none")
    fields = git.git(root, "diff-tree", *options, *commits).split("\0")[:-1]
    changes = {}
    for header, path in zip(fields[::2], fields[1::2], strict=True):
        old_mode, new_mode, old, new, _ = header[1:].split()
        changes[path] = ((old_mode, old) if old.strip("0") else _ABSENT, (new_mode, new) if new.strip("0") else _ABSENT)
    return changes


def _entries(root: Path, commit: str, paths: Collection[str]) -> dict[str, Entry]:
    lines = (line.split(None, 2) for line in git.git(root, "ls-tree", "-rz", commit, "--", *paths).split("\0") if line)
    return {rest.partition("\t")[2]: (mode, rest.partition("\t")[0]) for mode, _, rest in lines}
