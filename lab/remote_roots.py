"""Projects on other hosts. This module names them; `calls` and `client` reach them.

A remote project's root is written `HOST:PATH`, as for scp. Every local root is absolute, so the two never collide.
"""

import os
from pathlib import Path

from lab.errors import OverseerError
from lab.roots import state_dir

HOST_NAME = r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,62}$"


class Elsewhere(Exception):
    """What a command named is on a host. The command line catches this, and carries the whole command there."""

    def __init__(self, lab: Path, host: str) -> None:
        super().__init__(f"that is on the host '{host}'")
        self.lab, self.host = lab, host


class HostDown(OverseerError):
    """The link to a host is down, or the host is not answering."""


def remote_root(host: str, path: Path | str) -> Path:
    return Path(f"{host}:{path}")


def host_of(root: Path | None) -> str | None:
    """The host that has `root`, or None if it is on this machine."""
    if root is None or root.is_absolute():
        return None
    host, colon, _ = str(root).partition(":")
    return host if colon and "/" not in host else None


def path_on_host(root: Path) -> Path:
    """Return `root` as its own machine knows it, without the host's name."""
    return Path(str(root).partition(":")[2]) if host_of(root) else root


def beside(root: Path, path: Path) -> Path:
    """Name a `path` that was read on the machine of `root`."""
    host = host_of(root)
    return remote_root(host, path) if host else path


def hosts_dir(lab: Path) -> Path:
    return state_dir(lab) / "hosts"


def mirrors_dir(lab: Path) -> Path:
    return hosts_dir(lab) / "mirrors"


def satellite_file(lab: Path) -> Path:
    return hosts_dir(lab) / "satellite.json"


def is_satellite(lab: Path) -> bool:
    """Whether this is the lab that a host keeps for the projects that a lab on another machine has there."""
    return os.path.exists(satellite_file(lab))
