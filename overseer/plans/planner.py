"""The errand of a `goal-planner`, which writes a plan or revises one."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from lab.errors import OverseerError
from lab.lifecycle.plans import PlanView
from lab.plans import branch_of, plan_of, planner_task
from lab.plans.reach import local_roots, project_ids
from lab.plans.records import Plan, load_plan
from lab.settings import Settings
from lab.text import one_line
from lab.topology import remote_projects
from lab.work import Assignment, hold_work
from lab.work.errands import Errand
from lab.work.notes import change_notes
from overseer.errands import commissioning
from overseer.hosts.copying import copy_of
from overseer.work.errands.kinds import Context, Kind

ROLE = "goal-planner"
MOST_CHECKOUTS = 20
"""How many of a lab's projects a planner gets a worktree of."""
_HOW_TO_REPORT = (
    "Finish with `overseer plan submit FILE`, which is your report, and end your turn. "
    'If no plan can be made, run `overseer report --result error --summary "Why"` instead.'
)


def check(settings: Settings, plan: Plan) -> None:
    commissioning.check(settings, _errand(settings, plan, _projects(settings.root, plan, ()), {}))


def commission(settings: Settings, view: PlanView) -> None:
    """Hand the autopilot a planner's errand."""
    plan = view.plan
    names = _projects(settings.root, plan, view.draft.projects if view.draft else ())
    errand = _errand(settings, plan, names, _copies(settings.root, names, required=bool(plan.projects)))
    if plan.draft:
        landed = ", ".join(view.landed) or "none"
        runs = "## It is running\n\nSubmit the whole plan, and keep each task that needs no change exactly as it is. "
        runs += f"These have landed on {branch_of(plan.id)}, so they must stay as they are: {landed}."
        errand = replace(errand, text=f"{errand.text}\n\n{runs}")
    with hold_work(settings.root, errand.task):
        change_notes(settings.root, errand.task, plan=plan.id)
    commissioning.commission(settings, errand, "plan")


def _projects(root: Path, plan: Plan, touched: tuple[str, ...]) -> list[str]:
    listed = project_ids(root)
    return list(plan.projects) or (listed if len(listed) <= MOST_CHECKOUTS else list(touched))


def _copies(lab: Path, names: list[str], required: bool) -> dict[str, Path]:
    """Of those that are on hosts. One that cannot be read is left out, unless it is `required` or nothing is left."""
    copies, errors = dict[str, Path](), list[OverseerError]()
    for project in remote_projects(lab):
        try:
            copies |= {project.id: copy_of(lab, project.id)} if project.id in names else {}
        except OverseerError as error:
            errors.append(error)
    if errors and (required or len(errors) == len(names)):
        raise errors[0]
    return copies


def _errand(settings: Settings, plan: Plan, names: list[str], copies: dict[str, Path]) -> Errand:
    roots = local_roots(settings.root, names) | copies
    folders = {name.replace("/", "_").lstrip(".") or "_": each for name, each in roots.items()}
    title = one_line(f"Plan: {plan.goal}" if plan.goal and not plan.draft else f"Revise the plan {plan.id}", 120)
    text = "\n\n".join(_sections(plan, names, settings.config.plans.max_tasks))
    if copies:
        text += f"\n\nOn other machines: {', '.join(copies)}. You have only their text files, without hidden ones."
    if unread := [name for name in names if name not in roots]:
        text += f"\n\nThese could not be read, so you have no checkout of them: {', '.join(unread)}."
    return Errand(planner_task(plan.id, plan.planners), "plan", title, text, (ROLE,), projects=folders)


def _sections(plan: Plan, projects: list[str], max_tasks: int) -> Iterator[str]:
    yield f"{'Revise the plan below' if plan.text else 'Write a plan for this goal'}, with at most {max_tasks} tasks."
    if projects:
        yield f"Give each task a `project`, one of: {', '.join(projects)}. Your folder has a checkout of each."
    if plan.goal:
        yield f"## The goal\n\n{plan.goal}"
    if plan.text:
        yield f"## The plan so far\n\n{plan.text}"
    if plan.answers:
        yield f"## Its questions, answered\n\n{plan.answers_text}"
    if plan.objections:
        yield "## What the Captain wants changed, the newest last\n\n" + "\n\n".join(plan.objections)


def _shortfalls(context: Context, assignment: Assignment) -> Iterator[str]:
    root, task = context.settings.root, context.work.task
    plan = load_plan(root, plan_of(root, task) or "")
    if plan and plan.awaits_planner and task == planner_task(plan.id, plan.planners):
        yield "no plan has been submitted: run `overseer plan submit FILE`"


KIND = Kind(conclude=lambda context: "It has submitted its plan.", shortfalls=_shortfalls, how_to_report=_HOW_TO_REPORT)
