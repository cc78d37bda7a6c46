"""Reading the status of a whole lab, or of one project."""

import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from lab import membership
from lab.errors import OverseerError
from lab.hosts.calls import anywhere
from lab.roots import is_lab
from lab.runs.process_table import live_agents
from lab.topology import Project, remote_projects, whole_topology
from observe.model import LabStatus, Place, ProjectStatus, oldest_first
from observe.status.hosts import reading_hosts, with_own_faults
from observe.status.lost import UNRECORDED, with_unrecorded_agents
from observe.status.plans import with_tasks_of
from observe.status.project import read_project

_AT_ONCE = 8


def read_status(
    root: Path, quick: bool = False, known: Mapping[Path, ProjectStatus] | None = None, hosts: bool = True
) -> LabStatus:
    """Read a lab with all its projects, or one project. `quick` leaves out what would take a `git status`.

    The roots that are `known` not to have changed are not read again. A caller that gives them follows the hosts'
    pushes too, so the hosts are not asked. Without `hosts`, their projects are left out.
    """
    at = time.time()
    listed = [each for each in _projects(root) if hosts or not each.host] if is_lab(root) else []
    remote = [project for project in listed if project.host]
    if not remote:
        return _read_here(root, listed, quick, known, at)
    with reading_hosts(root, remote, quick, known is None, read_satellite) as add_hosts:
        here = _read_here(root, [project for project in listed if not project.host], quick, known, at)
        return add_hosts(here, [project.id for project in listed])


def _read_here(
    root: Path, listed: list[Project], quick: bool, known: Mapping[Path, ProjectStatus] | None, at: float
) -> LabStatus:
    live = live_agents()
    # No file changes when an agent that has no record ends.
    unchanged = {
        path: last for path, last in (known or {}).items() if all(need.kind != UNRECORDED for need in last.needs)
    }
    own = with_unrecorded_agents(unchanged.get(root) or read_project(place_of(root), quick), live)
    if not is_lab(root):
        return LabStatus(root, "project", at, own.needs, None, (own,))

    def read(project: Project) -> ProjectStatus:
        if project.problem or not project.root:
            return ProjectStatus(project.id, project.root, project.problem)
        if (last := unchanged.get(project.root)) and last.id == project.id and not last.problem:
            return last
        return read_project(Place(project.id, project.root, root), quick)

    with ThreadPoolExecutor(1 if quick else _AT_ONCE) as pool:  # Threads gain only while they wait for git.
        projects = tuple(with_unrecorded_agents(each, live) for each in pool.map(read, listed))
    own = with_tasks_of(own, projects)
    return LabStatus(
        root, "lab", at, oldest_first(need for each in (own, *projects) for need in each.needs), own, projects
    )


def place_of(root: Path) -> Place:
    with suppress(OverseerError, OSError):  # Then it is shown as a project on its own.
        if not is_lab(root) and (lab := membership.lab_of(root)):
            return Place(membership.members(lab).get(root, root.name), root, lab)
    return Place(root.name, root, root if is_lab(root) else None)


def _projects(lab: Path) -> list[Project]:
    """Return the listed projects and any that the lab started, since one that is off the list may still run."""
    projects: list[Project] = []
    with suppress(OverseerError, OSError):  # It is among the lab's own needs.
        projects += whole_topology(lab)
    listed = {project.root for project in projects}
    with suppress(OverseerError, OSError):
        projects += [Project(name, root) for root, name in membership.members(lab).items() if root not in listed]
    return projects


@anywhere
def read_satellite(satellite: Path, quick: bool) -> list[ProjectStatus]:
    status = read_status(satellite, quick)
    return [with_own_faults(status, project) for project in status.projects]


def read_remote_project(lab: Path, name: str, quick: bool) -> LabStatus:
    projects = [each for each in remote_projects(lab) if each.id == name]
    if not projects:
        raise OverseerError(f"the lab lists no project '{name}'", "Give a project's id")
    with reading_hosts(lab, projects, quick, True, read_satellite) as add_hosts:
        status = add_hosts(LabStatus(lab, "project", time.time(), (), None, ()), [name])
    return replace(status, root=status.projects[0].root or lab)
