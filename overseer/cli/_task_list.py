"""What `task list` lists: the tasks of one root, or of a lab and its projects."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from lab.formats.frontmatter import word
from lab.tasks import Tasks, load_tasks
from lab.tasks.lookup import find_task, id_order, ready_tasks
from lab.tasks.task import STATUSES, Task, choose
from overseer.addressing import locate_task, project_id, project_root, survey
from overseer.cli._target import Target
from overseer.problems import noting


@dataclass(frozen=True)
class Listing:
    tasks: dict[Target, Tasks]
    unseen: list[str]
    """Why a folder or a project could not be read."""
    parent: str = ""
    """Only the subtasks of the task with this id, in lower case, are listed."""

    @property
    def problems(self) -> list[str]:
        return [*self.unseen, *(str(bad.error) for tasks in self.tasks.values() for bad in tasks.invalid)]

    def select(self, ready: bool, statuses: Sequence[str], archived: bool) -> list[tuple[Target, Tasks, Task]]:
        found = [
            (target, tasks, task)
            for target, tasks in self.tasks.items()
            for task in (ready_tasks(tasks) if ready else sorted(tasks.by_id.values(), key=id_order))
            if archived or task.place != "archived"
        ]
        if statuses:
            known = {status: status for status in STATUSES}
            known |= {task.page.word("status"): task.status for _, _, task in found}
            wanted = {choose("status", word(status), known) for status in statuses}
            found = [each for each in found if each[2].status in wanted]
        return [each for each in found if not self.parent or each[2].parent.lower() == self.parent]


def list_tasks(here: Path, project: str | None, parent: str | None, private: bool) -> Listing:
    """List the tasks of this root and, in a lab, of its projects.

    A private tree is one overseer's own, so a lab's listing of it leaves the projects out.
    """
    if project or parent or private:
        root = project_root(here, project) if project else here
        if parent and (not project or "/" in parent):
            root, parent = locate_task(here, parent)
        tasks = load_tasks(root, private=private)
        above = find_task(tasks, parent).id.lower() if parent else ""
        return Listing({Target(root, project=project_id(here, root)): tasks}, tasks.unseen, above)
    roots, unseen = survey(here)
    found = {}
    for root, name in roots.items():
        with noting(unseen, reraise=len(roots) == 1):
            tasks = found[Target(root, project=name)] = load_tasks(root)
            unseen += tasks.unseen
    return Listing(found, unseen)
