"""The budgets, and how much of each is used. A default one covers only coworkers, and only calls that have a price."""

import math
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

from lab import membership, state
from lab.errors import OverseerError
from lab.remote_roots import hosts_dir
from lab.roots import is_lab
from lab.settings import Settings
from lab.settings.last_good import known_settings
from lab.usage import DAY, Budget, Spend, total, unpriced_models
from lab.usage.prices import QUARTER_HOUR
from lab.work import Work, work_of_seat

RECENT_SECONDS = 1
_OVERSEER = "overseer"  # Its seat. `lab.runs` is slow to import.

_last_read: dict[Path, tuple[float, list[Spend]]] = {}


class Charge(NamedTuple):
    """What was spent within a quarter of an hour, up to `at`."""

    at: float
    usd: float


def limit_set_in(settings: Settings | None, name: str) -> Any:
    """Return the limit `work.NAME` if the root's own file sets it, and None if only the user's or a default does."""
    return getattr(settings.config.work, name) if settings and _sets(settings, name) else None


def _sets(settings: Settings | None, name: str) -> bool:
    return bool(settings and settings.own and settings.own.get("work", name) is not None)


def task_budget(settings: Settings, work: Work) -> Budget | None:
    owner = _task_limit_from(settings)
    limit = owner.config.work.max_usd_per_task
    if limit is None:
        return None
    from lab.work.notes import load_notes

    spends = _spends(settings, seats=[each.id for each in work.assignments])
    lifted_at = load_notes(settings.root, work.task).budget_lifted_at
    budget = Budget("task", settings.root, work.task, round(lifted_at + limit, 9), total(spends).usd, (), lifted_at)
    if _is_default(owner, "max_usd_per_task"):
        return replace(budget, by_default=True) if spends else None
    return replace(budget, unpriced=unpriced_models(spends))


def _is_default(settings: Settings, name: str) -> bool:
    return name not in settings.config.work.model_fields_set


def day_budgets(settings: Settings, max_age: float = 0) -> list[Budget]:
    """Return the daily budgets that cover this root: its own and its lab's.

    What the lab's other roots have spent may be `max_age` seconds old, so that a look at each need not read them all.
    """
    root, since = settings.root, time.time() - DAY
    lab, own_limit = _lab_settings(settings), settings.config.work.max_usd_per_day
    lab_limit = limit_set_in(lab, "max_usd_per_day")
    by_default = _is_default(settings, "max_usd_per_day")
    if _sets(lab, "max_usd_per_day") and (lab is settings or by_default):
        own_limit = None
    if by_default and not _has_had_coworkers(root):
        own_limit = None
    if own_limit is None and lab_limit is None:
        return []

    own = _spends(settings, since)
    _last_read[root] = time.monotonic(), own
    budgets = [] if own_limit is None else [_day_budget("project", root, own_limit, own)]
    if own_limit is not None and by_default:
        spends = [spend for spend in own if spend.seat != _OVERSEER]
        budgets = [replace(_day_budget("project", root, own_limit, spends), unpriced=(), by_default=True)] * bool(
            spends
        )
    if lab and lab_limit is not None:
        others = {lab.root, *membership.members(lab.root)} - {root}
        spends = own + [spend for other in others for spend in _other_spends(other, since, max_age)]
        budgets.append(_day_budget("lab", lab.root, lab_limit, spends, _on_other_machines(lab.root, since)))
    return budgets


def budgets_over(settings: Settings, seat: str, max_age: float = 0) -> list[Budget]:
    """Every budget that the agent in this seat spends from."""
    if seat == _OVERSEER:
        is_set = not _is_default(settings, "max_usd_per_day") or _sets(_lab_settings(settings), "max_usd_per_day")
        return [each for each in day_budgets(settings, max_age) if not each.by_default] if is_set else []
    found = work_of_seat(settings.root, seat)
    own = task_budget(settings, found[0]) if found else None
    return [*filter(None, [own]), *day_budgets(settings, max_age)]


def refuse_if_spent(root: Path, seat: str) -> None:
    """Call it before launching or messaging the agent in this seat."""
    for budget in budgets_over(known_settings(root), seat):
        if budget.spent:
            remedy = "The Captain can run `overseer retry`" if budget.task else "Wait, or have the Captain raise it"
            raise OverseerError(budget.spent_reason, remedy)


def last_day(settings: Settings) -> list[Charge]:
    """What this root alone has spent in the last 24 hours, for a budget that it shares with other machines."""
    quarters = defaultdict(list)
    for spend in _spends(settings, time.time() - DAY):
        quarters[spend.at // QUARTER_HOUR].append(spend)
    return [Charge(max(each.at for each in spends), total(spends).usd) for _, spends in sorted(quarters.items())]


def _task_limit_from(settings: Settings) -> Settings:
    """Return the settings that give the budget for one task: the project's own, or else its lab's."""
    return settings if _sets(settings, "max_usd_per_task") else _lab_settings(settings) or settings


def _has_had_coworkers(root: Path) -> bool:
    return bool(state.query(root, "SELECT 1 FROM tasks WHERE work IS NOT NULL LIMIT 1"))


def _lab_settings(settings: Settings) -> Settings | None:
    lab = membership.lab_of(settings.root)
    return known_settings(lab) if lab and lab != settings.root else settings if is_lab(settings.root) else None


def _spends(settings: Settings, since: float = 0, seats: Sequence[str] | None = None) -> list[Spend]:
    from lab.usage.spending import read_usage  # Here, so that a root with no budget does not pay for the import.

    return read_usage(settings, since, seats, by_time=seats is None).spends


def _other_spends(root: Path, since: float, max_age: float) -> list[Spend]:
    """Another root's. A fault there is that root's need, and must not stop this one."""
    read_at, spends = _last_read.get(root, (-math.inf, []))
    if time.monotonic() - read_at >= max_age:
        with suppress(OverseerError, OSError):
            spends = _spends(known_settings(root), since)
            _last_read[root] = time.monotonic(), spends
    return [spend for spend in spends if spend.at >= since]


def _on_other_machines(lab: Path, since: float) -> list[Charge]:
    """Return what the lab's other machines have spent, as they last reported it."""
    if not hosts_dir(lab).exists():
        return []
    from lab.capacity.loads import load_elsewhere

    return [Charge(at, usd) for at, usd in load_elsewhere(lab).spends if at >= since]


def _day_budget(
    scope: Literal["project", "lab"],
    root: Path,
    limit: float,
    spends: Sequence[Spend],
    elsewhere: Iterable[Charge] = (),
) -> Budget:
    charges = [*(Charge(spend.at, spend.usd or 0) for spend in spends), *elsewhere]
    used, until = 0.0, None
    for charge in sorted(charges, key=lambda each: -each.at):
        used = round(used + charge.usd, 9)
        if until is None and used >= limit > 0:  # The newest charges alone fill it, until this one is a day old.
            until = charge.at + DAY
    return Budget(scope, root, None, limit, used, unpriced_models(spends), until=until)
