"""Load a root's tasks from every store."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from lab.errors import OverseerError, describe
from lab.formats.scanning import Invalid, Scan, duplicates
from lab.tasks import kept
from lab.tasks.family import Families, Prerequisite
from lab.tasks.indexed import ToIndex
from lab.tasks.outside import imported_tasks
from lab.tasks.registry import STORES, stores
from lab.tasks.task import PRIVATE, Task

__all__ = ["PRIVATE", "STORES", "Tasks", "load_own_tasks", "load_tasks", "stores", "with_elsewhere"]

_RANK = {"current": 0, "parked": 1, "archived": 2}


@dataclass(frozen=True)
class Tasks:
    """The tasks of a project, or its private tasks, as read at one moment."""

    by_id: dict[str, Task]
    """Keyed by the id in lower case."""
    invalid: list[Invalid]
    unseen: list[str]
    doubtful: frozenset[str]
    """The lower-case ids that invalid files may have."""
    private: bool = False
    project: "Tasks | None" = None
    """The project's tasks, loaded only if these are private tasks that depend on them."""
    elsewhere: Mapping[str, Task | None] = field(default_factory=dict)
    """The tasks of the lab's other projects that these depend on, by `PROJECT/ID` in lower case. None if unreadable."""

    def get(self, name: str) -> Task | None:
        known = self.by_id.get(name.lower()) or self.elsewhere.get(name.lower())
        return known or (self.project.get(name) if self.project else None)

    def is_done(self, name: str) -> bool | None:
        """Whether the task is done, or None if its file or folder cannot be read."""
        if task := self.by_id.get(name.lower()) or self.elsewhere.get(name.lower()):
            return task.status == "done"
        if self.unseen or name.lower() in self.elsewhere or name.lower() in self.doubtful:
            return None
        return self.project.is_done(name) if self.project else False

    @cached_property
    def families(self) -> Families:
        return Families(self.by_id, self.doubtful, bool(self.unseen))

    def prerequisites(self, task: Task) -> list[Prerequisite]:
        """Its dependencies, those of the tasks above it, and its open subtasks. Each is listed once."""
        if self.project and task.store != PRIVATE:
            return self.project.prerequisites(task)
        found: dict[str, Prerequisite] = {}
        for each in (*map(Prerequisite, task.dependencies), *self.families.prerequisites(task)):
            found.setdefault(each.name.lower(), each)
        return list(found.values())

    def waits_for(self, task: Task) -> list[Prerequisite]:
        """The prerequisites that are not known to be done."""
        return [each for each in self.prerequisites(task) if not self.is_done(each.name)]

    def dependencies_met(self, task: Task) -> bool | None:
        """Whether all its prerequisites are done, or None if that lies in a file that cannot be read."""
        answers = [self.is_done(each.name) for each in self.prerequisites(task)]
        return False if False in answers else None if None in answers else True


def load_tasks(root: Path, *, private: bool = False, to_index: ToIndex | None = None) -> Tasks:
    tasks = load_own_tasks(root, private, to_index)
    return with_elsewhere(root, tasks, (name for task in tasks.by_id.values() for name in task.dependencies))


def with_elsewhere(root: Path, tasks: Tasks, names: Iterable[str]) -> Tasks:
    """Add to `tasks` those of `names` that are in other projects, written as `PROJECT/ID`."""
    foreign = {name for name in names if "/" in name and name.lower() not in tasks.by_id}
    if not foreign:
        return tasks
    from lab.tasks.elsewhere import read_elsewhere

    return replace(tasks, elsewhere={**tasks.elsewhere, **read_elsewhere(root, foreign)})


def load_own_tasks(root: Path, private: bool = False, to_index: ToIndex | None = None) -> Tasks:
    """Load a root's tasks, without those in other projects that they depend on."""
    root.stat()  # A root that has gone, as with an unplugged disk, is not a root without tasks.
    found: Scan[Task] = Scan()
    archived: set[str] = set()
    for store in stores(private):
        scan = store.scan(root, to_index)
        archived.update(bad.path for bad in scan.invalid if store.is_archived(bad.path))
        found.add(scan)
    by_id, clashes = _one_per_id(found.items)
    invalid = found.invalid + clashes
    doubtful = frozenset(name.lower() for bad in invalid for name in bad.ids)
    for bad in invalid:
        for name in {name.lower() for name in bad.ids} & by_id.keys():
            if by_id[name].place == "archived" and not (bad.path in archived and by_id[name].status == "done"):
                del by_id[name]  # The invalid file may be the task that has this id now.
    unseen = found.unseen
    try:
        if not unseen:
            kept.copy_after_migration(root, private, by_id.values())
            by_id |= kept.from_copies(root, private, by_id, doubtful)
    except (OverseerError, OSError) as error:
        unseen = [describe(error)]
    if not private:
        by_id |= imported_tasks(root, by_id)
    outside = private and any(name.lower() not in by_id for task in by_id.values() for name in task.dependencies)
    return Tasks(by_id, invalid, unseen, doubtful, private, load_tasks(root, to_index=to_index) if outside else None)


def _one_per_id(tasks: Iterable[Task]) -> tuple[dict[str, Task], list[Invalid]]:
    """Index tasks by id, and report duplicates. Trackers reuse archived ids, so only two in the same place clash."""
    by_id: dict[str, Task] = {}
    shared: dict[str, list[Task]] = {}
    for task in tasks:
        name = task.id.lower()
        first = by_id.setdefault(name, task)
        if first is not task:
            shared.setdefault(name, [first]).append(task)
    clashes = []
    for name, group in shared.items():
        place = min((task.place for task in group), key=_RANK.__getitem__)
        rivals = [task for task in group if task.place == place]
        if len(rivals) == 1 or place == "archived":
            by_id[name] = max(rivals, key=lambda task: task.status == "done")  # A scrapped one hides no done one.
        else:
            del by_id[name]
            clashes += duplicates({task.path: task.id for task in rivals})
    return by_id, clashes
