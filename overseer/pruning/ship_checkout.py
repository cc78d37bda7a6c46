"""Removing the checkout in which a task's ship steps ran."""

import os
from collections.abc import Sequence
from pathlib import Path

from lab.roots import is_git_top
from lab.settings.sections import Work as WorkSettings
from lab.system import git
from lab.verifying.slots import remove
from lab.work import Work, copying
from lab.work.checkout import file_digest, is_disposable
from overseer.pruning import trash
from overseer.pruning.commits import record_of
from overseer.work.base import hold_git


def remove_ship_checkout(root: Path, work: Work, config: WorkSettings, bin: Path) -> None:
    """What the steps or a person have left there goes to the trash."""
    folder = work.ship_checkout
    if not record_of(root, folder):
        return
    if is_git_top(folder):
        _delete_copies(root, folder, config.copy_)
        for path in git.listed(folder, "ls-files", "--others", "--modified", "--directory", timeout=300):
            if os.path.lexists(folder / path) and not is_disposable(path, config.disposable):
                trash.put(folder / path, bin / folder.name / path)
    remove(folder)
    with hold_git(root):
        git.git(root, "worktree", "remove", "--force", "--", str(folder))


def _delete_copies(root: Path, folder: Path, patterns: Sequence[str]) -> None:
    """They often hold keys, so those that the project still has are not kept a second time."""
    if names := copying.matches(root, patterns):
        for name, copy in copying.wanted(root, folder, git.index_entries(folder), names).items():
            path = folder / name
            if copy.link is None and path.resolve() == path and path.is_file() and file_digest(path) == copy.digest:
                path.unlink()
