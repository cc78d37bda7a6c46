"""`assignment:`, `coworker:` and `shipment:` rows, from the records of delegated work."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

from lab import jobs, runs
from lab.cases import FOLDER, Case, load_cases
from lab.errors import OverseerError, describe
from lab.secret_runs import secret_dir
from lab.settings import Settings
from lab.work import Work, all_work
from lab.work.progress import attempts_spent, condition, next_command, progress
from lab.work.standing import Standing, standing
from observe.reading import Fault, Reading, Watch
from observe.rows import Row, make_row

NAME = "work"
_UNDER_WAY = ("preparing", "verifying", "step_running", "awaiting_secret")
"""The stages that a process's death ends, which makes no file event."""


def work_rows(settings: Settings, work: Work, cases: Sequence[Case]) -> Iterator[Row]:
    root, limit = settings.root, settings.config.work.max_attempts
    if shipping := standing(settings, work, cases):
        yield _shipment_row(work, shipping)
    for each in work.assignments:
        stage, coworker = progress(root, work, each, cases), condition(root, each, cases)
        leads = each == (work.upcoming or work.current)
        command = next_command(work, stage, coworker, limit, shipping) if leads else None
        shared: dict[str, object] = {"task": work.task, "role": each.role, "next": command}
        facts = shared | {"attempt": each.attempt, "progress": stage, "worktree": str(work.worktree)}
        facts |= {"branch": work.branch, "head": each.head, "failure": each.failure or None, "log": each.verify_log}
        spent = stage == "planned" and leads and attempts_spent(work, each.attempt, limit)
        summary = f"{each.role} of {work.task}: {stage.replace('_', ' ')}" + (", but its attempts are spent" * spent)
        asks = bool(command) and not (shipping and command == shipping.command)
        yield make_row(f"assignment:{each.id}", NAME, summary, facts, meaning=[stage, spent], open=asks)
        if coworker:
            status, detail = coworker.status, coworker.detail
            troubled = status not in ("live", "ended")
            summary = f"{each.role} of {work.task}: {status}" + (f": {detail}" if troubled else "")
            facts = shared | {"status": status, "detail": detail or None}
            yield make_row(f"coworker:{each.id}", NAME, summary, facts, meaning=status, open=troubled)


def _shipment_row(work: Work, now: Standing) -> Row:
    pull, merge, step = work.shipment.pull, work.shipment.merged, now.step
    head = merge.head if merge else work.current.head if work.current and work.finished else None
    facts: dict[str, object] = {"task": work.task, "stage": now.stage, "detail": now.detail or None, "head": head}
    facts |= {"url": pull and (pull.url or None), "commit": merge and merge.commit, "next": now.command}
    facts |= {"step": step and step.run.name, "log": str(step.log) if step and step.log else None}
    summary = f"{work.task}: {now.stage.replace('_', ' ')}" + (f": {now.detail}" if now.detail else "")
    # With the number of attempts, so that a step which fails again is news again.
    meaning = [now.stage, head, work.shipment.obstacle, len(work.shipment.runs), step and step.state]
    asks = bool(now.command) and now.stage != "published"  # There, the pull request's own rows bring the news.
    return make_row(f"shipment:{work.task}", NAME, summary, facts, meaning=meaning, open=asks)


def look(settings: Settings) -> tuple[Reading, list[Watch]]:
    works = [work for work in all_work(settings.root) if not work.pruned]
    busy = list(filter(_is_busy, works))
    cases = load_cases(settings.root).items if busy else []
    rows: list[Row] = []
    fault = None
    for work in works:
        try:
            rows += work_rows(settings, work, cases)
        except (OverseerError, OSError) as error:
            fault = Fault("io", describe(error))
    under_way = any(row.facts.get(name) in _UNDER_WAY for row in rows for name in ("progress", "stage"))
    reading = Reading(rows, fault, holds_until=0 if under_way else math.inf)
    return reading, [watch for work in busy for watch in _watches(settings.root, work)]


def _is_busy(work: Work) -> bool:
    """Whether its rows can change with no write to its record."""
    if work.current and work.current.state in ("reserved", "reported"):
        return True
    shipment = work.shipment
    return bool(work.branch and (work.finished or shipment.merged) and not (shipment.done_at or shipment.cancelled))


def _watches(root: Path, work: Work) -> list[Watch]:
    seats = [Watch(runs.seat_dir(root, each.id)) for each in work.assignments if each.state == "reserved"]
    secrets = [Watch(secret_dir(root, run.case)) for run in work.shipment.runs[-1:] if run.case]
    return [*seats, *secrets, Watch(jobs.jobs_dir(root, work.key)), Watch(root / FOLDER)]
