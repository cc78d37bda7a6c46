"""Removing the checkout in which a task's ship steps ran."""

import os
from collections.abc import Sequence
from pathlib import Path

from lab.roots import is_git_top
from lab.system import git
from lab.verifying.slots import remove
from lab.work import Work
from lab.work.checkout import is_disposable
from overseer.pruning import trash
from overseer.pruning.commits import record_of
from overseer.work.base import hold_git


def remove_ship_checkout(root: Path, work: Work, disposable: Sequence[str], bin: Path) -> None:
    """What the steps or a person have left there goes to the trash."""
    folder = work.ship_checkout
    if not record_of(root, folder):
        return
    if is_git_top(folder):
        for path in git.listed(folder, "ls-files", "--others", "--modified", "--directory", timeout=300):
            if os.path.lexists(folder / path) and not is_disposable(path, disposable):
                trash.put(folder / path, bin / folder.name / path)
    remove(folder)
    with hold_git(root):
        git.git(root, "worktree", "remove", "--force", "--", str(folder))
