"""The remote projects' part of a lab's status."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from lab.errors import OverseerError
from lab.hosts.calls import anywhere, in_background, on_hosts
from lab.topology import Project, remote_projects
from observe.hosts import mirror
from observe.status.model import LabStatus, Need, ProjectStatus, oldest_first
from observe.status.needs import Place
from observe.status.reading import read_status

_PATIENCE = 1
"""Past this, what a host last pushed is shown. Its link is given up soon after, if it stays silent."""


@anywhere
def read_satellite(satellite: Path, quick: bool) -> list[ProjectStatus]:
    status = read_status(satellite, quick)
    return [with_own_faults(status, project) for project in status.projects]


def with_own_faults(status: LabStatus, project: ProjectStatus) -> ProjectStatus:
    """On a host, a fault in a project's entry is that project's need, since the lab never sees the satellite's."""
    if not (project.problem and project.root):
        return project
    place = Place(project.id, project.root, status.root)
    return replace(project, needs=(place.need("invalid", project.id, None, project.problem, "overseer doctor"),))


def read_remote_project(lab: Path, name: str, quick: bool) -> LabStatus:
    projects = [each for each in remote_projects(lab) if each.id == name]
    if not projects:
        raise OverseerError(f"the lab lists no project '{name}'", "Give a project's id")
    with reading_hosts(lab, projects, quick, ask=True) as add_hosts:
        status = add_hosts(LabStatus(lab, "project", time.time(), (), None, ()), [name])
    return replace(status, root=status.projects[0].root or lab)


@contextmanager
def reading_hosts(
    lab: Path, projects: Sequence[Project], quick: bool, ask: bool
) -> Iterator[Callable[[LabStatus, Sequence[str]], LabStatus]]:
    """Ask the hosts while the caller reads this machine. The function adds their projects, in the order of the ids."""
    hosts = list(dict.fromkeys(str(project.host) for project in projects))
    if quick and all(each.state == "up" for each in mirror.read_mirrors(lab, hosts).values()):
        ask = False

    def add(here: LabStatus, order: Sequence[str]) -> LabStatus:
        answers = asking.result() if asking else {}
        mirrors = mirror.read_mirrors(lab, hosts)
        fresh = {(host, each.id): each for host, got in answers.items() if isinstance(got, list) for each in got}
        remote = [
            mirror.shown(lab, each, mirrors[str(each.host)], fresh.get((str(each.host), each.id))) for each in projects
        ]
        down: list[Need] = []
        for host, each in mirrors.items():
            answer = answers.get(host)
            if each.state != "up" and not isinstance(answer, list):
                why = str(answer) if isinstance(answer, OverseerError) and not each.cause else ""
                down.append(mirror.host_need(Place(lab.name, lab, lab), host, each, why))
        own = here.lab and replace(here.lab, needs=oldest_first([*here.lab.needs, *down]))
        rank = {name: index for index, name in reversed(list(enumerate(order)))}
        every = tuple(sorted([*here.projects, *remote], key=lambda each: rank.get(each.id, len(rank))))
        needs = oldest_first([*here.needs, *down, *(need for each in remote for need in each.needs)])
        return replace(here, lab=own, projects=every, needs=needs)

    asking = in_background(lambda: on_hosts(lab, hosts, read_satellite, quick, patience=_PATIENCE)) if ask else None
    yield add
