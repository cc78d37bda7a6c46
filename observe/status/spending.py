"""What a root's agents have cost, how full their conversations are, and the budgets and limits that hold them."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from lab import runs
from lab.errors import OverseerError, describe
from lab.lifecycle.scene import Scene
from lab.plans.records import load_plan
from lab.settings import Settings
from lab.usage import DAY, Budget, Spend, Total, total
from lab.usage.limits import Limits
from observe.model import Agent, AssignmentStatus, Need, Place, PlanStatus, ProjectStatus, WorkStatus, oldest_first


def with_spending(status: ProjectStatus, place: Place, scene: Scene) -> ProjectStatus:
    limits: Limits = {}
    budgets: tuple[Budget, ...] = ()
    with suppress(OverseerError, OSError):  # A record that cannot be read has a need already.
        limits = scene.limits
        at_work = (work for work in scene.works.values() if not (work.shipment.cancelled or work.shipment.merged))
        budgets = (*scene.day_budgets, *filter(None, map(scene.task_budget, at_work)))
    if runs.seat_dir(place.root).parent.exists():
        try:
            status = _with_usage(status, scene, limits)
        except (OverseerError, OSError) as error:
            summary = f"what was spent cannot be read: {describe(error)}"
            unread = place.need("degraded", "usage", None, summary, "overseer cost")
            return replace(status, needs=oldest_first([*status.needs, unread]))
    return replace(
        status,
        plans=tuple(with_plan_cost(scene.settings, plan) for plan in status.plans),
        budgets=budgets,
        limits=tuple(limits.values()),
        needs=oldest_first([*status.needs, *_needs(place, budgets)]),
        warnings=tuple(_warnings(place, budgets)),
    )


def with_plan_cost(settings: Settings, status: PlanStatus) -> PlanStatus:
    """Add the plan's cost, unless a part of it cannot be read. That is the project's own need."""
    from lab.plans.costs import plan_cost

    with suppress(OverseerError, OSError):
        plan = load_plan(settings.root, status.id)
        if plan and (cost := plan_cost(settings, plan)).calls:
            return replace(status, cost=cost)
    return status


def _with_usage(status: ProjectStatus, scene: Scene, limits: Limits) -> ProjectStatus:
    from lab.usage.spending import contexts, read_usage  # Here, so that a root with no agents does not pay for it.

    seats = [runs.OVERSEER, *(each.id for work in status.work or () for each in work.assignments)]
    usage = read_usage(scene.settings, seats=seats)
    fills = contexts(usage)
    by_seat: dict[str, list[Spend]] = defaultdict(list)
    for spend in usage.spends:
        by_seat[spend.seat].append(spend)

    def of_agent(agent: Agent | None) -> Agent | None:
        if not agent or not agent.live:
            return agent
        limit = limits.get((agent.profile or "", agent.harness or "")) if agent.state == "idle" else None
        fill = fills.get(agent.seat)
        agent = replace(agent, context=fill.used, context_limit=fill.limit) if fill else agent
        return replace(agent, waits_until=limit.until) if limit else agent

    def of_assignment(each: AssignmentStatus) -> AssignmentStatus:
        return replace(each, agent=of_agent(each.agent), cost=_cost(by_seat[each.id]))

    def of_work(work: WorkStatus) -> WorkStatus:
        cost = _cost([spend for each in work.assignments for spend in by_seat[each.id]])
        current = of_assignment(work.current) if work.current else None
        return replace(work, assignments=tuple(map(of_assignment, work.assignments)), current=current, cost=cost)

    return replace(
        status,
        agent=of_agent(status.agent),
        work=None if status.work is None else tuple(map(of_work, status.work)),
        cost=_cost(read_usage(scene.settings, time.time() - DAY).spends),
    )


def _cost(spends: Sequence[Spend]) -> Total | None:
    return total(spends) if spends else None


def _place_of(place: Place, budget: Budget) -> Place:
    """Return the root that owns a budget, so that a lab's makes one need, however many of its projects see it."""
    return place if budget.root == place.root else Place(budget.root.name, budget.root, budget.root)


def _needs(place: Place, budgets: Sequence[Budget]) -> Iterator[Need]:
    """Yield the needs about budgets, except a task's spent one, which the life cycle reports."""
    for budget in budgets:
        home = _place_of(place, budget)
        if budget.spent and not budget.task:
            held = "no coworker is" if budget.by_default else "nothing is"
            summary = f"{budget.spent_reason}, so {held} launched or woken. Wait, or raise it"
            yield home.need(
                "budget_spent", budget.setting, None, summary, "overseer cost --since 24h", episode=budget.scope
            )
    labs_last = sorted(budgets, key=lambda budget: budget.scope == "lab")
    unkept = {model: budget for budget in labs_last for model in budget.unpriced}
    for model, budget in unkept.items():
        summary = f"the budget {budget.setting} cannot be kept: {model} has no price. Give it one under `prices`"
        yield _place_of(place, budget).need("unpriced", model, None, summary, "overseer cost --by model")


def _warnings(place: Place, budgets: Sequence[Budget]) -> Iterator[Need]:
    for budget in budgets:
        if budget.low:
            subject, episode = budget.task or budget.setting, [budget.scope, budget.limit]
            summary = f"{budget}, which is 80% or more"
            yield _place_of(place, budget).need("budget_low", subject, None, summary, "overseer cost", episode=episode)
