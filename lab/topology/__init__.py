"""Read and validate a lab's topology: its list of projects."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, ConfigDict, Field

from lab.errors import OverseerError
from lab.remote_roots import HOST_NAME, Elsewhere, remote_root
from lab.roots import TOPOLOGY_FILE, repository_of
from lab.settings.document import Document, read_document, validate
from lab.settings.schema import Name, Section
from lab.terminal import LAB_WORKSPACE, workspace_name
from lab.text import suggest

MAX_PROJECTS = 500


class _Shared(Section):
    """A section that ignores unknown keys, since ACE keeps its own at every level of this file."""

    model_config = ConfigDict(extra="ignore")


class _Entry(_Shared):
    id: Annotated[str, Field(max_length=100, pattern=r"^[^\x00-\x1f\x7f]+$")]
    """The project's name in commands, and the name of its tmux session."""
    path: Name | None = None
    """The top of its git repository, relative to the lab."""
    host: Annotated[str, Field(pattern=HOST_NAME)] | None = None
    """The one of your `hosts` that has it, if it is not on this machine."""


class _Topology(_Shared):
    projects: Annotated[tuple[_Entry, ...], Field(max_length=MAX_PROJECTS)] = ()


class LabConfig(_Shared):
    schema_version: Annotated[Literal[1], BeforeValidator(lambda value: 1 if value == "1" else value)] = 1
    """The version of this format."""
    topology: _Topology


@dataclass(frozen=True)
class Project:
    id: str
    root: Path | None
    problem: str | None = None
    """Why this project cannot be started, if it cannot. The other projects are not affected."""
    host: str | None = None
    """The host that has it, if it is not on this machine. Its root is then `HOST:PATH`."""

    @property
    def workspace(self) -> str:
        return workspace_name(self.id)


def load_topology(lab: Path) -> tuple[Project, ...]:
    """The lab's projects on this machine."""
    return tuple(project for project in whole_topology(lab) if not project.host)


def remote_projects(lab: Path) -> list[Project]:
    """The projects on other hosts. There are none if this is no lab or its list is broken, which others report."""
    with suppress(OverseerError, OSError):
        document = read_document(lab / TOPOLOGY_FILE)
        if document and "host" in document.text:
            entries = validate(LabConfig, document.data, [document]).topology.projects
            return [Project(e.id, remote_root(e.host, e.path), host=e.host) for e in entries if e.host and e.path]
    return []


def whole_topology(lab: Path) -> tuple[Project, ...]:
    document = read_document(lab / TOPOLOGY_FILE)
    if document is None:
        remedy = "Run `overseer init` here, or run this from your lab's folder"
        raise OverseerError("there is no lab topology", remedy, path=lab / TOPOLOGY_FILE)
    return topology_of(lab, document)


def topology_of(lab: Path, document: Document) -> tuple[Project, ...]:
    entries = validate(LabConfig, document.data, [document]).topology.projects
    _refuse_misspelt_list(document)
    workspaces = {LAB_WORKSPACE: "the lab's own agent"}
    owners = {lab: "the lab itself"}
    projects = []
    for index, entry in enumerate(entries):
        keys = ("topology", "projects", index)
        workspace = workspace_name(entry.id)
        if workspace in workspaces:
            cause = f"duplicate id: '{entry.id}' would share the session '{workspace}' with {workspaces[workspace]}"
            raise document.error((*keys, "id"), cause, "Give it another id")
        workspaces[workspace] = f"the project '{entry.id}'"
        host = entry.host if entry.path else None
        root, fault = (remote_root(host, entry.path or ""), None) if host else _locate(lab, entry.path, owners)
        if root and not fault:
            owners[root] = f"already listed as '{entry.id}'"
        problem = str(document.error((*keys, "path"), f"project '{entry.id}': {fault[0]}", fault[1])) if fault else None
        projects.append(Project(entry.id, root, problem, host))
    return tuple(projects)


def find_project(lab: Path, project_id: str) -> Project:
    """Return the project with this id. Raise Elsewhere if it is on a host."""
    projects = {project.id: project for project in whole_topology(lab)}
    if project_id not in projects:
        raise OverseerError(f"the lab lists no project '{project_id}'", suggest(project_id, projects))
    project = projects[project_id]
    if project.host:
        raise Elsewhere(lab, project.host)
    return project


def ignored_keys(lab: Path) -> list[OverseerError]:
    """Return a warning for each key in a project's entry that means nothing to Overseer."""
    document = read_document(lab / TOPOLOGY_FILE)
    if not document:
        return []
    remedy = "An entry takes only id, path and host; the rest goes in the project's own settings"
    return [
        document.error(("topology", "projects", index, key), f"'{key}' is ignored", remedy)
        for index, entry in enumerate(document.get("topology", "projects") or ())
        for key in entry
        if key not in _Entry.model_fields
    ]


def _refuse_misspelt_list(document: Document) -> None:
    """Refuse a misspelt `projects:` key, which would otherwise read as a valid empty lab."""
    section = document.get("topology")
    for key in () if "projects" in section else section:
        remedy = suggest(key, ["projects"])
        if remedy.endswith("?"):
            raise document.error(("topology", key), f"unknown key '{key}' in topology", remedy)


def _locate(lab: Path, path: str | None, owners: dict[Path, str]) -> tuple[Path | None, tuple[str, str] | None]:
    """Resolve a project's path. Return its root, and a (cause, remedy) if it cannot be a project."""
    if path is None:
        return None, ("it has no 'path'", "Add the path of its repository")
    root = Path(os.path.realpath(lab / os.path.expanduser(path)))
    if not os.path.isdir(root):
        return root, (f"there is no folder {root}", "Correct the path, or clone the repository there")
    fault = None
    try:
        root = repository_of(root)
    except OverseerError as error:
        fault = error.cause, error.remedy
    if root in owners:
        fault = f"{root} is {owners[root]}", "Remove this entry"
    return root, fault
