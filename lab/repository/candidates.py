"""The candidate: the tree that would land, which is the base's tip with the branch merged in."""

from pathlib import Path
from typing import NamedTuple

from lab.repository import merges
from lab.system import git

_MOST_POSITIONS = 200


class Candidate(NamedTuple):
    start: str
    """The commit that it is compared with: the base's tip or, if the two conflict, where the branch left the base."""
    tree: str
    """With a conflict, the head's own."""
    start_tree: str
    behind: bool
    """Whether `tree` differs from the head's own."""


def candidate_of(root: Path, base_ref: str, base: str, head: str, began_at: str) -> Candidate:
    """`base` is the tip of `base_ref`, and `began_at` is where the branch began."""
    start = began_at if began_at != base and _only_lags(root, base_ref, base, head, began_at) else base
    result = merges.merged(root, base, head)
    if not result.tree:
        start = merges.fork_point(root, base, head, began_at)
    start_tree = result.base_tree if start == base else git.git(root, "rev-parse", f"{start}^{{tree}}")
    return Candidate(start, result.tree or result.head_tree, start_tree, result.tree not in (None, result.head_tree))


def _only_lags(root: Path, base_ref: str, base: str, head: str, began_at: str) -> bool:
    """Whether the branch began on the remote's base, which the local one has yet to catch up with."""
    if not (git.commit_of(root, began_at) and git.is_ancestor(root, base, began_at)):
        return False
    never_had = git.git(root, "rev-list", "-1", began_at, "--not", *former_positions(root, base_ref), "--")
    unpushed = git.git(root, "rev-list", "-1", began_at, "--not", "--remotes", "--")
    return bool(never_had) and not unpushed and git.is_ancestor(root, began_at, head)


def former_positions(root: Path, ref: str) -> list[str]:
    """Where a branch has been, as far as its reflog says."""
    return git.run(root, "rev-list", "--walk-reflogs", f"-{_MOST_POSITIONS}", ref, "--").stdout.split()
