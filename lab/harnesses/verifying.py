"""The project's `work.verify` commands, which a coworker with `permissions: edit` may run without a dialog."""

from lab.harnesses import Launch
from lab.roots import find_root


def verify_commands(launch: Launch) -> list[list[str]]:
    """Return the `work.verify` commands that a coworker at `permissions: edit` may run without a dialog.

    Empty at any other level, for an overseer, and for a bootstrap, whose folder is not the root's worktree.
    """
    if not launch.coworker or launch.profile.permissions != "edit" or find_root(launch.cwd) != launch.root:
        return []
    from lab.settings import load_settings

    return [list(argv) for argv in load_settings(launch.root).config.work.verify]
