"""How a root's plans stand."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from lab.lifecycle.decisions import Ask
from lab.lifecycle.look_at_plan import look_at_plan
from lab.lifecycle.plans import all_members, decide_plan
from lab.lifecycle.scene import Scene
from lab.plans import part_task, planner_task
from lab.plans.records import Plan
from lab.text import one_line
from observe.model import EyesStatus, Need, Place, PlanStatus, PlanTask, ProjectStatus, WorkStatus
from observe.status.needs import standstill

_PHASES = {"waiting": "queued", "landed": "landed", "cancelled": "cancelled"}


def plan_status(scene: Scene, plan: Plan) -> PlanStatus:
    """Build a plan's status. Its tasks' phases are only roughly known here, and `with_phases` fills them in."""
    view = look_at_plan(scene, plan)
    decision = decide_plan(view, time.time())
    ask = decision if isinstance(decision, Ask) else None
    tasks = [
        PlanTask(each.key, each.title, each.project or None, each.task or None, each.after, _PHASES[each.state])
        for each in all_members(view)
    ]
    if not plan.draft:
        tasks = [replace(task, phase="planned") for task in tasks]
    if plan.awaits_planner and not plan.cancelled:
        planner = PlanTask("planner", "Write the plan", None, planner_task(plan.id, plan.planners), (), "queued")
        tasks = [*tasks, planner] if plan.draft else [planner]
    wholes = [
        PlanTask("", "The whole", project or None, part_task(plan.id), (), _whole_phase(report.stage if report else ""))
        for project, report in view.reports.items()
    ]
    if decision.phase == "done":
        tasks = [replace(task, phase="done") if task.phase == "landed" else task for task in tasks]
    return PlanStatus(
        id=plan.id,
        title=view.draft.title if view.draft else one_line(plan.goal, 200),
        status=decision.phase,
        reason=decision.reason,
        waits_for=getattr(decision, "waits_for", "nothing"),
        case=view.case.id if view.case and view.case.open and not plan.cancelled else None,
        command=ask.step.command("") if ask and ask.step else None,
        need=ask.need if ask else None,
        since=plan.ended_at or (ask.since if ask else None) or plan.at,
        tasks=tuple(tasks),
        parts=tuple(wholes),
        evidence=view.evidence,
    )


def _whole_phase(stage: str) -> str:
    return {"": "queued", "working": "queued", "ready": "awaiting_approval"}.get(stage, stage)


def with_phases(plan: PlanStatus, works: Mapping[str | None, Sequence[WorkStatus]]) -> PlanStatus:
    """Fill in the phases of a plan's tasks.

    `works` has the open tasks of each project, and under None those of the plan's home.
    """

    def known(task: PlanTask) -> PlanTask:
        work = next((each for each in works.get(task.project, ()) if each.task == task.task), None)
        return replace(task, phase=work.phase, reason=work.reason) if work else task

    return replace(plan, tasks=tuple(map(known, plan.tasks)), parts=tuple(map(known, plan.parts)))


def with_tasks_of(home: ProjectStatus, projects: Sequence[ProjectStatus]) -> ProjectStatus:
    if not home.plans:
        return home
    works = {None if each is home else each.id: each.work or () for each in (*projects, home)}
    return replace(home, plans=tuple(with_phases(plan, works) for plan in home.plans))


def needs_of(place: Place, plan: PlanStatus, eyes: EyesStatus | None) -> Iterator[Need]:
    if plan.need == "halted":
        yield place.home.need("halted", "", None, plan.reason, "overseer run")
    elif plan.need and plan.command:
        yield place.need(plan.need, part_task(plan.id), plan.since, f"the plan {plan.id}: {plan.reason}", plan.command)
    elif eyes and not eyes.running and not plan.case:
        yield standstill(place)


def tree(plan: PlanStatus) -> list[tuple[str, PlanTask]]:
    """List each task under the last one that it follows, with the lines to draw before it. The parts come last."""
    keys = {task.key for task in plan.tasks}
    children: dict[str | None, list[PlanTask]] = {}
    for task in plan.tasks:
        children.setdefault(next((key for key in reversed(task.after) if key in keys), None), []).append(task)
    children.setdefault(None, []).extend(plan.parts)

    def below(parent: str | None, indent: str) -> Iterator[tuple[str, PlanTask]]:
        siblings = children.pop(parent, [])
        for task in siblings:
            last = task is siblings[-1]
            yield indent + ("└─ " if last else "├─ "), task
            yield from below(task.key, indent + ("   " if last else "│  "))

    return list(below(None, ""))
