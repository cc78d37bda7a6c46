"""Bringing an order from a plan's home to one of its projects."""

from pathlib import Path

from lab import membership, state
from lab.errors import OverseerError
from lab.hosts.calls import anywhere, at_project
from lab.plans import branch_of, part_task
from lab.plans.parts import Order, load_made, load_order, save_order
from lab.plans.reach import kept_dir, part_root
from lab.remote_roots import host_of, is_satellite
from lab.system.records import save_record
from lab.tasks import load_tasks
from lab.tasks.changes import set_status, update_task
from lab.tasks.own import create_own_task
from lab.work import hold_work, load_work
from lab.work.handovers import set_halted
from lab.work.notes import change_notes
from overseer.eyes.arming import arm
from overseer.plans import members
from overseer.work import handing


def send(home: Path, order: Order) -> None:
    if not host_of(part_root(home, order.project)):
        _deliver(home, order.project, order)
        return
    kept = kept_dir(home, order.project, order.plan) / "order.json"
    kept.unlink(missing_ok=True)  # If the reply is cut off, nobody here knows which order the host has.
    at_project(home, order.project, _deliver, order)
    save_record(kept, order)


@anywhere
def _deliver(home: Path, project: str, order: Order) -> None:
    root = part_root(home, project)
    membership.adopt(home, root, project)
    if is_satellite(home) and not (order.cancelled or load_order(root, order.plan)):
        for each in (home, root):  # As submitting the plan did for the lab's own roots.
            set_halted(each, False)
    take(root, order)


def take(root: Path, order: Order) -> None:
    """What the project does with an order. It is safe to repeat. The part's own life cycle does the rest."""
    name, before = part_task(order.plan), load_order(root, order.plan)
    if not before and not order.cancelled:
        task = create_own_task(root, name, order.title, _text(order), _fields(order))
        handing.prepare(root, [task])
        arming = arm(root)
        if arming.failed:
            raise OverseerError(arming.message)
        with hold_work(root, name), state.transaction(root):
            change_notes(root, name, plan=order.plan)
            handing.save_handovers(root, [task], "plan")
            save_order(root, order)
        arm(root)  # Eyes with nothing to do may have ended meanwhile.
    if order.cancelled:
        _cancel_tasks(root, order.plan)
    elif before and (before.title, before.goal, before.tasks) != (order.title, order.goal, order.tasks):
        update_task(
            root, name, {"title": order.title, **_fields(order)}, text=_text(order).partition("\n\n")[2], private=True
        )
        members.amend(root, before, order)
    save_order(root, order)


def _fields(order: Order) -> dict[str, object]:
    files = list(dict.fromkeys(file for task in order.tasks for file in task.files))
    return {"files": files, "risk": "critical" if any(task.critical for task in order.tasks) else None}


def _text(order: Order) -> str:
    """What the reviewer of the whole is asked."""
    asked = (
        f"The branch {branch_of(order.plan)} holds all the tasks of a plan, each of which was reviewed alone. "
        "Judge the whole against this goal: look for what is missing, and for parts that do not fit together."
    )
    return f"# {order.title}\n\n{asked}\n\n## The goal\n\n{order.goal}"


def _cancel_tasks(root: Path, plan: str) -> None:
    """Cancel a plan's tasks in one project, unless its part there is merged already and goes on to its end."""
    with hold_work(root, part_task(plan)):
        work, tasks = load_work(root, part_task(plan)), load_tasks(root)
        if work and work.shipment.merged:
            return
        own = load_tasks(root, private=True).by_id.get(part_task(plan))
        # A kill may have come between making a task and saving its id.
        marked = (task for task in tasks.by_id.values() if str(task.page.fields.get("plan")).startswith(f"{plan}/"))
        made = dict.fromkeys((*load_made(root, plan).values(), *(task.id for task in marked)))
        for task in (*map(tasks.get, made), own):
            if task and not task.finished:
                set_status(root, task, "cancelled")
