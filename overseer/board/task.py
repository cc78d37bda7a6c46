"""One task: its roles, its gate and its logs."""

import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from rich.text import Text

from lab import jobs
from lab.cases.secret_runs import job_group
from lab.hosts.calls import anywhere
from lab.jobs import Job
from lab.remote_roots import beside
from lab.settings import load_settings
from lab.work import load_work, work_key
from observe.model import LabStatus, ProjectStatus, WorkStatus
from observe.status import wording
from overseer.board import details
from overseer.board.page import Page
from overseer.board.rows import Part, Row, Target, log_name, or_fault, project_of, work_of
from overseer.board.table import Column
from overseer.board.text import FAINT, KEY, line, state
from overseer.shipping.gating import gate

_GATE_SECONDS = 10
"""How often the gate is read again. An edit in the worktree changes the gate without changing the status."""


class TaskPage(Page):
    columns = (
        Column("Step", 28),
        Column("State"),
        Column("Age"),
        Column("Used", optional=True),
        Column("Note", shrinks=True),
    )

    def __init__(self, root: Path, target: Target) -> None:
        super().__init__()
        self.root, self.task_id = root, target.task or ""
        self.target = Target(target.project, root, task=target.task)
        self.crumb = self.heading = self.task_id
        self._jobs: list[jobs.Job] = []
        self._gate: list[Part] = []
        self._judged: tuple[object, float] = None, 0

    def load(self, project: ProjectStatus | None) -> None:
        seen, at = self._judged
        if project is not seen or time.monotonic() > at + _GATE_SECONDS:
            self._gate, self._judged = or_fault(partial(_gate, self.root, self.task_id)), (project, time.monotonic())
        self._jobs = [replace(job, folder=beside(self.root, job.folder)) for job in _jobs(self.root, self.task_id)]

    def rows(self, status: LabStatus, now: float) -> Iterable[Row]:
        assert self.target
        found = work_of(project_of(status, self.target), self.task_id)
        if found:
            self.heading = f"{found.task} ({found.task_status or 'unknown'}): {found.title}"
        return _steps(self.target, found, self._jobs, now)

    def parts(self, status: LabStatus, target: Target) -> list[Part]:
        log, seat = target.log, target.seat
        if log:
            return self._gate + or_fault(lambda: [details.of_log(log)])
        return self._gate + (or_fault(lambda: [details.of_role(self.root, target, seat)]) if seat else [])

    def default(self, target: Target) -> str:
        return "view"

    def nothing(self, status: LabStatus) -> Text:
        return Text("No work on this task is under way.", FAINT)


@anywhere
def _jobs(root: Path, task: str) -> list[Job]:
    work = load_work(root, task)
    secrets = [job_group(run.case) for run in work.shipment.runs if run.case] if work else []
    return [job for group in (work_key(task), *secrets) for job in jobs.all_jobs(root, group)]


@anywhere
def _gate(root: Path, task: str) -> list[Part]:
    work = load_work(root, task)
    if not (work and work.branch):
        return []
    found = gate(load_settings(root), task, offline=True)
    conditions = sorted(found.conditions, key=lambda each: not each.blocks)  # A small panel shows only the first.
    facts = [
        (details.condition_mark(each), line(each.evidence.replace(found.head, found.head[:7]))) for each in conditions
    ]
    facts += [(Text("  next", FAINT), line(found.next or "", KEY))]
    return [Part(f"Gate: {found.status}, {found.head[:7]} into {found.base}", Text(), facts)]


def _steps(page: Target, work: WorkStatus | None, jobs: Sequence[Job], now: float) -> Iterator[Row]:
    """Yield a row for each of a task's roles in order, then for each of its logs."""
    for each in work.assignments if work else ():
        agent = f", {each.agent.state if each.coworker == 'live' else each.coworker}" if each.agent else ""
        cells = (
            line(f"{each.role} #{each.attempt}", "bold"),
            state(each.progress.replace("_", " ") + agent),
            line(wording.age(each.since, now) if each.since else ""),
            line(", context ".join(filter(None, (wording.cost_words(each.cost), wording.context_words(each.agent))))),
            line(each.failure or each.detail),
        )
        yield Row(each.id, cells, Target(page.project, page.root, each.id, page.task))
    for job in jobs:
        name, ended = log_name(job.log), wording.age(job.ended_at, now) if job.ended_at else ""
        note = line(job.failure or "; ".join(map(" ".join, job.commands)), FAINT)
        cells = line(f"log: {name}"), state(job.status), line(ended), line(""), note
        yield Row(str(job.folder), cells, Target(page.project, page.root, task=page.task, log=job.log))
