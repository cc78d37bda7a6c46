"""What git holds for a worktree alone, and would forget with it and its branch."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from lab.errors import OverseerError
from lab.repository.landed import has_landed
from lab.repository.remotes import base_remote, usual_remote
from lab.repository.worktrees import linked_worktrees
from lab.sandbox.private_git import submodules
from lab.settings import load_settings
from lab.system import git
from lab.work import Work
from lab.work.shipment import Merge

Found = Iterator[tuple[str, str]]
"""Each obstacle's kind and name."""

_OPERATION_REFS = {"MERGE_HEAD": "merge", "CHERRY_PICK_HEAD": "cherry-pick", "REVERT_HEAD": "revert"}
# These are files however refs are stored, and git has no command for scripts that reports them.
_OPERATION_FILES = {
    "rebase-merge": "rebase",
    "rebase-apply": "rebase or am",
    "sequencer": "cherry-pick or revert",
    "BISECT_LOG": "bisect",
}


class Bases:
    """Where work may have landed. The remote is asked at most once for each base, and only if need be."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._remote: dict[str, str | git.GitError | None] = {}

    def tips(self, base: str) -> Iterator[str]:
        if local := git.commit_of(self.root, f"refs/heads/{base}"):
            yield local
        if base not in self._remote:
            try:
                self._remote[base] = self._fetch(base)
            except git.GitError as error:
                self._remote[base] = error
        tip = self._remote[base]
        if isinstance(tip, git.GitError):
            raise tip
        if tip:
            yield tip

    def _fetch(self, base: str) -> str | None:
        """Fetch the base's tip without moving any ref, so that a dry run can do the same."""
        try:
            found = base_remote(load_settings(self.root))
        except OverseerError:  # A mistake in the settings does not stop a prune.
            found = usual_remote(self.root)
        if not found:
            return None
        remote, ref = found.address, f"refs/heads/{base}"
        listed = (line.split("\t") for line in git.git(self.root, "ls-remote", "--", remote, ref).splitlines())
        tip = next((commit for commit, name in listed if name == ref), None)
        if tip and not git.commit_of(self.root, tip):
            quiet = ("--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--no-auto-gc", "--refmap=")
            git.git(self.root, "fetch", *quiet, "--", remote, ref, timeout=120)
        return tip


def record_of(root: Path, folder: Path) -> Path | None:
    """The folder in which git keeps this worktree's HEAD and index. It outlasts the worktree's own."""
    return next((record for record, path in linked_worktrees(root) if path == folder), None)


def in_record(record: Path) -> Found:
    """Find what only the worktree's git folder holds: operations under way, staged changes, submodules' commits."""
    known = git.known_refs(record, list(_OPERATION_REFS))
    if any(known or [_git_in(record, "rev-list", "-1", "--ignore-missing", *_OPERATION_REFS, "--")]):
        for ref, name in _OPERATION_REFS.items():
            if _git_in(record, "rev-list", "-1", "--ignore-missing", ref, "--"):
                yield "operation", name
    yield from (("operation", name) for file, name in _OPERATION_FILES.items() if (record / file).exists())
    if (record / "index").exists():
        staged = _git_in(record, "diff-index", "--cached", "--name-only", "-z", "HEAD", "--")
        yield from (("changed", path) for path in staged.split("\0") if path)
    for git_dir in (record, record / "sandbox/git"):
        for module in filter(has_unpushed, submodules(git_dir)):
            yield "submodule", os.path.relpath(module, git_dir / "modules")


def has_unpushed(git_dir: Path) -> bool:
    return bool(_git_in(git_dir, "rev-list", "-1", "--exclude=refs/tags/*", "--all", "--not", "--remotes"))


def stashes(root: Path, branch: str) -> Found:
    if not git.commit_of(root, "refs/stash"):
        return
    for line in git.git(root, "stash", "list", "--format=%gd %gs").splitlines():
        name, _, subject = line.partition(" ")
        if subject.startswith((f"WIP on {branch}:", f"On {branch}:")):
            yield "stash", name


def unlanded(work: Work, branch_tip: str | None, record: Path | None, bases: Bases) -> Found:
    """The commits of the branch, of whatever is checked out instead, and of detached HEADs that were left."""
    root = bases.root
    tips = [branch_tip, *([_head_in(record), *_left_behind(root, record)] if record else [])]
    trouble = None
    for tip in dict.fromkeys(filter(None, tips)):
        start = git.commit_of(root, work.base_commit) if work.base_commit else None
        if start and git.is_ancestor(root, tip, start):
            continue
        seen = [start] if start else []
        try:
            for base in _landing_places(work, bases):
                if _is_in_base(root, work.shipment.merged, tip, base):
                    break
                seen.append(base)
            else:
                yield from _listed(root, tip, seen)
        except git.GitError as error:
            trouble = error
            yield from _listed(root, tip, seen)
    if trouble:
        raise trouble


def _head_in(record: Path) -> str:
    return "".join(git.known_refs(record, ["HEAD"]) or ()) or _git_in(record, "rev-parse", "HEAD")


def _is_in_base(root: Path, merge: Merge | None, tip: str, base: str) -> bool:
    """Whether `tip` has landed. If Overseer merged it, its own commit is proof, since a squash may leave no other."""
    ours = merge.commit if merge and merge.head == tip and not merge.by_hand else None
    if ours and git.commit_of(root, ours) and git.is_ancestor(root, ours, base):
        return True
    return has_landed(root, tip, base, merge.head if merge else None)


def _landing_places(work: Work, bases: Bases) -> Iterator[str]:
    """Yield the commits from which a task's work must be reachable.

    A plan's branch is deleted once it is merged, and is never on the remote before all its tasks have landed.
    """
    merge = work.shipment.merged
    if work.lands_in and work.shipment.done_at and merge and merge.commit:
        yield from filter(None, [git.commit_of(bases.root, merge.commit)])
    elif work.base:
        yield from bases.tips(work.base)


def _listed(root: Path, tip: str, bases: list[str]) -> Found:
    lines = git.git(root, "rev-list", "--format=%h %s", tip, "--not", *bases, "--").split("\n")
    return (("unlanded", line) for line in lines[1::2] or [tip])


def _left_behind(root: Path, record: Path) -> list[str]:
    """Commits that only this worktree's own refs and reflog still reach."""
    own = _git_in(record, "for-each-ref", "--format=%(objectname)", "refs/worktree").split()
    log = _git_in(record, "log", "--walk-reflogs", "--no-show-signature", "--format=%gs", "HEAD", "--")
    own += reversed(re.findall(r"^checkout: moving from ([0-9a-f]{40,64}) to ", log, re.MULTILINE))
    reached = ("--not", "--branches", "--tags", "--remotes")
    return [tip for tip in own if git.commit_of(root, tip) and git.git(root, "rev-list", "-1", tip, *reached)]


def _git_in(git_dir: Path, *args: str) -> str:
    """Run git in a git folder whose work tree may be gone."""
    return git.git(git_dir, "--git-dir=.", "--work-tree=.", *args)
