"""A plan's file: reading it, and refusing a bad one with its line and cause."""

import hashlib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from itertools import combinations
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, StringConstraints

from lab.errors import OverseerError
from lab.formats import yamltext
from lab.settings.document import Document, validate
from lab.settings.schema import Section, lower
from lab.tasks.paths import first_shared
from lab.text import one_line, suggest

MAX_BYTES = 100_000
MAX_QUESTIONS = 5


def _listed(value: object) -> object:
    """Wrap a single string in a list, so that one item may be written without brackets."""
    return [value] if isinstance(value, str) else value


_Words = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, pattern=r"^[^\x00]*$")]
_Line = Annotated[_Words, Field(max_length=200)]
_Names = Annotated[tuple[Annotated[_Words, Field(max_length=1000)], ...], BeforeValidator(_listed)]


class _Task(Section):
    key: Annotated[str, Field(pattern=r"^[\w-]{1,40}$")]
    title: _Line
    text: str = ""
    after: _Names = ()
    files: Annotated[_Names, Field(max_length=200)] = ()
    risk: Annotated[Literal["normal", "critical"], BeforeValidator(lower)] = "normal"
    project: _Words | None = None
    reverts: _Line | None = None


class _File(Section):
    title: _Line
    goal: _Words
    questions: Annotated[_Names, Field(max_length=MAX_QUESTIONS)] = ()
    tasks: Annotated[tuple[_Task, ...], Field(min_length=1)]


@dataclass(frozen=True)
class PlannedTask:
    key: str
    title: str
    text: str = ""
    after: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    critical: bool = False
    project: str = ""
    """Empty for the plan's home."""
    reverts: str = ""
    """The merged task that it undoes."""


@dataclass(frozen=True)
class Draft:
    title: str
    goal: str
    questions: tuple[str, ...]
    tasks: tuple[PlannedTask, ...]
    """Each comes after all that it follows."""

    @property
    def projects(self) -> tuple[str, ...]:
        """List the projects in the order of merging.

        Each follows those that its tasks follow, unless they need each other.
        """
        home = {task.key: task.project for task in self.tasks}
        needs = {task.project: set[str]() for task in self.tasks}
        for task in self.tasks:
            needs[task.project] |= {home[key] for key in task.after} - {task.project}
        ordered: list[str] = []
        while left := [project for project in needs if project not in ordered]:
            ordered.append(next((project for project in left if needs[project] <= set(ordered)), left[0]))
        return tuple(ordered)


def differences(old: Draft, new: Draft) -> dict[str, Literal["added", "changed", "dropped"]]:
    """Say what becomes of each task, by its key, that is not the same in both."""
    before, after = ({task.key: task for task in each.tasks} for each in (old, new))
    differing = (key for key in after | before if before.get(key) != after.get(key))
    return {key: "added" if key not in before else "dropped" if key not in after else "changed" for key in differing}


def changed_lines(old: str, new: str) -> list[str]:
    from difflib import unified_diff

    return list(unified_diff(old.splitlines(), new.splitlines(), n=1, lineterm=""))[2:]


def digest_of(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:32]


def parse(text: str, path: Path, projects: Collection[str], max_tasks: int) -> Draft:
    """Parse and check a plan's file. `projects` are the ids of a lab's projects; none outside a lab."""
    data = yamltext.parse(text, path)
    if not isinstance(data, dict):
        raise OverseerError("this is not a plan", "Write `title:`, `goal:` and `tasks:`", path=path, line=1)
    document = Document(path, text, data)
    if isinstance(data.get("tasks"), list) and len(data["tasks"]) > max_tasks:
        cause = f"too many tasks: {len(data['tasks'])}, and plans.max_tasks is {max_tasks}"
        raise document.error(("tasks", max_tasks), cause, "Join some, or make two plans")
    written = validate(_File, data, [document])
    keys: dict[str, str] = {}
    for index, task in enumerate(written.tasks):
        if task.key.lower() in keys:
            raise document.error(("tasks", index, "key"), f"the key '{task.key}' is used twice", "Rename one")
        keys[task.key.lower()] = task.key
    tasks = [_planned(document, index, task, keys, projects) for index, task in enumerate(written.tasks)]
    questions = tuple(dict.fromkeys(one_line(question) for question in written.questions))
    return Draft(one_line(written.title), written.goal, questions, _in_order(document, tasks))


def _planned(
    document: Document, index: int, task: _Task, keys: dict[str, str], projects: Collection[str]
) -> PlannedTask:
    for place, key in enumerate(task.after):
        if key.lower() not in keys:
            cause = f"{task.key} comes after the unknown key '{one_line(key, 80)}'"
            raise document.error(("tasks", index, "after", place), cause, suggest(key, keys.values()))
    if "\0" in task.text:
        raise document.error(("tasks", index, "text"), "the text holds a NUL character", "Remove it")
    after = tuple(dict.fromkeys(keys[key.lower()] for key in task.after))
    project = _project(document, index, task, projects)
    title, critical = one_line(task.title), task.risk == "critical"
    return PlannedTask(task.key, title, task.text, after, task.files, critical, project, task.reverts or "")


def _project(document: Document, index: int, task: _Task, projects: Collection[str]) -> str:
    if task.project is None:
        if len(projects) > 1:
            remedy = f"In a lab, add `project:` with one of {one_line(', '.join(projects), 300)}"
            raise document.error(("tasks", index), f"{task.key} names no project", remedy)
        return next(iter(projects), "")
    same = [name for name in projects if name.casefold() == task.project.casefold()]
    if not same:
        remedy = suggest(task.project, projects) if projects else "Leave `project:` out, or submit it in the lab"
        raise document.error(("tasks", index, "project"), f"unknown project '{one_line(task.project, 80)}'", remedy)
    return task.project if task.project in same else same[0]


def _in_order(document: Document, tasks: list[PlannedTask]) -> tuple[PlannedTask, ...]:
    try:
        TopologicalSorter({task.key: task.after for task in tasks}).prepare()
    except CycleError as error:
        cycle = error.args[1][::-1]
        index = next(index for index, task in enumerate(tasks) if task.key == cycle[0])
        cause = f"the tasks form a cycle: {' after '.join(cycle)}"
        raise document.error(("tasks", index, "after"), cause, "Drop one of those") from None
    ordered: dict[str, PlannedTask] = {}
    while len(ordered) < len(tasks):
        first = next(task for task in tasks if task.key not in ordered and ordered.keys() >= set(task.after))
        ordered[first.key] = first
    return tuple(ordered.values())


def shared_files(tasks: Sequence[PlannedTask]) -> Iterator[str]:
    """Return a warning for each pair of tasks that may run side by side, although they name the same file."""
    earlier: dict[str, set[str]] = {}
    for task in tasks:
        earlier[task.key] = {*task.after, *(key for after in task.after for key in earlier[after])}
    for one, other in combinations(tasks, 2):
        if one.project == other.project and one.key not in earlier[other.key]:
            shared = first_shared(one.files, other.files)
            if shared:
                yield f"{one.key} and {other.key} are parallel, but share {one_line(shared, 200)}, so they take turns."
