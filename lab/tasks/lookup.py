"""Find a task by part of its id, and work out whether it can start."""

import re
from collections import deque
from itertools import pairwise

from lab.errors import OverseerError
from lab.tasks import Tasks
from lab.tasks.family import Prerequisite
from lab.tasks.outside import source_of
from lab.tasks.task import PRIORITIES, Task
from lab.text import one_line


def find_task(tasks: Tasks, part: str) -> Task:
    """Return the task whose id equals `part`, else ends in it (`7` for `BACK-7`), else contains it."""
    wanted, ids = part.strip().lower(), tasks.by_id.keys() | tasks.doubtful
    if wanted not in ids:
        if tasks.unseen:  # The task that is meant may be in the folder that can't be read.
            raise OverseerError(f"can't tell which task '{part}' is: {tasks.unseen[0]}", "Fix that first")
        matches = [name for name in ids if name.endswith((f"-{wanted}", f".t.{wanted}"))]
        matches = sorted(matches or (name for name in ids if wanted and wanted in name))
        if not matches:
            raise OverseerError(f"no task has '{one_line(part, 80)}' in its id", "See `overseer task list`")
        if len(matches) > 1:
            names = [tasks.by_id[name].id if name in tasks.by_id else name for name in matches[:8]]
            listed = ", ".join(names) + (" and more" if len(matches) > 8 else "")
            raise OverseerError(f"'{part}' fits {len(matches)} tasks: {listed}", "Give more of the id")
        [wanted] = matches
    if wanted not in tasks.by_id:
        raise next(bad.error for bad in tasks.invalid if wanted in map(str.lower, bad.ids))
    return tasks.by_id[wanted]


def obstacles(tasks: Tasks, task: Task) -> list[str]:
    """List every reason why work on `task` cannot start. Being in progress is not one."""
    return own_obstacles(task) + [why_waiting(tasks, each) for each in tasks.waits_for(task)]


def own_obstacles(task: Task) -> list[str]:
    """List the obstacles that finishing other tasks would not remove."""
    reasons = []
    if task.status == "draft":
        reasons.append(f"{task.id} is a draft")
    elif task.finished or task.status == "blocked":
        reasons.append(f"{task.id} is {task.status}")
    if task.place == "archived" or (task.place == "parked" and task.status != "draft"):
        reasons.append(f"{task.id} is {task.place}")
    if task.unapproved and not task.finished:
        reasons.append(approval_needed(task))
    return reasons


def why_waiting(tasks: Tasks, awaited: Prerequisite) -> str:
    """Say why a prerequisite that is not done holds a task up."""
    its = f"its parent {awaited.holder}'s dependency" if awaited.holder else f"its {awaited.kind}"
    needed = tasks.get(awaited.name)
    if tasks.is_done(awaited.name) is None:
        return f"{its} {awaited.name} can't be read"
    if not needed:
        return f"{its} {awaited.name} is missing"
    if loop := chain(tasks, needed, needed):
        return f"{its} {needed.id} is in a cycle: {one_line(' -> '.join(loop), 300)}"
    return f"{its} {needed.id} is {needed.status}, not done"


def link_to_cut(tasks: Tasks, task: Task, awaited: Prerequisite) -> tuple[str, str]:
    """For a prerequisite that will never be done, return the task to edit and the dependency to drop there.

    A subtask is that only in a cycle. If the cycle is of parents alone, the dependency is empty.
    """
    if awaited.kind != "subtask":
        return awaited.holder or task.id, awaited.name
    subtask = tasks.by_id[awaited.name.lower()]
    for name, following in pairwise(chain(tasks, subtask, subtask)):
        waiting = tasks.by_id.get(name.lower())
        for link in tasks.prerequisites(waiting) if waiting else ():
            if link.name.lower() == following.lower() and link.kind != "subtask":
                return link.holder or name, link.name
    return subtask.id, ""


def approval_needed(task: Task) -> str:
    return f"its text came from {source_of(task.issue)}, and awaits the Captain's `overseer task approve {task.id}`"


def chain(tasks: Tasks, first: Task, last: Task) -> list[str]:
    """Return the ids on the shortest path of prerequisites from `first` to `last`, or [] if there is none."""
    came_from: dict[str, str] = {}
    queue = deque([first])
    while queue:
        task = queue.popleft()
        for needed in filter(None, (tasks.get(each.name) for each in tasks.prerequisites(task))):
            if needed.path == last.path:
                path = [last.id, task.id]
                while path[-1] != first.id:
                    path.append(came_from[path[-1]])
                return path[::-1]
            if needed.id not in came_from and needed.status != "done":
                came_from[needed.id] = task.id
                queue.append(needed)
    return []


def is_ready(tasks: Tasks, task: Task) -> bool:
    """Whether the task is pending and nothing stops it from starting.

    One whose file is gone may have been deleted on purpose, so it starts only when it is named.
    """
    waiting = task.status == "pending" and task.place == "current" and not (task.unapproved or task.no_file)
    return waiting and tasks.dependencies_met(task) is True


def ready_tasks(tasks: Tasks) -> list[Task]:
    """Return the tasks that can start, by priority and then oldest first."""
    rank = {priority: index for index, priority in enumerate(PRIORITIES)}
    ready = (task for task in tasks.by_id.values() if is_ready(tasks, task))
    return sorted(ready, key=lambda task: (rank.get(task.priority, rank["medium"]), id_order(task)))


def id_order(task: Task) -> str:
    """Return a sort key that puts BACK-9 before BACK-10. ACE's ids are in base 36 and already sort by age."""
    name = task.id.lower()
    return name if ".t." in name else re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)
