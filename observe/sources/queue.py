"""The `queue` row: which tasks can start now, and which can go on to their next role."""

import math
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from lab.capacity import slots
from lab.errors import OverseerError
from lab.membership import lab_over
from lab.roots import SETTINGS_FILE
from lab.settings import Settings
from lab.state.schema import store_dir
from lab.tasks import Tasks
from lab.tasks.lookup import obstacles, ready_tasks
from lab.text import count
from lab.work import Work, open_work
from lab.work.handovers import may_dispatch, open_handovers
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
    folders = [store_dir(root)]
    with suppress(OverseerError, OSError):
        if lab := lab_over(root):
            folders += [store_dir(lab), (lab / SETTINGS_FILE).parent]
    return [Watch(folder, recursive=False) for folder in folders]


def _queue(settings: Settings, tasks: Tasks) -> tuple[Row, float]:
    """The autopilot's tasks are left out: nobody else is to start them."""
    root, dispatching = settings.root, settings.config.work.dispatch == "auto"
    driven = {each.task.lower() for each in open_handovers(root)}
    works = [work for work in open_work(root) if work.current and work.task.lower() not in driven]
    taken = driven | {work.task.lower() for work in works if work.current and work.current.state != "cancelled"}
    free = (task for task in ready_tasks(tasks) if task.id.lower() not in taken)
    ready = [task.id for task in free if not (dispatching and may_dispatch(root, task.id, task.path))]
    handoffs = {work.upcoming.id: work.task for work in works if work.upcoming and _can_go_on(settings, tasks, work)}
    held = slots.holds(settings) if ready or handoffs else []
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
    from lab.lifecycle.coworkers import is_spent  # Here, so that only a root with delegated work pays for it.

    if not work.upcoming or is_spent(work, work.upcoming.role, settings.config):
        return False
    task = tasks.get(work.task)
    return work.private or bool(task and not obstacles(tasks, task))
