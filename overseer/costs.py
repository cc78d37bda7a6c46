"""The report of `overseer cost`: totals by one key, and how the tasks fared that each role began on each profile."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from lab.capacity.budgets import RECENT_SECONDS, day_budgets
from lab.errors import OverseerError, describe
from lab.hosts.calls import anywhere, on_hosts
from lab.plans import plan_of
from lab.roots import is_lab
from lab.settings import Settings, load_settings
from lab.settings.sections import Config
from lab.text import count
from lab.topology import remote_projects
from lab.usage import NO_MODEL, Budget, Spend, Total, store, total, unpriced_models
from lab.usage.spending import lab_roots, read_usage
from lab.work import Assignment, Work, all_work
from overseer.addressing import lab_hosts

KEYS = ("task", "plan", "project", "role", "profile", "model", "day")
NO_TASK = "(no task)"
NO_PLAN = "(no plan)"


@dataclass(frozen=True)
class Outcome:
    """The tasks in which a role's first attempt ran on a profile. Those still undecided are left out."""

    role: str
    profile: str
    tasks: int
    passed_first_time: int
    first_time_share: float
    merged: int
    usd_per_merged_task: float | None
    """The mean of their whole cost, with every role and attempt. None if none is merged, or a call has no price."""


@dataclass
class Report:
    spends: dict[str, list[Spend]] = field(default_factory=lambda: defaultdict(list))
    outcomes: list[Outcome] = field(default_factory=list)
    budgets: list[Budget] = field(default_factory=list)
    """The day's, whatever period the report is for."""
    skipped: int = 0
    """Usage lines that were malformed."""
    warnings: list[str] = field(default_factory=list)
    unread: list[str] = field(default_factory=list)
    """The projects whose usage could not be read, and is missing from the totals."""
    attempts: list["_FirstAttempt"] = field(default_factory=list)

    @property
    def total(self) -> Total:
        return total(spend for spends in self.spends.values() for spend in spends)

    @property
    def unpriced_models(self) -> list[str]:
        return list(unpriced_models(spend for spends in self.spends.values() for spend in spends))


class _FirstAttempt(NamedTuple):
    role: str
    profile: str
    passed: bool
    cost: Total | None
    """Of the whole task, if it is merged."""


def cost_report(root: Path, by: str, since: float) -> Report:
    """Report the cost of a project, or of a lab with all its projects."""
    report = _report_here(root, by, since)
    for host, theirs in on_hosts(root, lab_hosts(root), _report_here, by, since).items():
        if isinstance(theirs, OverseerError):
            report.unread += [project.id for project in remote_projects(root) if project.host == host]
            report.warnings.append(f"the projects on {host} are left out: {theirs}")
            continue
        for key, spends in theirs.spends.items():
            report.spends[key] += spends
        report.skipped += theirs.skipped
        report.warnings += theirs.warnings
        report.unread += theirs.unread
        report.attempts += theirs.attempts
    report.outcomes = _outcomes(report.attempts)
    return report


@anywhere
def _report_here(root: Path, by: str, since: float) -> Report:
    report = Report()
    in_lab = is_lab(root)
    for each, name in (lab_roots(root) if in_lab else {root: root.name}).items():
        with suppress(OverseerError, OSError):  # Only for speed: `read_usage` also sees what could not be copied.
            store.collect(each)
        try:
            settings = _settings(each, report)
            usage = read_usage(settings, since, by_time=by == "day")
            key_of = _key_function(by, each, name, f"{name}/" if in_lab and each != root else "")
            keyed = [(key_of(spend), spend) for spend in usage.spends]
            report.budgets += [
                budget for budget in day_budgets(settings, RECENT_SECONDS) if each == root or budget.root == each
            ]
            if by in ("role", "profile"):
                report.attempts += _first_attempts(settings, since)
        except (OverseerError, OSError) as error:
            if not in_lab:
                raise
            report.unread.append(name)
            report.warnings.append(f"{name} is left out: {describe(error)}")
            continue
        for key, spend in keyed:
            report.spends[key].append(spend)
        bad = [run for run in usage.runs if run.progress.skipped]
        if bad:
            skipped = sum(run.progress.skipped for run in bad)
            report.skipped += skipped
            example = f"such as one from {bad[-1].seat} ({bad[-1].progress.problem})"
            report.warnings.append(f"{name}: skipped {count(skipped, 'malformed usage line')}, {example}")
    return report


def _settings(root: Path, report: Report) -> Settings:
    root.stat()  # A project that has gone did not cost nothing.
    try:
        return load_settings(root)
    except OverseerError as error:
        report.warnings.append(f"your own prices are not applied: {error}")
        return Settings(root, Config(), None, None, (), stand_in=True)


def _key_function(by: str, root: Path, project: str, prefix: str) -> Callable[[Spend], str]:
    plan = cache(partial(plan_of, root))
    keys: dict[str, Callable[[Spend], str]] = {
        "task": lambda spend: prefix + spend.task if spend.task else NO_TASK,
        "plan": lambda spend: (spend.task and plan(spend.task)) or NO_PLAN,
        "project": lambda spend: project,
        "role": lambda spend: spend.role,
        "profile": lambda spend: spend.profile,
        "model": lambda spend: spend.model or NO_MODEL,
        "day": lambda spend: time.strftime("%Y-%m-%d", time.localtime(spend.at)),
    }
    return keys[by]


def _first_attempts(settings: Settings, since: float) -> Iterator[_FirstAttempt]:
    by_task: dict[str, list[Spend]] = defaultdict(list)
    for spend in read_usage(settings).spends:
        by_task[(spend.task or "").lower()].append(spend)
    for work in all_work(settings.root):
        if work.is_plan:  # The review of a plan's whole is no task, and would lower the mean cost of one.
            continue
        cost = total(by_task[work.task.lower()]) if work.shipment.merged else None
        for each in work.assignments:
            passed = _passed_first_time(work, each)
            if passed is not None and each.profile and (each.reserved_at or 0) >= since:
                yield _FirstAttempt(each.role, each.profile, passed, cost)


def _passed_first_time(work: Work, assignment: Assignment) -> bool | None:
    """Say whether a role's first attempt was enough. One that was repeated through no fault of its own has not failed.

    Return None for a later attempt, and while a later role may still send the work back.
    """
    if assignment.attempt != 1:
        return None
    *repeated, last = (each for each in work.assignments if each.role == assignment.role)
    if any(not each.excused for each in (*repeated, *[last] * (last.state == "failed"))):
        return False
    return True if work.finished else None


def _outcomes(attempts: Sequence[_FirstAttempt]) -> list[Outcome]:
    outcomes = []
    for role, profile in sorted({(each.role, each.profile) for each in attempts}):
        own = [each for each in attempts if (each.role, each.profile) == (role, profile)]
        passed = sum(each.passed for each in own)
        costs = [each.cost for each in own if each.cost]
        known = costs and all(cost.calls and not cost.unpriced for cost in costs)
        mean = round(sum(cost.usd for cost in costs) / len(costs), 6) if known else None
        outcomes.append(Outcome(role, profile, len(own), passed, passed / len(own), len(costs), mean))
    return outcomes
