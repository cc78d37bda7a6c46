"""Dependencies on a task of another project of the lab, which are written as `PROJECT/ID`."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path

from lab import membership
from lab.errors import OverseerError
from lab.remote_roots import is_satellite
from lab.roots import is_lab
from lab.tasks import Tasks, load_own_tasks, siblings
from lab.tasks.lookup import find_task
from lab.tasks.task import Task
from lab.text import one_line, suggest
from lab.topology import load_topology


def lab_around(root: Path) -> Path | None:
    return root if is_lab(root) else membership.lab_of(root)


def projects_beside(root: Path) -> dict[str, Path]:
    """The projects of the lab that `root` is or belongs to, by id, if they are on this machine."""
    lab = lab_around(root)
    return {project.id: project.root for project in load_topology(lab) if project.root} if lab else {}


def read_elsewhere(root: Path, names: Iterable[str]) -> dict[str, Task | None]:
    """Read tasks of other projects, and the unfinished ones that they follow, so that a cycle shows.

    A missing one is left out.
    """
    found: dict[str, Task | None] = {}
    left, seen = list(names), set[str]()
    try:
        projects = {name.lower(): (name, each) for name, each in projects_beside(root).items()}
        lab = lab_around(root)
        distant = set(map(str.lower, siblings.distant_projects(lab) if lab else ()))
        heard = siblings.known_siblings(lab) if lab and distant else {}
    except (OverseerError, OSError):
        return dict.fromkeys(name.lower() for name in left)
    tasks_of = cache(_readable_tasks)
    while left:
        name = left.pop().lower()
        project, _, task_id = name.rpartition("/")
        if name in seen or not (project in projects or project in distant):
            continue
        seen.add(name)
        if project in distant:
            sibling = heard.get(name)
            if not sibling or sibling.id:
                found[name] = sibling.as_task() if sibling else None
            left += sibling.dependencies if sibling and sibling.status != "done" else ()
            continue
        tasks = tasks_of(projects[project][1])
        task = tasks.get(task_id) if tasks else None
        if tasks and task:
            found[name] = named = qualified(projects[project][0], tasks, task)
            left += named.dependencies if task.status != "done" else ()
        elif not tasks or tasks.is_done(task_id) is None:
            found[name] = None
    if lab:
        siblings.want(lab, (name for name in seen - heard.keys() if name.rpartition("/")[0] in distant))
    return found


def whole_name(root: Path, name: str) -> str:
    """Resolve `PROJECT/PART` as a person types it. For a task of `root` itself, that gives its bare id."""
    project, _, part = name.strip().rpartition("/")
    lab, projects = lab_around(root), projects_beside(root)
    listed = [*projects, *(siblings.distant_projects(lab) if lab else ())]
    known = next((each for each in listed if each.lower() == project.lower()), None)
    if not (lab and known):
        remedy = suggest(project, listed) if listed else "Run this in the lab that lists both"
        raise OverseerError(f"there is no project '{one_line(project, 80)}' beside this one", remedy)
    if known not in projects:
        sibling = _ask_its_machine(lab, known, part)
        siblings.want(lab, [sibling.id.lower()], sibling)
        return sibling.id
    task = find_task(load_own_tasks(projects[known]), part)
    return task.id if projects[known] == root else f"{known}/{task.id}"


def _ask_its_machine(lab: Path, project: str, part: str) -> siblings.Sibling:
    from lab.hosts.calls import ask_lab, named

    relay = named("relay_sibling_tasks")
    found: siblings.Sibling = ask_lab(lab, relay, project, part) if is_satellite(lab) else relay(lab, project, part)
    if found.id.rpartition("/")[0] != project:
        raise OverseerError(f"the machine of {project} answered with a task of another project")
    return found


def _readable_tasks(root: Path) -> Tasks | None:
    try:
        return load_own_tasks(root)
    except (OverseerError, OSError):  # That is a need of its own project.
        return None


def qualified(project: str, tasks: Tasks, task: Task) -> Task:
    """`task` as other projects see it: under its whole name, and with all its prerequisites as dependencies."""
    needs = tuple(name if "/" in name else f"{project}/{name}" for name, *_ in tasks.prerequisites(task))
    return task._replace(id=f"{project}/{task.id}", parent="", dependencies=needs)
