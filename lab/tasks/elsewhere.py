"""Dependencies on a task of another project of the lab, which are written as `PROJECT/ID`."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path

from lab import membership
from lab.errors import OverseerError
from lab.roots import is_lab
from lab.tasks import Tasks, load_own_tasks
from lab.tasks.lookup import find_task
from lab.tasks.task import Task
from lab.text import one_line, suggest
from lab.topology import load_topology


def projects_beside(root: Path) -> dict[str, Path]:
    """The projects of the lab that `root` is or belongs to, by id."""
    lab = root if is_lab(root) else membership.lab_of(root)
    return {project.id: project.root for project in load_topology(lab) if project.root} if lab else {}


def read_elsewhere(root: Path, names: Iterable[str]) -> dict[str, Task | None]:
    """These tasks and the unfinished ones that they follow, so that a cycle shows. A missing one is left out."""
    found: dict[str, Task | None] = {}
    left, seen = list(names), set[str]()
    try:
        projects = {name.lower(): (name, each) for name, each in projects_beside(root).items()}
    except (OverseerError, OSError):
        return dict.fromkeys(name.lower() for name in left)
    tasks_of = cache(_readable_tasks)
    while left:
        name = left.pop().lower()
        project, _, task_id = name.rpartition("/")
        if name in seen or project not in projects:
            continue
        seen.add(name)
        tasks = tasks_of(projects[project][1])
        task = tasks.get(task_id) if tasks else None
        if task:
            found[name] = qualified = _qualified(projects[project][0], task)
            left += qualified.dependencies if task.status != "done" else ()
        elif not tasks or tasks.is_done(task_id) is None:
            found[name] = None
    return found


def whole_name(root: Path, name: str) -> str:
    """Resolve `PROJECT/PART` as a person types it. For a task of `root` itself, that gives its bare id."""
    project, _, part = name.strip().rpartition("/")
    projects = projects_beside(root)
    known = next((each for each in projects if each.lower() == project.lower()), None)
    if not known:
        remedy = suggest(project, projects) if projects else "Run this in the lab that lists both"
        raise OverseerError(f"there is no project '{one_line(project, 80)}' beside this one", remedy)
    task = find_task(load_own_tasks(projects[known]), part)
    return task.id if projects[known] == root else f"{known}/{task.id}"


def _readable_tasks(root: Path) -> Tasks | None:
    try:
        return load_own_tasks(root)
    except (OverseerError, OSError):  # That is a need of its own project.
        return None


def _qualified(project: str, task: Task) -> Task:
    needs = tuple(name if "/" in name else f"{project}/{name}" for name in task.dependencies)
    return task._replace(id=f"{project}/{task.id}", dependencies=needs)
