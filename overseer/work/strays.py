"""Noticing what a coworker did beyond its worktree, where no sandbox of ours could stop it.

The caller holds the task's work.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from lab import state
from lab.errors import OverseerError
from lab.roots import is_git_top
from lab.system import git
from lab.system.stamps import stamp_of
from lab.tasks import stores
from lab.text import one_line
from lab.work import Work
from lab.work.checkout import changes
from lab.work.flags import Flag
from lab.work.notes import add_flags, change_notes, load_notes

_STASH = "/stash/"
"""Begins the key of a stash, and of no file."""
_MOST_FILES = 20


def note_surroundings(root: Path, work: Work) -> None:
    """Call it before the launch."""
    with suppress(OverseerError):
        if work.branch:
            change_notes(root, work.task, surroundings=_surroundings(root, work))


def flag_strays(root: Path, work: Work) -> None:
    """Call it once the coworker has ended."""
    before = load_notes(root, work.task).surroundings
    if before is None:
        return
    with suppress(OverseerError):  # The next call looks again.
        flags = [*_edits(root, before, _surroundings(root, work)), *_on_a_base(root, work)]
        with state.transaction(root):
            add_flags(root, work.task, *flags)
            change_notes(root, work.task, surroundings=None)


def _surroundings(root: Path, work: Work) -> dict[str, str]:
    """Overseer writes the trackers itself, and a coworker's own stashes are its own."""
    trackers = tuple(f"{folder}/" for store in stores(private=False) for folder in store.folders(root))
    files = {path: _stamp(root, path) for _, path in changes(root) if not f"{root}/{path}".startswith(trackers)}
    stashes = (line.partition(" ") for line in git.git(root, "stash", "list", "--format=%H %gs").splitlines())
    return files | {_STASH + commit: title for commit, _, title in stashes if f" {work.branch}:" not in title}


def _stamp(root: Path, path: str) -> str:
    return str(stamp_of(f"{root}/{path}"))


def _edits(root: Path, before: Mapping[str, str], after: Mapping[str, str]) -> Iterator[Flag]:
    for name in (name for name in before if name.startswith(_STASH) and name not in after):
        commit, title = name.removeprefix(_STASH), one_line(before[name], 200)
        summary = (
            f"your stash '{title}' was popped or dropped while its agent worked. `git stash apply {commit}` has it"
        )
        yield Flag("stray_edit", None, summary)
    files = sorted(name for name in {*before, *after} if not name.startswith(_STASH))
    for path in [path for path in files if before.get(path) != _stamp(root, path)][:_MOST_FILES]:
        yield Flag("stray_edit", path, f"{one_line(path, 300)} changed in the main checkout while its agent worked")


def _on_a_base(root: Path, work: Work) -> Iterator[Flag]:
    """Only the worktree's reflog tells its own commits from those that it has taken from the base."""
    if work.shipment.merge or not is_git_top(work.worktree):
        return
    log = git.git(work.worktree, "log", "--walk-reflogs", "--no-show-signature", "--format=%H %gs", "HEAD", "--")
    made = re.findall(r"^(\w+) (?:commit|cherry-pick|revert|am|rebase \((?:pick|continue)\))", log, re.MULTILINE)
    holding = [f"--contains={commit}" for commit in made[:200]]
    bases = (f"refs/heads/{work.base}", f"refs/remotes/*/{work.base}")
    for base in git.git(root, "for-each-ref", "--format=%(refname:short)", *holding, *bases).split() if made else ():
        yield ungated(base)


def ungated(base: str) -> Flag:
    return Flag("ungated", None, f"its commits reached {base} without the gate")
