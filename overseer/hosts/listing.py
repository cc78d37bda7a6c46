"""How each of a lab's links stands, by trying it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from lab.errors import OverseerError
from lab.hosts.calls import anywhere, on_hosts
from lab.hosts.dialing import our_version
from lab.topology import remote_projects


@dataclass(frozen=True)
class HostEntry:
    name: str
    link: Literal["up", "down"]
    projects: list[str]
    version: str | None = None
    satellite: Path | None = None
    problem: str | None = None


@anywhere
def identify(satellite: Path) -> tuple[str, Path]:
    return our_version(), satellite


def host_entries(lab: Path) -> list[HostEntry]:
    projects: dict[str, list[str]] = {}
    for project in remote_projects(lab):
        projects.setdefault(str(project.host), []).append(project.id)
    return [
        HostEntry(host, "down", projects[host], problem=str(found))
        if isinstance(found, OverseerError)
        else HostEntry(host, "up", projects[host], *found)
        for host, found in on_hosts(lab, projects, identify, patience=None).items()
    ]
