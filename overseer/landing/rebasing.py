"""Rebase a branch without touching any checkout, for a base whose history must stay linear."""

from pathlib import Path

from lab.repository import merges
from lab.system import git
from overseer.work.messages import make_commit

_AUTHOR = ("GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_AUTHOR_DATE")


def rebased(root: Path, base: str, head: str, tree: str) -> str | None:
    """Copy the commits of `head`, which holds no merge, onto `base`, each with its author and message.

    Return the last copy. Return None if a commit conflicts, or if the result is not `tree`, which a merge would give.
    """
    tip, tip_tree = base, git.git(root, "rev-parse", f"{base}^{{tree}}")
    for commit in git.git(root, "rev-list", "--reverse", f"{base}..{head}", "--").split():
        # Before 2.40, merge-tree cannot be told the merge base, so the tip's tree is given the commit's parent.
        sibling = git.git(root, "commit-tree", "--no-gpg-sign", "-p", f"{commit}^", "-m", "Rebase", tip_tree)
        picked = merges.merged(root, sibling, commit).tree
        if not picked:
            return None
        options = ("--no-show-signature", "--date=raw", "--format=%an%x00%ae%x00%ad%x00%B")
        *author, message = git.git(root, "log", "-1", *options, commit, "--").split("\0", 3)
        tip, tip_tree = make_commit(root, picked, [tip], message, dict(zip(_AUTHOR, author, strict=True))), picked
    return tip if tip_tree == tree else None
