"""The order within a family of tasks: a parent waits for its subtasks, and its dependencies hold for them too."""

from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

from lab.tasks.task import Task


class Prerequisite(NamedTuple):
    """A task that must be done before another one starts."""

    name: str
    kind: Literal["dependency", "inherited", "subtask", "parent"] = "dependency"
    """A `parent` is one only while it can't be read, since its dependencies are then unknown."""
    holder: str = ""
    """For an inherited dependency, the task above that lists it."""


class Families:
    def __init__(self, by_id: Mapping[str, Task], doubtful: frozenset[str], incomplete: bool) -> None:
        """Ids are in lower case. `doubtful` ones are in invalid files, and `incomplete` says that any may be unseen."""
        self._by_id, self._incomplete = by_id, incomplete
        self._unreadable = doubtful - by_id.keys()
        self._children: dict[str, list[Task]] = {}
        for task in by_id.values():
            if task.parent:
                self._children.setdefault(task.parent.lower(), []).append(task)
        self._unreadable_children: dict[str, list[str]] = {}
        for name in sorted(self._unreadable):  # In both stores, a subtask's id extends its parent's.
            self._unreadable_children.setdefault(name.rpartition(".")[0], []).append(name)

    def prerequisites(self, task: Task) -> list[Prerequisite]:
        """What `task` waits for because of its family."""
        name = task.id.lower()
        if task.finished or not (task.parent or name in self._children or name in self._unreadable_children):
            return []
        return [*self._inherited(task), *(Prerequisite(each, "subtask") for each in self._awaited_subtasks(task))]

    def above(self, task: Task) -> list[Task]:
        """Its parent, that one's parent, and so on."""
        line = {task.id.lower(): task}
        while (name := task.parent.lower()) in self._by_id and name not in line:
            task = line[name] = self._by_id[name]
        return list(line.values())[1:]

    def below(self, task: Task) -> list[Task]:
        """Its subtasks at every depth."""
        found = [task]
        for each in found:
            found += (child for child in self._children.get(each.id.lower(), ()) if child.id != task.id)
        return found[1:]

    def _inherited(self, task: Task) -> Iterator[Prerequisite]:
        line = self.above(task)
        for parent in line:
            if parent.status != "done":
                yield from (Prerequisite(name, "inherited", parent.id) for name in self._outside_dependencies(parent))
        top = (line[-1] if line else task).parent
        if top and top.lower() not in self._by_id and (self._incomplete or top.lower() in self._unreadable):
            yield Prerequisite(top, "parent")

    def _outside_dependencies(self, parent: Task) -> Iterator[str]:
        """A parent often lists its own subtasks as dependencies. Those do not make them wait for each other."""
        for name in parent.dependencies:
            needed = self._by_id.get(name.lower())
            if not (needed and any(each.id == parent.id for each in self.above(needed))):
                yield name

    def _awaited_subtasks(self, parent: Task) -> Iterator[str]:
        """The nearest open tasks below `parent`. One that is finished or set aside may still have open ones."""
        later, passed = self._coming_after(parent), [parent]
        for each in passed:
            yield from self._unreadable_children.get(each.id.lower(), ())
            for child in self._children.get(each.id.lower(), ()):
                if child.id == parent.id:
                    continue
                if _is_open(child) and child.id.lower() not in later:
                    yield child.id
                else:
                    passed.append(child)

    def _coming_after(self, parent: Task) -> set[str]:
        """The ids of the subtasks that depend on `parent`, directly or through their family. It goes before those."""
        later, left = {parent.id.lower()}, list(filter(_is_open, self.below(parent)))

        def follows(task: Task) -> bool:
            inherited = (each.name for each in self._inherited(task))
            children = (each.id for each in self._children.get(task.id.lower(), ()) if each.id != parent.id)
            return any(name.lower() in later for name in (*task.dependencies, *inherited, *children))

        while found := {task.id.lower() for task in left if follows(task)}:
            later |= found
            left = [task for task in left if task.id.lower() not in found]
        return later


def _is_open(task: Task) -> bool:
    return not task.finished and task.place == "current"
