"""A project's git remotes: where its base is fetched from and its branches go. Nothing here uses the network."""

import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from lab.errors import OverseerError
from lab.repository import PLAN_BRANCH
from lab.settings import Settings
from lab.system import git

_UPSTREAM = "overseer-upstream"


@dataclass(frozen=True)
class Remote:
    name: str
    """Its branches are kept under `refs/remotes/NAME`."""
    url: str = ""
    """Only if git has no remote of that name."""
    label: str = ""

    @property
    def address(self) -> str:
        """What git is given."""
        return self.url or self.name

    def ref(self, branch: str) -> str:
        return f"refs/remotes/{self.name}/{branch}"

    def __str__(self) -> str:
        return self.label or self.name  # A URL may hold a password.


def remote_of(root: Path) -> str | None:
    remotes = git.output(root, git.setting(root, "remote")).split("\n")
    return "origin" if "origin" in remotes else remotes[0] or None


def usual_remote(root: Path) -> Remote | None:
    name = remote_of(root)
    return Remote(name) if name else None


def push_remote(settings: Settings) -> Remote | None:
    """Where a task's branch is pushed."""
    name = settings.config.ship.push_remote
    return Remote(name) if name else usual_remote(settings.root)


def base_remote(settings: Settings) -> Remote | None:
    """Where the base is fetched from. If the usual remote is a fork, that is `ship.repo`."""
    usual, ship = usual_remote(settings.root), settings.config.ship
    if usual and ship.forge and ship.repo:
        with suppress(OverseerError):  # `publish` and `doctor` report such a setting.
            return _upstream(settings, ship.forge, usual)
    return usual


def _upstream(settings: Settings, forge: str, usual: Remote) -> Remote:
    from lab.forges import addresses  # Most projects never need it.

    server = addresses.named_server(settings, "ship", forge)
    repo = addresses.named_repo(settings, "ship", settings.config.ship.repo, server)
    known = addresses.remotes_on(settings.root, server)
    own = known.get(usual.name, repo)
    if own == repo:
        return usual
    if name := next((name for name, each in known.items() if each == repo), None):
        return Remote(name)
    url = addresses.remote_urls(settings.root)[usual.name]
    return Remote(_UPSTREAM, re.sub(rf"{re.escape(own)}(?=(\.git)?/*$)", repo, url, flags=re.IGNORECASE), repo)


def base_ref(settings: Settings, base: str) -> str:
    """The copy of `base` that work is merged into, as last fetched."""
    remote = base_remote(settings) if settings.config.ship.forge and not base.startswith(PLAN_BRANCH) else None
    return remote.ref(base) if remote else f"refs/heads/{base}"
