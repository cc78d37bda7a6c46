"""`task:` rows for the project's tasks, and `overseer-task:` rows for the private tree."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from lab.errors import OverseerError
from lab.settings import Settings
from lab.state.schema import store_dir
from lab.tasks import PRIVATE, Tasks, kept, load_tasks, stores
from lab.tasks.indexed import ALL_IF_MANY
from lab.tasks.task import Task, text_digest, unread
from lab.work import unpruned_work
from lab.work.finished import load_open_tasks
from lab.work.handovers import open_handovers
from observe.reading import Finished, Reading, Source, Watch
from observe.rows import Row, make_row
from observe.sources import queue
from observe.sources._local import FinishedCheck, LocalSource, file_reading, open_watch

_PREFIXES = {False: "task", True: "overseer-task"}
_CHECKED_AT_ONCE = 160
"""How many paths of finished tasks the eyes check at one interval. The check covers the private tree too."""


def sources(root: Path, settings: Settings) -> list[Source]:
    def project() -> list[Watch]:
        return [open_watch(folder) for store in stores(private=False) for folder in store.folders(root)]

    def source(private: bool, watches: Callable[[], list[Watch]]) -> LocalSource:
        reader, name = _OpenTasks(settings, private), f"{_PREFIXES[private]}s"
        look = partial(_look, settings, private)
        return LocalSource(name, look, watches, probe=reader.check, look_at_open=reader.look)

    approvals = [Watch(store_dir(root), recursive=False)]
    # The private tree lies inside the project's, and may depend on any task there.
    return [source(False, lambda: project() + approvals + queue.watches(root)), source(True, project)]


def task_row(root: Path, tasks: Tasks, task: Task) -> Row:
    prefix, met = _PREFIXES[task.store == PRIVATE], tasks.dependencies_met(task)
    dependencies, parked = sorted(task.dependencies), task.place == "parked"
    facts: dict[str, object] = {
        "id": task.id,
        "title": task.title,
        "status": task.status,
        "priority": task.priority or None,
        "parent": task.parent or None,
        "dependencies": dependencies,
        "dependencies_met": met,
        "parked": parked,
        "path": task.path.removeprefix(f"{root}/"),
    }
    text = text_digest(task)  # Quicker than quoting it all as JSON.
    meaning = [task.title, task.status, task.priority, task.parent, dependencies, met, parked, text]
    summary, unfinished = f"{task.status}: {task.title}", not (task.finished or parked)
    if task.status == "pending" and task.plan:
        facts["plan"] = task.plan
    if not met and (inherited := {each.name: each.holder for each in tasks.waits_for(task) if each.holder}):
        facts["inherited"] = inherited
    if task.no_file:  # It is no news: the file often comes back within seconds.
        facts["no_file"] = True
    judged = tasks.by_id.get(task.id.lower(), task)  # `task` may be fresh from a write.
    if judged.issue:
        facts |= {"issue": judged.issue, "unapproved": judged.unapproved}
        meaning.append(judged.unapproved)
    return make_row(f"{prefix}:{task.id}", f"{prefix}s", summary, facts, meaning=meaning, open=unfinished)


def _look(settings: Settings, private: bool) -> Reading:
    tasks = load_tasks(settings.root, private=private, to_index=ALL_IF_MANY)
    return _reading(settings, tasks, [task for task in tasks.by_id.values() if task.place != "archived"])


def _reading(settings: Settings, tasks: Tasks, shown: Iterable[Task]) -> Reading:
    root, prefix = settings.root, _PREFIXES[tasks.private]
    rows = [task_row(root, tasks, task) for task in shown]
    reading = file_reading(root, f"{prefix}s", prefix, rows, tasks.invalid, tasks.unseen)
    reading = reading if tasks.private else queue.with_queue(reading, settings, tasks)
    with suppress(OverseerError, OSError):  # The reading has that fault.
        if not (tasks.private or settings.stand_in) and kept.outdated(root, tasks.by_id):
            reading = replace(reading, advance_at=0)  # Which brings the store's copies up to date.
    if any(not task or task.status != "done" for task in tasks.elsewhere.values()):  # Those files are not watched.
        return replace(reading, holds_until=min(reading.holds_until, time.time() + settings.config.eyes.interval))
    return reading


class _OpenTasks:
    """Reads one tree of tasks, leaving out those that are finished and that nothing open refers to."""

    def __init__(self, settings: Settings, private: bool) -> None:
        self._settings, self._private = settings, private
        self._revisions: dict[tuple[Task, bool | None], str] = {}
        self.check = FinishedCheck(0 if private else _CHECKED_AT_ONCE)

    def look(self) -> Reading:
        root = self._settings.root
        tasks = load_open_tasks(root, private=self._private)
        self.check.note_read(folder for store in stores(private=False) for folder in store.folders(root))
        listed = {name: task for name, task in tasks.by_id.items() if task.place != "archived"}
        shown = {name: task for name, task in listed.items() if not unread(task)}
        if not any(map(unread, tasks.by_id.values())):
            return _reading(self._settings, tasks, shown.values())
        needed = {
            each.name.lower() for task in shown.values() if not task.finished for each in tasks.prerequisites(task)
        }
        with suppress(OverseerError, OSError):  # The `work` source reports it.
            needed |= {work.task.lower() for work in unpruned_work(root)}
            needed |= {handover.task.lower() for handover in open_handovers(root)}
        shown |= {name: listed[name] for name in sorted(needed & listed.keys())}
        prefix = _PREFIXES[self._private]
        left_out = {f"{prefix}:{task.id}": task for name, task in listed.items() if name not in shown}
        finished = Finished(
            revisions=cache(partial(self._revisions_of, tasks, left_out)),
            rows=lambda keys: [task_row(root, tasks, left_out[key]) for key in keys],
            task_counts=Counter(task.status for task in listed.values()),
        )
        return replace(_reading(self._settings, tasks, shown.values()), finished=finished)

    def _revisions_of(self, tasks: Tasks, left_out: Mapping[str, Task]) -> dict[str, str]:
        known, self._revisions, by_key = self._revisions, {}, {}
        for key, task in left_out.items():
            basis = task, tasks.dependencies_met(task) if task.dependencies else True
            by_key[key] = known.get(basis) or task_row(self._settings.root, tasks, task).revision
            self._revisions[basis] = by_key[key]
        return by_key
