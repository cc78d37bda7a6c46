"""Putting repositories on a lab's list, and taking them off it."""

import os
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from lab.errors import OverseerError
from lab.formats.editing import replace_file
from lab.hosts.calls import anywhere, on_hosts
from lab.remote_roots import host_of, path_on_host, remote_root
from lab.roots import TOPOLOGY_FILE, common_git_dir, is_bare, make_state_dir, repository_of
from lab.settings.document import document_of, read_document
from lab.system.files import MIB, as_text, locked, read_bytes
from lab.terminal import LAB_WORKSPACE, workspace_name
from lab.text import one_line, suggest
from lab.topology import Project, topology_of
from lab.topology.text import with_entry, without_entry


@dataclass(frozen=True)
class Change:
    id: str
    root: Path | None
    changed: bool
    host: str | None = None


_Edited = tuple[str, list[Change]]
"""The topology's new text, and what changed."""


def repository_at(path: Path) -> Path:
    """The main checkout of the repository whose top a person named."""
    top = Path(os.path.realpath(os.path.expanduser(path)))
    if not top.is_dir():
        raise OverseerError(f"there is no folder {top}", "Correct the path")
    return repository_of(top)


@anywhere
def _repository_on_host(satellite: Path, path: str) -> tuple[Path, str]:
    """Return a host's repository, and its name. A relative path starts in the host's home folder."""
    root = repository_at(Path.home() / os.path.expanduser(path))
    return root, _repository_name(root)


def _find(lab: Path, path: Path) -> tuple[Path, str]:
    """The root and name of the repository at `path`, or at `HOST:PATH` unless a folder here has that very name."""
    host = None if path.exists() else host_of(path)
    if not host:
        root = repository_at(path)
        return root, _repository_name(root)
    from lab.hosts.dialing import find_host

    find_host(host)
    found = on_hosts(lab, [host], _repository_on_host, str(path_on_host(path)), patience=None)[host]
    if isinstance(found, OverseerError):
        raise OverseerError(f"{host}: {found}")
    return remote_root(host, found[0]), found[1]


def _known_roots(lab: Path, projects: Sequence[Project], hosts: Collection[str | None]) -> dict[Path | None, str]:
    """The id of each listed root. An entry on one of `hosts` may say `~/api` for the same folder."""
    names = {project.root: project.id for project in reversed(projects)}
    for project in projects:
        if project.host and project.root and project.host in hosts:
            with suppress(OverseerError):
                names.setdefault(_find(lab, project.root)[0], project.id)
    return names


def free_id(root: Path, taken: Collection[str], name: str = "") -> str:
    """The folder's name, unless its tmux session would be that of another."""
    sessions = {LAB_WORKSPACE, *map(workspace_name, taken)}
    name = one_line(name or _repository_name(root), 45) or "project"
    names = [name, f"{one_line(root.parent.name, 45)}-{name}", *(f"{name}-{n + 2}" for n in range(len(sessions)))]
    return next(name for name in names if workspace_name(name) not in sessions)


def _repository_name(root: Path) -> str:
    """Name a repository.

    A bare repository's checkout is usually named after its branch, so the bare folder gives the name.
    """
    git_dir = common_git_dir(root)
    if not is_bare(git_dir):
        return root.name
    return git_dir.parent.name if git_dir.name.startswith(".") else git_dir.name.removesuffix(".git")


def entry_for(lab: Path, project_id: str, root: Path) -> dict[str, str]:
    """Make a project's entry. Its path is relative if it shares a folder with the lab, so both can move together."""
    host = host_of(root)
    if host:
        return {"id": project_id, "path": str(path_on_host(root)), "host": host}
    path = str(root) if os.path.commonpath([lab, root]) == os.sep else os.path.relpath(root, lab)
    try:
        (project_id + path).encode()
    except UnicodeEncodeError:
        raise OverseerError(f"the name of {root} is not UTF-8 text", "Rename it") from None
    return {"id": project_id, "path": f"./{path}" if path.startswith("~") else path}


def add(lab: Path, paths: Sequence[Path], project_id: str | None, dry_run: bool) -> list[Change]:
    """List every one of `paths`, or none. One that is already listed stays as it is."""
    roots, file = dict(_find(lab, path) for path in paths), lab / TOPOLOGY_FILE
    if lab in roots:
        raise OverseerError(f"{lab} is the lab itself", "Name a project's repository")

    def edit(text: str, projects: Sequence[Project]) -> _Edited:
        names = _known_roots(lab, projects, set(map(host_of, roots)))
        taken = [project.id for project in projects]
        changes = []
        for root in roots:
            if root in names and project_id not in (None, names[root]):
                raise OverseerError(f"{root} is already listed as '{names[root]}'", "Remove it first")
            name = names.get(root) or (free_id(root, taken, roots[root]) if project_id is None else project_id)
            if root not in names:
                text = with_entry(text, file, entry_for(lab, name, root))
                taken.append(name)
            changes.append(Change(name, root, root not in names, host_of(root)))
        try:
            topology_of(lab, document_of(file, text))
        except OverseerError as error:  # Its line is in a text that is never written.
            raise OverseerError(f"nothing was added: {error.cause}", error.remedy) from None
        return text, changes

    return _rewrite(lab, edit, dry_run)


def remove(lab: Path, ids: Sequence[str], dry_run: bool) -> list[Change]:
    """Take every one of `ids` off the list, or none. Their files and agents are left alone."""

    def edit(text: str, projects: Sequence[Project]) -> _Edited:
        known = [project.id for project in projects]
        if unknown := [name for name in ids if name not in known]:
            raise OverseerError(f"the lab lists no project '{unknown[0]}'", suggest(unknown[0], known))
        for index in reversed(range(len(projects))):
            if known[index] in ids:
                text = without_entry(text, lab / TOPOLOGY_FILE, index)
        return text, [Change(project.id, project.root, True, project.host) for project in projects if project.id in ids]

    return _rewrite(lab, edit, dry_run)


def _rewrite(lab: Path, edit: Callable[[str, Sequence[Project]], _Edited], dry_run: bool) -> list[Change]:
    path = lab / TOPOLOGY_FILE

    def edited() -> _Edited:
        if not read_document(path):
            raise OverseerError("there is no lab topology", "Run `overseer init` in your lab's folder", path=path)
        text = read_bytes(path, MIB).decode()  # Both come from one reading: another command may be writing.
        document = document_of(path, as_text(text))
        # A file that other tools began may have no topology yet.
        return edit(text, () if document.get("topology") is None else topology_of(lab, document))

    _, changes = edited()  # A refusal leaves no state folder behind.
    if dry_run or not any(change.changed for change in changes):
        return changes
    with locked(make_state_dir(lab) / "topology.lock"):
        text, changes = edited()
        replace_file(str(path), text)
    return changes
