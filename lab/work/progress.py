"""How far an assignment has come, how its coworker is doing, and what to run next."""

import os
import shlex
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from lab import jobs, runs
from lab.cases import Case
from lab.runs import Run
from lab.runs.state import RunState, read_state
from lab.settings import Settings
from lab.work import Assignment, Work, is_held
from lab.work.standing import Standing, standing

SETUP = "setup"

Progress = Literal[
    "planned",
    "preparing",
    "interrupted",
    "setup_failed",
    "prepared",
    "launched",
    "confirmed",
    "reported",
    "verifying",
    "checked",
    "succeeded",
    "failed",
    "cancelled",
]


@dataclass(frozen=True)
class Condition:
    status: Literal["live", "blocked", "stale", "unknown", "ended"]
    detail: str = ""
    since: float | None = None


def launched_run(root: Path, assignment: Assignment) -> Run | None:
    """The assignment's one run. A launcher that died before it became the agent was none."""
    run = runs.latest(root, assignment.id)
    return run if run and (run.began or run.process.alive() is not False) else None


def report_of(assignment: Assignment, cases: Sequence[Case]) -> Case | None:
    return next((case for case in cases if case.id == assignment.report_id and case.open), None)


def progress(root: Path, work: Work, assignment: Assignment, cases: Sequence[Case]) -> Progress:
    if assignment.state == "reported":
        job = jobs.read(Path(assignment.verify_log).parent) if assignment.verify_log else None
        return "reported" if not job else "verifying" if job.status == "running" else "checked"
    if assignment.state != "reserved":
        return assignment.state
    if run := launched_run(root, assignment):
        if report_of(assignment, cases):
            return "reported"
        return "confirmed" if read_state(run).first_turn == "confirmed" else "launched"
    setup = jobs.latest(root, work.key, SETUP)
    if work.prepared or (setup and setup.status == "passed"):
        return "prepared"
    if setup:
        return "preparing" if setup.status == "running" else "setup_failed"
    return "preparing" if is_held(root, work.task) else "interrupted"


def condition(root: Path, assignment: Assignment, cases: Sequence[Case]) -> Condition | None:
    """None before its launch. An agent that is idle or gone with no report is stale, never done."""
    if not (run := launched_run(root, assignment)):
        return None
    if assignment.state != "reserved":
        return Condition("ended", since=assignment.ended_at)
    state = read_state(run)
    if report_of(assignment, cases):
        return Condition("live", "it has reported", state.since)
    if state.agent == "dead":
        return Condition("stale", f"it {'was stopped' if run.stopped else 'exited'} without a report", state.since)
    if state.agent == "blocked":
        return Condition("blocked", f"a dialog awaits a person: {state.detail}", state.since)
    if state.agent == "unknown":
        starting = state.first_turn == "unconfirmed" and any(time.time() < each.due for each in state.waiting)
        return Condition("live" if starting else "unknown", state.detail or "it has signalled nothing", state.since)
    if state.agent == "working" or state.waiting:
        return Condition("live", since=state.since)
    if state.error:
        return Condition(
            "live" if state.error.retry else "blocked", f"its turn failed: {state.error.detail}", state.since
        )
    if awaited := next((case for case in cases if case.asked_by == assignment.id and _awaits(state, case)), None):
        return Condition("live", f"it waits on the case {awaited.id}", state.since)
    return Condition("stale", "it went idle without a report", state.since)


def _awaits(state: RunState, case: Case) -> bool:
    """Whether the case is still unanswered, or the agent has yet to be told of the answer."""
    if case.type == "report" or case.closed:
        return False
    if case.open and not case.answer:
        return True
    answered_at = os.stat(case.path).st_mtime
    return not any(each.status == "confirmed" and each.sent.at > answered_at for each in state.messages.values())


def attempts_spent(work: Work, attempt: int, max_attempts: int) -> bool:
    return attempt > max_attempts + work.extra_attempts


def next_of(settings: Settings, work: Work, cases: Sequence[Case]) -> str | None:
    """`next_command`, for a caller that has looked at nothing yet."""
    root, now = settings.root, work.current
    stage, coworker = (progress(root, work, now, cases), condition(root, now, cases)) if now else (None, None)
    return next_command(work, stage, coworker, settings.config.work.max_attempts, standing(settings, work, cases))


def next_command(
    work: Work, stage: Progress | None, coworker: Condition | None, max_attempts: int, shipping: Standing | None = None
) -> str | None:
    """What moves the task on, given its current assignment's progress and coworker. None to wait, or if finished."""
    task, current = f"--task {shlex.quote(work.task)}", work.current
    if stage in ("reported", "checked"):
        return "overseer process-reports"
    if shipping and (work.finished or work.shipment.merged):
        return shipping.command
    if stage in ("prepared", "interrupted", "setup_failed") or (work.upcoming and not current):
        return f"overseer work-on {task}"
    if work.upcoming:
        return f"overseer {'retry' if attempts_spent(work, work.upcoming.attempt, max_attempts) else 'handoff'} {task}"
    if current and (stage == "failed" or (coworker and coworker.status == "stale")):
        if attempts_spent(work, current.attempt + 1, max_attempts):
            return f"overseer retry {task}"
        return f"overseer handoff {task} --role {current.role} --reason TEXT"
    if current and coworker and coworker.status in ("blocked", "unknown"):
        return f"overseer attach {current.id}"
    return None
