"""What merging one commit into another would give, worked out without touching any checkout."""

from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from lab.errors import OverseerError
from lab.system import git

_NOBODY = {f"GIT_{who}_{what}": "Overseer" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}


class Merged(NamedTuple):
    tree: str | None
    """None if there are conflicts."""
    conflicts: tuple[str, ...]
    head_tree: str
    base_tree: str
    has_base: bool = False
    """Whether the base is an ancestor of the head."""


@lru_cache(maxsize=512)
def merged(root: Path, base: str, head: str) -> Merged:
    """Merge two commits without a checkout. Both are whole ids, so the answer never changes."""
    head_tree, base_tree = git.trees_of(root, head, base)
    if git.is_ancestor(root, base, head):
        return Merged(head_tree, (), head_tree, base_tree, has_base=True)
    done = git.run(root, "merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", base, head, timeout=300)
    if done.returncode == 1 and done.stdout:
        return Merged(None, tuple(filter(None, done.stdout.split("\0")[1:])), head_tree, base_tree)
    if done.returncode == git.WRONG_USAGE or "unknown rev" in done.stderr:
        raise OverseerError("the base has moved on, and merging then needs git 2.38", "Upgrade git, or merge by hand")
    return Merged(git.output(root, done).rstrip("\0"), (), head_tree, base_tree)


@lru_cache(maxsize=512)
def draft_commit(root: Path, tree: str, *parents: str) -> str:
    """Make a commit that is only checked out or merged with, and never lands."""
    options = ("--no-gpg-sign", *(word for each in parents for word in ("-p", each)), "-m", "The merge to verify", tree)
    return git.output(root, git.run(root, "commit-tree", *options, more_env=_NOBODY))


def fork_point(root: Path, base: str, head: str, start: str) -> str:
    """The commit to compare `head` with: where its branch began, or the newest commit of `base` that it has merged."""
    one, other = git.commit_of(root, base), git.commit_of(root, head)
    fork = git.merge_base(root, one, other) if one and other else None
    began_later = git.commit_of(root, start) and git.is_ancestor(root, start, head)
    return start if not fork or (began_later and git.is_ancestor(root, fork, start)) else fork
