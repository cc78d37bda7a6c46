"""Naming a project's task from its lab: `PROJECT/ID`, or a bare id where only one project has it."""

import json
import re
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from lab import membership
from lab.errors import OverseerError, describe
from lab.hosts.calls import anywhere, on_hosts
from lab.remote_roots import Elsewhere
from lab.roots import is_lab, state_dir
from lab.system.files import names_in
from lab.text import one_line, suggest
from overseer.problems import noting

HERE = "."
_LISTED = 8
# A printed command, up to the task or assignment that it names. A placeholder such as `ID` is left alone.
_COMMAND = re.compile(
    r"((?:^|`|&& |: )overseer (?:[a-z-]+ (?:--[a-z-]+ )*--task|task (?:show|update|approve)"
    r"|run(?: --release)?|why|diff|logs|take|revert|merge|approve|reject|stop|send|attach) )"
    r"(?!-|(?:ID|TASK|ASSIGNMENT)\b)([^\s`/]+)(?=[\s`]|$)"
)


class Roots(NamedTuple):
    ids: dict[Path, str]
    """Each root's id in the lab. The first is the root that was asked about, and its id is empty."""
    problems: list[str]
    """Why a listed project is missing from them."""


def survey(here: Path) -> Roots:
    """Find `here` and, in a lab, its projects. One that was taken off the list stays, since its work may go on."""
    found = Roots({here: ""}, [])
    if not is_lab(here):
        return found
    from lab.topology import load_topology

    with noting(found.problems):
        found.ids.update({root: name for root, name in membership.members(here).items() if root.is_dir()})
    with noting(found.problems):
        for project in load_topology(here):
            if project.root and not project.problem:
                for moved in [root for root, name in found.ids.items() if name == project.id and root != project.root]:
                    del found.ids[moved]
                found.ids[project.root] = project.id
            elif project.root not in found.ids:
                found.problems.append(str(project.problem))
    return found


def lab_roots(here: Path) -> dict[Path, str]:
    """Map `here` to an empty id and, in a lab, each reachable project to its id. It never fails."""
    return survey(here).ids


def lab_hosts(here: Path) -> list[str]:
    """The hosts of the lab's remote projects; none if `here` is no lab."""
    return list(dict.fromkeys(_remote_ids(here).values()))


def _remote_ids(here: Path) -> dict[str, str]:
    if not is_lab(here):
        return {}
    from lab.topology import remote_projects

    return {project.id: project.host for project in remote_projects(here) if project.host}


def project_root(here: Path, project: str) -> Path:
    """The root of the project with this id, in the lab that `here` is or belongs to. `.` is `here`.

    Raises Elsewhere for one that is on a host.
    """
    if project == HERE:
        return here
    lab = lab_around(here)
    roots, remote = survey(lab), _remote_ids(lab)
    for same in (str, str.casefold):
        for name, host in remote.items():
            if same(name) == same(project):
                raise Elsewhere(lab, host)
        for root, name in roots.ids.items():
            if name and same(name) == same(project):
                return root
    for problem in roots.problems:
        if f"project '{project}'" in problem:
            raise OverseerError(problem)
    remedy = suggest(project, [*filter(None, roots.ids.values()), *remote]) or "Run this in a lab"
    raise OverseerError(f"there is no project '{one_line(project, 80)}' here", " ".join([*roots.problems[:1], remedy]))


