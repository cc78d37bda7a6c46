"""`assignment:` and `coworker:` rows, from the records of delegated work."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from lab import jobs, runs
from lab.cases import FOLDER, Case, load_cases
from lab.errors import OverseerError, describe
from lab.settings import Settings
from lab.work import Work, all_work
from lab.work.progress import attempts_spent, condition, next_command, progress
from observe.reading import Fault, Reading, Watch
from observe.rows import Row, make_row

NAME = "work"


def work_rows(settings: Settings, work: Work, cases: Sequence[Case]) -> Iterator[Row]:
    root, limit = settings.root, settings.config.work.max_attempts
    for each in work.assignments:
        stage, coworker = progress(root, work, each, cases), condition(root, each, cases)
        leads = each == (work.upcoming or work.current)
        command = next_command(work, stage, coworker, limit) if leads else None
        shared: dict[str, object] = {"task": work.task, "role": each.role, "next": command}
        facts = shared | {"attempt": each.attempt, "progress": stage, "worktree": str(work.worktree)}
        facts |= {"branch": work.branch, "head": each.head, "failure": each.failure or None, "log": each.verify_log}
        spent = stage == "planned" and leads and attempts_spent(work, each.attempt, limit)
        summary = f"{each.role} of {work.task}: {stage.replace('_', ' ')}" + (", but its attempts are spent" * spent)
        yield make_row(f"assignment:{each.id}", NAME, summary, facts, meaning=[stage, spent], open=bool(command))
        if coworker:
            status, detail = coworker.status, coworker.detail
            troubled = status not in ("live", "ended")
            summary = f"{each.role} of {work.task}: {status}" + (f": {detail}" if troubled else "")
            facts = shared | {"status": status, "detail": detail or None}
            yield make_row(f"coworker:{each.id}", NAME, summary, facts, meaning=status, open=troubled)


def look(settings: Settings) -> tuple[Reading, list[Watch]]:
    works = [work for work in all_work(settings.root) if not work.pruned]
    busy = [work for work in works if work.current and work.current.state in ("reserved", "reported")]
    cases = load_cases(settings.root).items if busy else []
    rows: list[Row] = []
    fault = None
    for work in works:
        try:
            rows += work_rows(settings, work, cases)
        except (OverseerError, OSError) as error:
            fault = Fault("io", describe(error))
    return Reading(rows, fault), [watch for work in busy for watch in _watches(settings.root, work)]


def _watches(root: Path, work: Work) -> list[Watch]:
    seats = [Watch(runs.seat_dir(root, each.id)) for each in work.assignments if each.state == "reserved"]
    return [*seats, Watch(jobs.jobs_dir(root, work.key)), Watch(root / FOLDER)]
