"""What in a person's checkout would stop a local merge, found before it is tried."""

import os

from lab import jobs
from lab.errors import OverseerError
from lab.lifecycle.view import Heads
from lab.repository.worktrees import list_worktrees
from lab.roots import own_git_dir
from lab.settings import Settings
from lab.system import git
from lab.tasks import stores
from lab.text import one_line
from lab.work import Work
from lab.work.half_checkouts import MOVE_BASE


def in_the_way(settings: Settings, work: Work, heads: Heads) -> str:
    """Say what would keep the base's checkout from taking the merge, or return an empty string."""
    if settings.config.ship.forge or not (heads.base and heads.tree):
        return ""
    if (tried := jobs.latest(settings.root, work.key, MOVE_BASE)) and tried.status != "passed":
        return ""  # What is in the checkout may be that try's own, which the next one clears away.
    try:
        return _found(settings, work, heads.base, heads.tree)
    except (OverseerError, OSError):  # The merge itself then says what is wrong.
        return ""


def _found(settings: Settings, work: Work, base: str, tree: str) -> str:
    root = settings.root
    for each in list_worktrees(root):
        for name in ("rebase-merge", "rebase-apply") if not (each.branch or each.missing) else ():
            rebased = own_git_dir(each.path) / name / "head-name"  # Git has no command that tells.
            if rebased.exists() and os.fsdecode(rebased.read_bytes()).strip() == f"refs/heads/{work.base}":
                return f"{work.base} is being rebased in {each.path}. Finish that"
    holder = next((each.path for each in list_worktrees(root) if each.branch == work.base and not each.missing), None)
    if not holder:
        return ""
    if git.commit_of(holder, "MERGE_HEAD") or git.commit_of(holder, "CHERRY_PICK_HEAD"):
        return f"a merge or a cherry-pick is under way in {holder}. Finish it"
    words = git.listed(root, "diff-tree", "-r", "--name-status", "--no-renames", base, tree)
    carried = tuple(f"{folder.relative_to(root)}/" for store in stores(private=False) for folder in store.folders(root))
    incoming = {path: how for how, path in zip(words[::2], words[1::2], strict=True) if not path.startswith(carried)}
    changed = git.listed(holder, "status", "--porcelain", "--untracked-files=no", "--no-renames")
    files = [entry[3:] for entry in changed if (entry[3:] in incoming and entry[:2] != " D") or "U" in entry[:2]]
    gone = {path for path, how in incoming.items() if how == "D"}
    for path in (path for path, how in incoming.items() if how == "A"):
        above = ("/".join(path.split("/")[:depth]) for depth in range(1, path.count("/") + 1))
        files += [each for each in above if each not in gone and os.path.isfile(holder / each)]
        is_taken = os.path.lexists(holder / path) and not any(each.startswith(f"{path}/") for each in gone)
        files += [path] * is_taken
    if not files:
        return ""
    listed = one_line(", ".join(sorted(set(files))), 300)
    return f"the merge would overwrite what is not committed in {holder}: {listed}. Commit, stash or move that"
