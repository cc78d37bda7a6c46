"""What `permissions: edit` lets an agent run without a dialog: some of git, and the project's `work.verify`."""

from lab.harnesses import Launch
from lab.roots import find_root

GIT_READS = ("status", "diff", "log", "show", "rev-parse", "ls-files", "blame")
GIT_WRITES = ("add", "commit", "mv", "rm", "merge", "restore", "checkout --ours", "checkout --theirs")
GIT_AT_EDIT = (*GIT_READS, *GIT_WRITES)
"""Each begins a command after `git`. They cover all that a brief or a guide of ours orders."""


def verify_commands(launch: Launch) -> list[list[str]]:
    """Return the `work.verify` commands that a coworker at `permissions: edit` may run without a dialog.

    Empty at any other level, in a sandbox, for an overseer, and for a bootstrap, whose folder is no worktree.
    """
    at_edit = launch.profile.permissions == "edit" and launch.confinement == "none"
    if not (launch.coworker and at_edit) or find_root(launch.cwd) != launch.root:
        return []
    from lab.settings import load_settings

    return [list(argv) for argv in load_settings(launch.root).config.work.verify]
