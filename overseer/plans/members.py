"""The task files of a plan's part: making them, and bringing them in line with a changed plan."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from lab import state
from lab.plans import part_task
from lab.plans.parts import Order, load_made, save_made, save_order
from lab.plans.text import PlannedTask
from lab.tasks import load_tasks
from lab.tasks.changes import create_task, set_status, update_task
from lab.tasks.task import Task
from lab.work import hold_work, load_work
from lab.work.notes import change_notes
from overseer.work import handing


def create(root: Path, plan: str, planned: PlannedTask, made: Mapping[str, str]) -> Task:
    """Create a planned task, once.

    It bears its plan and key, by which it is found if a kill came before its id was saved.
    """
    mark = f"{plan}/{planned.key}"
    task = next((task for task in load_tasks(root).by_id.values() if task.page.fields.get("plan") == mark), None)
    fields = {key: value for key, value in {"plan": mark, **_fields(planned, made)}.items() if value}
    task = task or create_task(root, planned.title, planned.text, fields).task
    handing.prepare(root, [task])
    return task


def _fields(planned: PlannedTask, made: Mapping[str, str]) -> dict[str, object]:
    fields = {"dependencies": [made[key] for key in planned.after if key in made], "files": planned.files}
    return fields | {"risk": "critical" if planned.critical else None, "reverts": planned.reverts or None}


def hand_over(root: Path, plan: str, tasks: Sequence[Task], made: Mapping[str, str]) -> None:
    """The caller has begun a transaction."""
    for task in tasks:
        change_notes(root, task.id, plan=plan)
    handing.save_handovers(root, tasks, "plan")
    save_made(root, plan, made)


def amend(root: Path, before: Order, order: Order) -> None:
    """Add, change and drop tasks, and save the order. Until that is saved, it is safe to repeat."""
    with hold_work(root, part_task(order.plan)):
        made, old, new = dict(load_made(root, order.plan)), {task.key: task for task in before.tasks}, []
        for planned in (task for task in order.tasks if task != old.get(task.key) and made):
            if planned.key not in made:
                new.append(create(root, order.plan, planned, made))
                made[planned.key] = new[-1].id
            elif not _has_landed(root, made[planned.key]):
                changed = _change(root, old.get(planned.key), planned, made)
                new += [changed] * (planned.key not in old)
        for key in old.keys() - {task.key for task in order.tasks}:
            task = load_tasks(root).get(made[key]) if key in made else None
            if task and not (task.finished or _has_landed(root, task.id)):
                set_status(root, task, "cancelled")
        with state.transaction(root):
            hand_over(root, order.plan, new, made)
            save_order(root, order)


def _change(root: Path, old: PlannedTask | None, new: PlannedTask, made: Mapping[str, str]) -> Task:
    """Write only what the plan changes, so that a person's own edits stay. With no `old`, it had been dropped."""
    fields = _fields(new, made) | {"title": new.title, "status": "pending"}
    before = _fields(old, made) | {"title": old.title, "status": "pending"} if old else {}
    changed = {key: value for key, value in fields.items() if key not in before or before[key] != value}
    text = None if old and old.text == new.text else new.text or new.title
    return update_task(root, made[new.key], changed, text=text).task


def _has_landed(root: Path, task: str) -> bool:
    work = load_work(root, task)
    return bool(work and work.shipment.merged)
