"""The `queue` row: which tasks can start now, and which can go on to their next role."""

import math
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from lab.errors import OverseerError
from lab.roots import SETTINGS_FILE
from lab.settings import Settings
from lab.tasks import Tasks
from lab.tasks.lookup import obstacles, ready_tasks
from lab.text import count
from lab.work import Work, all_work, capacity, work_dir
from observe.reading import Reading, Watch
from observe.rows import Row, make_row

KEY = "queue"
MAX_LISTED = 50


def with_queue(reading: Reading, settings: Settings, tasks: Tasks) -> Reading:
    """The tasks' reading with this row in it, so that a change to both is seen at once and makes one wake."""
    if tasks.unseen:
        return reading
    with suppress(OverseerError, OSError):  # The source that owns the broken record or settings reports them.
        if not settings.stand_in:
            row, until = _queue(settings, tasks)
            return replace(reading, rows=[*reading.rows, row], holds_until=until)
    return replace(reading, unknown=reading.unknown | {KEY})


def watches(root: Path) -> list[Watch]:
    folders = [work_dir(root)]
    with suppress(OverseerError, OSError):
        if lab := capacity.lab_over(root):
            folders += [work_dir(lab), (lab / SETTINGS_FILE).parent]
    return [Watch(folder, recursive=False) for folder in folders]


def _queue(settings: Settings, tasks: Tasks) -> tuple[Row, float]:
    works = [work for work in all_work(settings.root) if work.current and not work.pruned]
    taken = {work.task.lower() for work in works if work.current and work.current.state != "cancelled"}
    ready = [task.id for task in ready_tasks(tasks) if task.id.lower() not in taken]
    handoffs = {work.upcoming.id: work.task for work in works if work.upcoming and _can_go_on(settings, tasks, work)}
    held = capacity.holds(settings) if ready or handoffs else []
    if held:
        ready, handoffs = [], {}
    dispatch = settings.config.work.dispatch
    facts = {
        "ready": ready[:MAX_LISTED],
        "count": len(ready),
        "handoffs": list(handoffs.values()),
        "held": [hold.reason for hold in held],
        "dispatch": dispatch,
    }
    summary = f"held: {held[0].reason}" if held else f"{count(len(ready), 'task')} can start"
    summary += f", {len(handoffs)} can be handed off" if handoffs else ""
    meaning, is_open = [sorted(ready), handoffs, dispatch], dispatch == "ready" and bool(ready)
    row = make_row(KEY, "tasks", summary, facts, meaning=meaning, open=is_open)
    return row, min((hold.until for hold in held), default=math.inf)


def _can_go_on(settings: Settings, tasks: Tasks, work: Work) -> bool:
    from lab.work.progress import attempts_spent  # Here, so that only a root with delegated work pays for it.

    if not work.upcoming or attempts_spent(work, work.upcoming.attempt, settings.config.work.max_attempts):
        return False
    return work.private or bool((task := tasks.get(work.task)) and not obstacles(tasks, task))
