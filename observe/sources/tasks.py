"""`task:` rows for the project's tasks, and `overseer-task:` rows for the private tree."""

from functools import partial
from hashlib import sha256
from pathlib import Path

from lab.settings import Settings
from lab.tasks import PRIVATE, Tasks, load_tasks, stores
from lab.tasks.outside import imports_dir
from lab.tasks.task import Task
from observe.reading import Reading, Source, Watch
from observe.rows import Row, make_row
from observe.sources import queue
from observe.sources._local import LocalSource, file_reading

_PREFIXES = {False: "task", True: "overseer-task"}


def sources(root: Path, settings: Settings) -> list[Source]:
    def project() -> list[Watch]:
        return [Watch(folder) for store in stores(private=False) for folder in store.folders(root)]

    approvals = [Watch(imports_dir(root), recursive=False)]
    return [
        LocalSource("tasks", partial(_look, settings, False), lambda: project() + approvals + queue.watches(root)),
        # The private tree lies inside the project's, and may depend on any task there.
        LocalSource("overseer-tasks", partial(_look, settings, True), project),
    ]


def task_row(root: Path, tasks: Tasks, task: Task) -> Row:
    prefix, met = _PREFIXES[task.store == PRIVATE], tasks.dependencies_met(task)
    dependencies, parked = sorted(task.dependencies), task.place == "parked"
    facts = {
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
    text = sha256(task.page.body.encode()).hexdigest()  # Quicker than quoting it all as JSON.
    meaning = [task.title, task.status, task.priority, task.parent, dependencies, met, parked, text]
    summary, unfinished = f"{task.status}: {task.title}", not (task.finished or parked)
    judged = tasks.by_id.get(task.id.lower(), task)  # `task` may be fresh from a write.
    if judged.issue:
        facts |= {"issue": judged.issue, "unapproved": judged.unapproved}
        meaning.append(judged.unapproved)
    return make_row(f"{prefix}:{task.id}", f"{prefix}s", summary, facts, meaning=meaning, open=unfinished)


def _look(settings: Settings, private: bool) -> Reading:
    root = settings.root
    tasks, prefix = load_tasks(root, private=private), _PREFIXES[private]
    rows = [task_row(root, tasks, task) for task in tasks.by_id.values() if task.place != "archived"]
    reading = file_reading(root, f"{prefix}s", prefix, rows, tasks.invalid, tasks.unseen)
    return reading if private else queue.with_queue(reading, settings, tasks)
