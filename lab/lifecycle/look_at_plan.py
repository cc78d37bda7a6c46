"""Reading a plan's facts into a `PlanView`. It writes nothing."""

from dataclasses import replace
from pathlib import Path

from lab.errors import OverseerError, describe
from lab.lifecycle.plans import PlanView
from lab.lifecycle.scene import Scene
from lab.plans import part_task, planner_task
from lab.plans.reach import hear, project_ids
from lab.plans.records import Plan
from lab.plans.text import MAX_BYTES, Draft, parse
from lab.settings import Settings
from lab.system.files import read_text
from lab.work.handovers import load_handover


def look_at_plan(scene: Scene, plan: Plan) -> PlanView:
    view = PlanView(plan, plan.draft, halted_at=scene.halted_at)
    if not plan.ended_at:
        cases = scene.cases_for(part_task(plan.id))
        view = replace(view, cases=tuple(case for case in cases if case.page.text("plan") == plan.id))
    if plan.draft:
        heard = {project: hear(scene.root, project, plan.id) for project in (*plan.draft.projects, *plan.left)}
        orders = {name: each.order for name, each in heard.items()}
        reports = {name: heard[name].report for name in plan.draft.projects}
        cut_off = {name: each.cut_off for name, each in heard.items() if each.cut_off}
        folders = tuple(folder for each in heard.values() for folder in each.watches)
        view = replace(view, orders=orders, reports=reports, cut_off=cut_off, folders=folders)
        if plan.ended_at or plan.cancelled or view.merged or view.is_approved:
            return view
    if plan.awaits_planner:
        name = planner_task(plan.id, plan.planners)
        task = scene.private_tasks.by_id.get(name)
        view = replace(view, planner=task.status if task and load_handover(scene.root, name) else "")
    return _with_text(scene.settings, view) if plan.text else view


def read_draft(settings: Settings, text: str, path: Path) -> Draft:
    return parse(text, path, project_ids(settings.root), settings.config.plans.max_tasks)


def is_another_plan(old: Draft, new: Draft) -> bool:
    """Whether a file has been used again for something else, rather than edited."""
    return old.title != new.title and replace(old, title=new.title) != new


def _with_text(settings: Settings, view: PlanView) -> PlanView:
    plan, path = view.plan, Path(view.plan.file)
    try:
        if not plan.draft:
            view = replace(view, draft=read_draft(settings, plan.text, path))
        elif plan.amended_from:
            amendment = read_draft(settings, plan.text, path)
            problem = view.why_not(amendment)
            view = replace(view, amendment=amendment, problem=problem and f"{path}: {problem}.")
    except OverseerError as error:
        view = replace(view, problem=describe(error))
    try:
        text = read_text(path, MAX_BYTES)
        if text.strip() in (plan.text.strip(), plan.refused_text.strip() or None):
            return view
        edited = read_draft(settings, text, path)
    except (FileNotFoundError, NotADirectoryError):
        return view
    except (OverseerError, OSError) as error:
        return replace(view, problem=describe(error))
    if view.draft and is_another_plan(view.amendment or view.draft, edited) and edited != view.draft:
        return view
    problem = view.why_not(edited) if plan.draft else ""
    return replace(view, problem=f"{path}: {problem}.") if problem else replace(view, edit=text, problem="")
