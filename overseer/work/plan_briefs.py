"""What a plan adds to a coworker's brief."""

from collections.abc import Iterator
from pathlib import Path

from lab.lifecycle.members import members
from lab.lifecycle.scene import Scene
from lab.plans import branch_of, plan_of
from lab.plans.parts import Member, Order, load_made, load_order
from lab.remote_roots import path_on_host
from lab.settings import Settings
from lab.tasks.elsewhere import projects_beside
from lab.work import Work


def about_plan(settings: Settings, work: Work) -> str:
    """The goal, the answers, and the reports of the tasks that this one follows. Never another task's own text."""
    root, plan = settings.root, plan_of(settings.root, work.task)
    order = load_order(root, plan) if plan and (work.lands_in or work.is_plan) else None
    if not order:
        return ""
    made = load_made(root, order.plan)
    key = next((key for key, task in made.items() if task == work.task), None)
    planned = next((task for task in order.tasks if task.key == key), None)
    # The whole has its own tasks' reports among its earlier ones. A fix follows every task.
    known = [*([] if work.is_plan else members(Scene(settings), order, made, None)), *order.elsewhere]
    before = [each for each in known if each.state == "landed" and (not planned or each.key in planned.after)]
    parts = [] if work.is_plan else [f"This task is one part of the plan: {order.title}", f"The goal: {order.goal}"]
    return "\n\n".join(filter(None, [*parts, order.answers, *_reports(root, before, order)]))


def _reports(root: Path, before: list[Member], order: Order) -> Iterator[str]:
    near = projects_beside(root) if order.elsewhere else {}
    for each in before:
        said = f"{each.name} reported: {each.report}"
        landed = f"It has landed as {each.commit} on {branch_of(order.plan)} of {each.project}"
        if each.project == order.project:
            yield said
        elif each.project in near:
            yield f"{said}\n{landed}, checked out in {path_on_host(Path(each.checkout))}. Only read there."
        else:
            yield f"{said}\n{landed}, which is on another machine."
