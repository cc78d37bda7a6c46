"""Whether commits have reached the base branch, by merge, rebase or squash."""

from collections.abc import Mapping
from functools import cache, partial
from pathlib import Path

from lab.system import git
from lab.system.git import Entry

_ABSENT = Entry("000000", "")
_MAX_PATHS = 200  # Beyond this, git is asked about all paths, so that its arguments stay short.
_MAX_CANDIDATES = 1000


def has_landed(root: Path, tip: str, base: str, merged: str | None = None) -> bool:
    """Whether `base` contains `tip`, or at some commit contained every change that `tip` made.

    `merged` is the head that the task's record names as merged. If that commit is empty, it need have left no trace.
    """
    if git.is_ancestor(root, tip, base):
        return True
    fork = git.optional(root, "merge-base", tip, base)
    if fork is None:
        return False
    net = _changes(root, fork, tip)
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
    ours, contains_change = git.tree_entries(root, tip, *paths), cache(partial(_contains_change, root))

    def contains_all_changes(theirs: Mapping[str, Entry]) -> bool:
        pairs = ((path, old) for path in versions for old in versions[path])
        return all(contains_change(theirs.get(path, _ABSENT), old, ours.get(path, _ABSENT)) for path, old in pairs)

    touching = git.git(root, "rev-list", "--reverse", "--full-history", f"{tip}..{base}", "--", *paths).split()
    candidates = (base, *touching[:_MAX_CANDIDATES])
    return any(contains_all_changes(git.tree_entries(root, commit, *paths)) for commit in candidates)


def _contains_change(root: Path, theirs: Entry, old: Entry, new: Entry) -> bool:
    """Whether `theirs` already has the change from `old` to `new`, so that merging it would alter nothing."""
    if new in (theirs, old):
        return True
    if not all(mode.startswith("100") for mode, _ in (theirs, old, new)) or new.mode not in (old.mode, theirs.mode):
        return False
    # Not patch ids, which ignore whitespace, nor merge-tree, which obeys drivers such as `merge=ours`.
    contents = [git.blob(root, entry.blob) for entry in (theirs, old, new)]
    return git.merge_file(root, *contents) == contents[0]


def _subject_in_base(root: Path, commit: str, base: str) -> bool:
    """Whether the commit's subject appears in the base's log, which is the only trace an empty commit leaves."""
    subject = git.git(root, "rev-list", "-1", "--format=%s", commit).partition("\n")[2]
    return bool(git.git(root, "rev-list", "-1", "--fixed-strings", f"--grep={subject}", f"{commit}..{base}"))


def _changes(root: Path, *commits: str) -> dict[str, tuple[Entry, Entry]]:
    fields = git.listed(root, "diff-tree", "-r", "--no-renames", "--no-commit-id", "--ignore-submodules=none", *commits)
    changes = {}
    for header, path in zip(fields[::2], fields[1::2], strict=True):
        old_mode, new_mode, old, new, _ = header[1:].split()
        changes[path] = _entry(old_mode, old), _entry(new_mode, new)
    return changes


def _entry(mode: str, blob: str) -> Entry:
    return Entry(mode, blob) if blob.strip("0") else _ABSENT
