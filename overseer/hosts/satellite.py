"""The satellite: an ordinary lab that a host keeps in its state folder, listing the projects that it has for one lab.

Projects have the same ids there, so a command that is carried to it needs no translating.
"""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import platformdirs
import yaml

from lab.capacity.slots import PAUSE
from lab.errors import OverseerError
from lab.hosts.protocol import MOST_WANTED, Setup, Shared, adapter
from lab.lifecycle.siblings import describe_tasks
from lab.plans.parts import Report, load_report
from lab.remote_roots import satellite_file
from lab.roots import SETTINGS_FILE, TOPOLOGY_FILE, make_state_dir
from lab.system.files import write_record, write_whole
from lab.tasks.siblings import Siblings, known_siblings
from lab.text import one_line
from lab.topology import Project, load_topology
from observe.mirrors.mirror import Pushed
from observe.model import LabStatus, Place, ProjectStatus
from observe.sources.sessions import session_row
from observe.status.hosts import with_own_faults
from overseer.notify.local import settings_for

_HEADING = "# Written by Overseer from the lab's own file, at each connection. Change that one.\n"


def satellite_path(key: str, lab: str) -> Path:
    name = one_line(lab, 60).replace("/", "-").strip(".") or "lab"
    return platformdirs.user_state_path("overseer").resolve() / "labs" / key / name


def set_up(setup: Setup) -> Path:
    """Make the satellite say what the lab does."""
    lab = satellite_path(setup.key, setup.lab)
    projects = [{"id": name, "path": host_path(path)} for name, path in setup.projects.items()]
    _write(lab / TOPOLOGY_FILE, {"schema_version": 1, "topology": {"projects": projects}})
    _write(lab / SETTINGS_FILE, setup.settings)
    (make_state_dir(lab) / "hosts").mkdir(exist_ok=True)
    write_record(satellite_file(lab), {"host": setup.host, "others": setup.others})
    if setup.paused != PAUSE.load(lab):
        PAUSE.save(lab, "", setup.paused)  # Not `set_pause`, which would wait for the lab's own lock.
    return lab


def host_path(path: str) -> str | None:
    """Resolve a path on this host. A relative path starts in the host's home folder, as for scp."""
    return os.path.join(Path.home(), os.path.expanduser(path)) if path else None


def _write(path: Path, data: dict[str, Any]) -> None:
    text = _HEADING + yaml.safe_dump(data, sort_keys=False)
    with suppress(OSError, ValueError):
        if path.read_text() == text:
            return
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    write_whole(path, text, durable=True)


def pushed(status: LabStatus, project: ProjectStatus) -> Any:
    """What the lab mirrors of a project, as data for `encode`."""
    session, notifies = None, False
    with suppress(OverseerError, OSError):
        session = session_row(Project(project.id, project.root, project.problem))
        place = Place(project.id, project.root or status.root, status.root)
        notifies = bool(project.needs and settings_for(place).config.notify.needs_outbox)
    record = Pushed(with_own_faults(status, project), session, notifies)
    return adapter(Pushed).dump_python(record, warnings=False)


def shared(lab: Path, setup: Setup) -> Shared:
    """All that the lab wants for its plans and dependencies, and what this host wants in turn."""
    reports: dict[str, dict[str, Any]] = {}
    for project in load_topology(lab) if setup.plans else ():
        for plan in setup.plans:
            with suppress(OverseerError, OSError):  # The part's own need.
                if report := project.root and load_report(project.root, plan):
                    reports.setdefault(project.id, {})[plan] = adapter(Report).dump_python(report)
    tasks = adapter(Siblings).dump_python(describe_tasks(lab, setup.wanted)) if setup.wanted else {}
    return Shared(reports, tasks, [name for name in known_siblings(lab) if len(name) <= 400][-MOST_WANTED:])