def locate_task(here: Path, name: str) -> tuple[Path, str]:
    """The root that has the task `name`, and its name there. An assignment or a plan's key stands for its task.

    In a lab, a whole id beats a part of one, and the lab's own task beats a project's that fits as well.
    """
    name = name.strip()
    if "/" in name and _best_fit(here, name)[0] != _WHOLE:
        project, _, name = name.rpartition("/")
        root = project_root(here, project)
        return root, _other_name(root, name) or name
    roots = survey(here)
    hosts = lab_hosts(here)
    if len(roots.ids) == 1 and not (roots.problems or hosts):
        return here, _other_name(here, name) or name
    fits = {root: _best_fit(root, name) for root in roots.ids}
    best, names = _best_in(roots, fits)
    if hosts and fits[here][0] != _WHOLE:
        _ask_hosts(here, hosts, name, (best, names), own=fits[here][0] == best != _NO_FIT)
    if best == _NO_FIT:
        unread = [*roots.problems, *(why for root in roots.ids for why in _unreadable(root))]
        remedy = f"Not all could be read: {unread[0]}" if unread else "See `overseer task list`"
        raise OverseerError(f"no task has '{one_line(name, 80)}' in its id", remedy)
    if fits[here][0] == best:
        return here, _other_name(here, name) or name
    if len(names) > 1:
        raise ambiguous(name, "tasks", names)
    return next((root, tasks[0]) for root, (rank, tasks) in fits.items() if rank == best)


def _best_in(roots: Roots, fits: dict[Path, tuple[int, list[str]]]) -> tuple[int, list[str]]:
    """Return the best rank in any root, and each task that has it as `PROJECT/ID`."""
    best = min(rank for rank, _ in fits.values())
    fitting = {root: tasks for root, (rank, tasks) in fits.items() if rank == best}
    return best, [f"{roots.ids[root] or HERE}/{task}" for root, tasks in fitting.items() for task in tasks]


@anywhere
def _best_in_lab(lab: Path, name: str) -> tuple[int, list[str]]:
    roots = survey(lab)
    return _best_in(roots, {root: _best_fit(root, name) for root in roots.ids})


def _ask_hosts(lab: Path, hosts: list[str], name: str, here: tuple[int, list[str]], own: bool) -> None:
    """Raise Elsewhere if a host has the task that fits best. While one is down, only a whole id will do."""
    from observe.mirrors.mirror import read_mirrors

    fits = on_hosts(lab, hosts, _best_in_lab, name)
    for host, mirror in read_mirrors(lab, [host for host in hosts if isinstance(fits[host], OverseerError)]).items():
        begun = [(project, work.task) for project, each in mirror.projects.items() for work in each.status.work or ()]
        last_seen = [f"{project}/{task}" for project, task in begun if task.lower() == name.lower()]
        fits[host] = (_WHOLE, last_seen) if last_seen else fits[host]
    best = min(each[0] for each in (here, *fits.values()) if isinstance(each, tuple))
    if own and here[0] == best:
        return
    answers = {
        host: each if isinstance(each, OverseerError) else each[1] if each[0] == best else []
        for host, each in fits.items()
    }
    _settle_place(lab, name, "tasks", here[1] if here[0] == best else [], answers, sure=best != _WHOLE)


def project_id(here: Path, root: Path) -> str:
    """What to write before `/ID` in `here` to name a task of `root`; empty if that is `here` itself."""
    return "" if root == here else lab_roots(lab_around(here)).get(root, "")


def qualify(text: str, project: str) -> str:
    """Rewrite each `overseer` command in `text` to name its task as `PROJECT/ID`."""
    if not project:
        return text
    return _COMMAND.sub(lambda command: f"{command[1]}{shlex.quote(project)}/{command[2]}", text)


_WHOLE, _ENDING, _PART, _NO_FIT = range(4)


def _best_fit(root: Path, name: str) -> tuple[int, list[str]]:
    """How well the root's tasks fit `name` at best, as `find_task` ranks them, and the ids that do so."""
    from lab.tasks import load_tasks  # Commands that name no task do without the task stores.
    from lab.work import load_work

    wanted, ids = name.lower(), dict[str, str]()
    try:
        work = load_work(root, name)  # It outlives the task's file.
        task = work.task if work else _other_name(root, name)
    except (OverseerError, OSError):
        task = None
    if task:
        return _WHOLE, [task]
    try:
        for tasks in (load_tasks(root), load_tasks(root, private=True)):
            ids |= {each: each for each in tasks.doubtful} | {each: task.id for each, task in tasks.by_id.items()}
    except (OverseerError, OSError):
        return _NO_FIT, []
    if wanted in ids:
        return _WHOLE, [ids[wanted]]
    endings = [ids[each] for each in sorted(ids) if each.endswith((f"-{wanted}", f".t.{wanted}"))]
    parts = [ids[each] for each in sorted(ids) if wanted and wanted in each]
    return (_ENDING, endings) if endings else (_PART, parts) if parts else (_NO_FIT, [])


