"""Telling another machine of the tasks that its own depend on. A host may ask its lab for what is in this module."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

from lab.errors import OverseerError
from lab.hosts.calls import anywhere, at_project
from lab.lifecycle.scene import Scene
from lab.settings import load_settings
from lab.tasks import load_own_tasks
from lab.tasks.elsewhere import projects_beside, qualified
from lab.tasks.lookup import find_task
from lab.tasks.siblings import Sibling, Siblings
from lab.text import one_line
from lab.work import load_work


def describe_tasks(lab: Path, names: Iterable[str]) -> Siblings:
    """Those of `names` that belong to projects on this machine."""
    projects = {name.lower(): (name, root) for name, root in projects_beside(lab).items()}
    scene_of = cache(lambda root: Scene(load_settings(root)))
    found: Siblings = {}
    for name in names:
        project, _, task_id = name.rpartition("/")
        if project in projects:
            found[name] = None
            with suppress(OverseerError, OSError):  # That is a need of its own project.
                found[name] = _describe(projects[project][0], scene_of(projects[project][1]), task_id)
    return found


def _describe(project: str, scene: Scene, task_id: str) -> Sibling | None:
    own = scene.tasks.by_id.get(task_id)
    if not own:
        return None if scene.tasks.is_done(task_id) is None else Sibling()
    task, work = qualified(project, scene.tasks, own), load_work(scene.root, own.id)
    merge = work.shipment.merged if work else None
    landed = (str(work.base), merge.commit or merge.head) if work and merge else ("", "")
    return Sibling(task.id, task.status, task.place, task.dependencies, scene.is_moving(scene.tasks, own), *landed)


@anywhere
def _relay(lab: Path, project: str, part: str) -> Sibling:
    return at_project(lab, project, _find, part)


@anywhere
def _find(lab: Path, project: str, part: str) -> Sibling:
    root = projects_beside(lab).get(project)
    if not root:
        raise OverseerError(f"the lab lists no project '{one_line(project, 80)}'")
    task = find_task(load_own_tasks(root), part)
    found = _describe(project, Scene(load_settings(root)), task.id.lower())
    if not (found and found.id):
        raise OverseerError(f"{project}/{task.id} cannot be read")
    return found
