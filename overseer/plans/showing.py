"""Saying how a plan stands."""

from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from lab.errors import OverseerError, describe
from lab.hosts.calls import PATIENCE, anywhere, at_project, on_hosts
from lab.lifecycle.look_at_plan import look_at_plan
from lab.lifecycle.scene import Scene
from lab.plans import branch_of
from lab.plans.reach import part_root
from lab.plans.records import Plan, all_plan_ids, load_plan
from lab.settings import Settings, load_settings
from lab.text import one_line
from lab.topology import remote_projects
from lab.work import load_work
from observe.model import PlanStatus, WorkStatus
from observe.status import agents
from observe.status.plans import plan_status, tree, with_phases
from observe.status.spending import with_plan_cost
from overseer.hosts.listing import identify


def all_statuses(root: Path) -> tuple[list[PlanStatus], list[str]]:
    """Say how each of a root's open and ended plans stands, oldest first, and why any other cannot be read."""
    found, troubles = [], []
    names = all_plan_ids(root)
    scene = Scene(load_settings(root)) if names else None
    for name in names:
        try:
            plan = load_plan(root, name)
            if plan and scene:
                found.append((plan.at, plan_status(scene, plan)))
        except (OverseerError, OSError) as error:
            troubles.append(describe(error))
    return [status for _, status in sorted(found, key=lambda each: each[0])], troubles


def live_status(settings: Settings, plan: Plan) -> PlanStatus:
    """Build a plan's status, with each task's phase as its own life cycle has it."""
    if not plan.ended_at:
        _reach_parts(settings.root, plan)
    status = with_plan_cost(settings, plan_status(Scene(settings), plan))
    if plan.ended_at:
        return status
    works: dict[str | None, list[WorkStatus]] = {}
    for project in {task.project for task in (*status.tasks, *status.parts)}:
        with suppress(OverseerError, OSError):  # That is a need of its own, and the rough phases stand.
            names = [task.task for task in (*status.tasks, *status.parts) if task.project == project and task.task]
            works[project] = at_project(settings.root, project or "", _statuses, names, patience=PATIENCE)
    return with_phases(status, works)


def _reach_parts(home: Path, plan: Plan) -> None:
    """Bring up the links to the plan's hosts, each of which begins with its reports."""
    projects = plan.draft.projects if plan.draft else ()
    hosts = {str(each.host) for each in remote_projects(home) if each.id in projects}
    on_hosts(home, hosts, identify)


@anywhere
def _statuses(home: Path, project: str, names: list[str]) -> list[WorkStatus]:
    scene = Scene(load_settings(part_root(home, project)))
    begun = {name: load_work(scene.root, name) for name in names}
    return [
        agents.status_of(scene, name, work, None, None)
        for name, work in begun.items()
        if (work and not work.pruned) or scene.handover(name)
    ]


def document(settings: Settings, plan: Plan) -> dict[str, Any]:
    """What `plan show` reports. The field names are public."""
    fields = asdict(live_status(settings, plan))
    view = look_at_plan(Scene(settings), plan)
    for part, report in zip(fields["parts"], view.reports.values(), strict=False):
        known = (
            {"head": report.head, "base": report.base, "checkout": report.checkout, "url": report.url} if report else {}
        )
        part |= {name: known.get(name) or None for name in ("head", "base", "checkout", "url")}
    return fields | {
        "goal": view.draft.goal if view.draft else plan.goal,
        "branch": branch_of(plan.id),
        "file": plan.file or None,
        "text": plan.text or None,
        "warnings": list(plan.warnings),
        "questions": view.open_questions,
        "answers": [asdict(answer) for answer in plan.answers],
    }


def tree_lines(status: PlanStatus, reasons: bool = False) -> list[str]:
    rows = [(lines + task.label, task) for lines, task in tree(status)]
    width = max((len(label) for label, _ in rows), default=0)
    said = ((label, task.phase.replace("_", " "), task.reason * reasons) for label, task in rows)
    return [f"{label:<{width}}  {phase}{reason and f': {one_line(reason, 200)}'}" for label, phase, reason in said]
