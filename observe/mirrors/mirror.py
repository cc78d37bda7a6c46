"""What each host last pushed, as the keeper stores it. Readers see it only while that host's link is up."""

import os
import re
import shlex
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Literal

from lab.errors import OverseerError
from lab.hosts.client import holder_of
from lab.hosts.protocol import Malformed, checked
from lab.remote_roots import mirrors_dir, remote_root
from lab.system.files import read_record
from lab.topology import Project
from observe.model import KINDS, Agent, Need, Place, ProjectStatus
from observe.rows import Row

HOST_DOWN = "host_down"
_NAMING = ("hitl answer", "task approve", "task show", "attach", "why", "run", "approve", "diff")
"""Commands whose one argument may be written PROJECT/ID."""
_DAY_BUDGET = "work.max_usd_per_day"
"""The lab reports its own budget for the day, so a host's need for the same is left out."""
_NEED_KEY = re.compile(r"[a-z_]+:[0-9a-f]{1,64}")


@dataclass(frozen=True)
class Pushed:
    status: ProjectStatus
    session: Row | None
    notifies: bool = False
    """Whether the host's own settings send this project's needs to a phone or a chat."""


@dataclass(frozen=True)
class Mirror:
    state: Literal["up", "connecting", "down"] = "connecting"
    """`down` once an attempt to connect has failed."""
    cause: str = ""
    remedy: str = ""
    since: float | None = None
    """When the link last came up or was lost."""
    keeper: int = 0
    installed: str = ""
    """The version of the host's Overseer."""
    satellite: str = ""
    projects: dict[str, Pushed] = field(default_factory=dict)


def mirror_file(lab: Path, host: str) -> Path:
    return mirrors_dir(lab) / f"{host}.json"


def read_mirrors(lab: Path, hosts: list[str]) -> dict[str, Mirror]:
    """Read each host's mirror. A mirror that no running keeper vouches for is `connecting`."""
    holder = holder_of(lab) if hosts else None
    found = {}
    for host in hosts:
        mirror, path = Mirror(), mirror_file(lab, host)
        with suppress(OverseerError, OSError):
            info = os.stat(path)
            mirror = _decode(path, (info.st_ino, info.st_mtime_ns, info.st_size))
        if not (holder and holder.current and holder.process.pid == mirror.keeper):
            mirror = replace(mirror, state="connecting", cause="", remedy="")
        found[host] = mirror
    return found


@lru_cache(maxsize=64)
def _decode(path: Path, stamp: object) -> Mirror:
    mirror: Mirror = checked(Mirror, read_record(path) or {})
    return mirror


def check(pushed: object) -> None:
    """Refuse what the schema allows but readers could not show."""
    for need in checked(Pushed, pushed).status.needs:
        if not _NEED_KEY.fullmatch(need.key):
            raise Malformed("it sent a need with a malformed key")


def shown(lab: Path, project: Project, mirror: Mirror, fresh: ProjectStatus | None = None) -> ProjectStatus:
    """Return a remote project's status as the lab shows it: `fresh`, else what was pushed, else unknown."""
    assert project.host
    pushed = mirror.projects.get(project.id)
    status = fresh or (pushed.status if pushed else None)
    root = remote_root(project.host, status.root) if status and status.root else project.root
    if not status or (mirror.state != "up" and not fresh):
        agent = Agent("overseer", "unknown", detail=f"the link to {project.host} is down")
        return ProjectStatus(project.id, root, agent=agent, host=project.host)
    assert root
    needs = tuple(
        replace(
            need,
            key=f"{need.key}@{project.id}",
            kind=need.kind if need.kind in KINDS else "degraded",  # A newer version may know more.
            project=project.id,
            root=root,
            summary=need.summary.replace(f"{need.root}/", ""),
            command=command_in_lab(project.id, need.command, in_project=need.cwd == need.root),
            cwd=lab,
        )
        for need in status.needs
        if need.root == status.root or need.subject != _DAY_BUDGET
    )
    budgets = tuple(budget for budget in status.budgets if budget.scope != "lab")
    return replace(status, id=project.id, root=root, needs=needs, budgets=budgets, host=project.host)


def command_in_lab(project: str, command: str, in_project: bool) -> str:
    """Rewrite a host's command as it is typed in the lab. It may be pasted, so it is one `overseer` command."""
    try:
        program, *words = shlex.split(command.partition(" && ")[0])
    except ValueError:
        program, words = "", []
    if program != "overseer" or words in ([], ["doctor"]):
        words = ["doctor"]
    elif not in_project:
        pass  # It is for the satellite, which names things as the lab does.
    elif words == ["attach"]:
        words.append(project)
    elif shlex.join(words[:-1]) in _NAMING or words[-2:-1] == ["--task"]:
        words[-1] = words[-1] if "/" in words[-1] else f"{project}/{words[-1]}"
    else:
        words = ["hosts", "run", project, *words]
    return shlex.join(["overseer", *words])


def host_need(place: Place, host: str, mirror: Mirror, why: str = "") -> Need:
    why = why or why_down(host, mirror)
    return place.need(HOST_DOWN, host, mirror.since, why, "overseer doctor", episode=mirror.since)


def why_down(host: str, mirror: Mirror) -> str:
    return str(OverseerError(f"the link to {host} is down: {mirror.cause or 'not connected yet'}", mirror.remedy))
