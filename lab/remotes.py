"""A project's git remote, and which copy of a base branch counts. Nothing here uses the network."""

from pathlib import Path

from lab import git
from lab.settings import Settings
from lab.work import PLAN_BRANCH


def remote_of(root: Path) -> str | None:
    remotes = git.git(root, "remote").split("\n")
    return "origin" if "origin" in remotes else remotes[0] or None


def base_ref(settings: Settings, base: str) -> str:
    """The copy of `base` that work is merged into, as last fetched."""
    remote = settings.config.ship.forge and not base.startswith(PLAN_BRANCH) and remote_of(settings.root)
    return f"refs/remotes/{remote}/{base}" if remote else f"refs/heads/{base}"
