"""The remote projects' part of a lab's status."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from lab.errors import OverseerError
from lab.hosts.calls import in_background, on_hosts
from lab.topology import Project
from observe.mirrors import mirror
from observe.model import LabStatus, Need, Place, ProjectStatus, oldest_first

_Reader = Callable[[Path, bool], list[ProjectStatus]]
_PATIENCE = 1
"""Past this, what a host last pushed is shown. Its link is given up soon after, if it stays silent."""


def with_own_faults(status: LabStatus, project: ProjectStatus) -> ProjectStatus:
    """On a host, a fault in a project's entry is that project's need, since the lab never sees the satellite's."""
    if not (project.problem and project.root):
        return project
    place = Place(project.id, project.root, status.root)
    return replace(project, needs=(place.need("invalid", project.id, None, project.problem, "overseer doctor"),))


@contextmanager
def reading_hosts(
    lab: Path, projects: Sequence[Project], quick: bool, ask: bool, read_satellite: _Reader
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