def _unreadable(root: Path) -> list[str]:
    from lab.tasks import load_tasks

    try:
        return load_tasks(root).unseen
    except (OverseerError, OSError) as error:
        return [describe(error)]


def _other_name(root: Path, name: str) -> str | None:
    return _task_of_assignment(root, name) or task_of_key(root, name.lower())


def task_of_key(root: Path, key: str) -> str | None:
    """The task with this key in a plan: in the one that is open, or else in the last. A task's own id comes first."""
    from lab import state

    quoted = json.dumps(key)
    plans = state.query(
        root, "SELECT part_tasks FROM plans WHERE instr(lower(part_tasks), ?) ORDER BY seq DESC", quoted
    )
    found = [task for (made,) in plans for each, task in json.loads(made).items() if each.lower() == key]
    if not found:
        return None
    from lab.tasks import load_tasks

    tasks = load_tasks(root)
    unfinished = [name for name in found if (task := tasks.get(name)) and not task.finished]
    if len(unfinished) > 1 and key not in tasks.by_id:
        raise ambiguous(key, "tasks", unfinished)
    return None if key in tasks.by_id else (unfinished or found)[0]


def _task_of_assignment(root: Path, name: str) -> str | None:
    if name.lower() not in names_in(state_dir(root) / "runs"):
        return None
    from lab.work import work_of_seat

    found = work_of_seat(root, name.lower())
    return found[0].task if found else None


def lab_around(here: Path) -> Path:
    """The lab whose list gives projects their names here: this root, or the lab that started it."""
    return here if is_lab(here) else membership.lab_of(here) or here


def ambiguous(name: str, things: str, fitting: Sequence[str]) -> OverseerError:
    """Build the error for a name that fits several `things`."""
    listed = ", ".join(fitting[:_LISTED]) + (" and more" if len(fitting) > _LISTED else "")
    return OverseerError(f"'{one_line(name, 80)}' fits {len(fitting)} {things}: {listed}", "Give one of those")


def choose_host(lab: Path, name: str, things: str, here: Sequence[str], find: Callable[[Path, str], list[str]]) -> None:
    """Return if `name` is for this machine to deal with, and raise Elsewhere if it fits one thing on one host.

    `here` is what it fits here, and `find` is the `@anywhere` function that tells a host's.
    """
    answers = on_hosts(lab, lab_hosts(lab), find, name)
    whole = any(each.rpartition("/")[2].lower() == name.strip().lower() for each in here)
    _settle_place(lab, name, things, here, answers, sure=bool(here) and not whole)


def _settle_place(
    lab: Path, name: str, things: str, here: Sequence[str], answers: dict[str, list[str] | OverseerError], sure: bool
) -> None:
    """Raise if `name` belongs to a host, or is ambiguous.

    With `sure`, a host that could not be asked is a reason to refuse even a name that fits something.
    """
    theirs = {host: names for host, names in answers.items() if isinstance(names, list) and names}
    unasked = [error for error in answers.values() if isinstance(error, OverseerError)]
    names, shown = [*here, *(each for found in theirs.values() for each in found)], one_line(name, 80)
    if theirs and len(names) > 1:
        raise ambiguous(name, things, [one_line(each, 100) for each in names])
    if unasked and (sure or not names):
        raise OverseerError(f"can't tell which of the {things} '{shown}' is: {unasked[0]}", "Give it as PROJECT/ID")
    if theirs:
        raise Elsewhere(lab, *theirs)
