"""What a plan has cost: its planners, its tasks, and the review of the whole in each project."""

from collections.abc import Iterable
from dataclasses import astuple

from lab.plans import part_task, plan_of, planner_task
from lab.plans.parts import load_made
from lab.plans.reach import hear, part_root
from lab.plans.records import Plan
from lab.remote_roots import host_of
from lab.settings import Settings
from lab.settings.last_good import known_settings
from lab.usage import Total, total
from lab.usage.spending import read_usage
from lab.work import load_work


def plan_cost(settings: Settings, plan: Plan) -> Total:
    """Sum a plan over all its projects. `settings` are its home's. A part on a host counts as last reported."""
    planners = (planner_task(plan.id, number) for number in range(1, plan.planners + 1))
    shares = [_cost_of(settings, plan.id, planners)]
    for project in plan.draft.projects if plan.draft else ():
        root = part_root(settings.root, project)
        if not host_of(root):
            shares.append(part_cost(known_settings(root) if project else settings, plan.id))
        elif report := hear(settings.root, project, plan.id).report:
            shares.append(report.cost)
    return Total(*(round(sum(column), 9) for column in zip(*map(astuple, shares), strict=True)))


def part_cost(settings: Settings, plan: str) -> Total:
    """Sum the plan's tasks in one project, with the reviews of their whole."""
    return _cost_of(settings, plan, [part_task(plan), *load_made(settings.root, plan).values()])


def _cost_of(settings: Settings, plan: str, tasks: Iterable[str]) -> Total:
    works = (load_work(settings.root, task) for task in tasks if plan_of(settings.root, task) == plan)
    seats = [each.id for work in works if work for each in work.assignments]
    return total(read_usage(settings, seats=seats).spends if seats else ())
