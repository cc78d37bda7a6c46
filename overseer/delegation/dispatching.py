"""What `work-on`, `handoff` and `retry` share: reserving an assignment, having it launched, and their report."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from lab import runs
from lab.agents.receipts import await_receipts, first_prompt_awaited
from lab.errors import OverseerError, describe
from lab.lifecycle import steps
from lab.lifecycle.assignments import launched_run, read_progress, report_of
from lab.lifecycle.decisions import Wait
from lab.lifecycle.view import Progress
from lab.runs import Run
from lab.runs.courier import redact
from lab.runs.state import read_state
from lab.settings import Settings
from lab.work import Assignment, Work, hold_work, load_work, save_work
from lab.work.finished import cases_for
from observe.reports import next_of
from overseer.engine import reconcile, verbs
from overseer.engine.tasks import TaskSubject
from overseer.work import task_of
from overseer.work.briefs import brief
from overseer.work.failures import note_failure
from overseer.work.launching import pass_gates, reserve
from overseer.work.own_writes import arm_eyes, told
from overseer.work.roles import cast

Status = Literal["started", "reused", "preparing", "finished", "blocked", "dry_run"]


@dataclass(frozen=True, kw_only=True)
class Dispatch:
    """What `work-on`, `handoff` and `retry` report. The field names are public."""

    status: Status
    task: str
    worktree: Path
    branch: str | None
    base: str | None = None
    base_commit: str | None = None
    """The commit that the branch began at. A dry run does not fetch, so it may not know."""
    assignment: str
    role: str
    progress: Progress
    profile: str | None = None
    profile_reason: str | None = None
    pane: str | None = None
    workspace: str | None = None
    first_turn: Literal["confirmed", "failed", "unconfirmed"] | None = None
    message: str = ""

    @property
    def ok(self) -> bool:
        return self.status != "blocked" and self.first_turn in (None, "confirmed")


Intent = Callable[[Work | None], Work | None]
"""Given the task's record, the record whose upcoming assignment is to be launched; None to launch nothing new."""


def dispatch(settings: Settings, task_id: str, intent: Intent, wait: bool, dry_run: bool) -> Dispatch:
    """Reserve and launch what `intent` plans, or else finish and report the assignment that is under way."""
    root = settings.root
    before = load_work(root, task_id)
    wanted = intent(before)
    if wanted and wanted.upcoming:
        pass_gates(settings, before, wanted, wanted.upcoming)  # Before any side effect.
        if dry_run:
            return _planned(settings, wanted, wanted.upcoming)
    elif before and dry_run:
        return _report(root, before, "dry_run", "Nothing new would be launched.")
    if wanted or (before and before.reserved):
        arm_eyes(settings, task_id)

    with hold_work(root, task_id):
        before = load_work(root, task_id)
        wanted = intent(before)
        if wanted:
            if wanted.is_plan:  # It may need a fix task first, and only the life cycle knows.
                return _report(root, save_work(root, wanted), "reused", "The autopilot takes it from here.")
            reserve(settings, before, wanted)
        elif before and before.is_plan:
            return _standing(settings, before)
    return _carry_on(settings, task_id, again=bool(wanted), wait=wait)


def _carry_on(settings: Settings, task_id: str, again: bool, wait: bool) -> Dispatch:
    root, before = settings.root, load_work(settings.root, task_id)
    assert before
    try:
        outcome = reconcile(TaskSubject(settings, task_id, verbs.LAUNCH, afresh=again), lambda view, job: wait)
    except (OverseerError, OSError) as error:
        with hold_work(root, task_id):
            work, name = load_work(root, task_id) or before, before.current.id if before.current else ""
            note_failure(settings, task_id, steps.Launch.name, name, error)
        told(settings, work)
        return _report(root, work, "blocked", describe(error), work.assignment(name))
    work = outcome.view.work or before
    if isinstance(outcome.decision, Wait) and outcome.decision.job:
        told(settings, work)
        message = f"Setup runs on, logging to {outcome.decision.job.log}. Run this again when it ends."
        return _report(root, work, "preparing", message)
    run = next((each.result for each in outcome.taken if isinstance(each.result, Run)), None)
    status: Status = "started" if run else "reused"
    if run:
        message_id = next(iter(read_state(run).messages))
    elif work.reserved and (run := launched_run(root, work.reserved)):
        message_id = _brief_awaited(settings, work, work.reserved, run)
    else:
        return _standing(settings, work)

    _, receipt = next(await_receipts({task_id: (run, message_id)}))
    work = load_work(root, task_id) or work
    assignment = work.assignment(run.seat)
    assert assignment
    # A quick coworker may have reported, and even have been ended for it, by now.
    problem = "" if assignment.state != "reserved" else redact(receipt.problem, os.environ)
    told(settings, work)
    report = replace(_report(root, work, status, assignment=assignment), first_turn=receipt.state.first_turn)
    if assignment.state == "reserved" and report_of(assignment, cases_for(root, work.task)):
        return replace(report, progress="reported", message="It has reported. Next: `overseer process-reports`.")
    if problem and receipt.state.agent == "dead":
        remedy = f"overseer handoff --task {work.task} --role {assignment.role} --reason TEXT"
        return replace(report, status="blocked", message=f"{problem}. For a new attempt, run `{remedy}`.")
    if problem:
        return replace(report, message=f"Its first turn is not confirmed: {problem}. See `overseer attach {run.seat}`.")
    return report


def _standing(settings: Settings, work: Work) -> Dispatch:
    """Report on a task with no agent at work, and none to be launched by this command."""
    command = next_of(settings, work)
    then = f" Next: `{command}`." if command else ""
    if work.finished:
        return _report(settings.root, work, "finished", f"Every role has succeeded.{then}")
    stuck = work.current and work.current.state in ("failed", "cancelled") and not work.upcoming
    return _report(settings.root, work, "blocked" if stuck else "reused", f"Nothing was launched.{then}")


def _brief_awaited(settings: Settings, work: Work, assignment: Assignment, run: Run) -> str:
    with runs.hold_seat(settings.root, assignment.id):
        text = brief(settings, work, assignment, task_of(settings.root, work))
        return first_prompt_awaited(run, text, settings.config.start.first_turn_timeout)


def _planned(settings: Settings, work: Work, assignment: Assignment) -> Dispatch:
    casting = cast(settings, assignment.role, task_of(settings.root, work), work)
    report = _report(settings.root, work, "dry_run", f"Would launch {assignment.id} in {work.worktree}.", assignment)
    return replace(report, profile=casting.agent.name, profile_reason=casting.reason or None)


def _report(
    root: Path, work: Work, status: Status, message: str = "", assignment: Assignment | None = None
) -> Dispatch:
    assignment = assignment or work.current or work.assignments[0]
    run = launched_run(root, assignment)
    return Dispatch(
        status=status,
        task=work.task,
        worktree=work.worktree,
        branch=work.branch,
        base=work.base,
        base_commit=work.base_commit,
        assignment=assignment.id,
        role=assignment.role,
        progress=read_progress(root, work, assignment, ()),
        profile=assignment.profile,
        profile_reason=assignment.profile_reason or None,
        pane=run.pane if run and assignment.state == "reserved" else None,
        workspace=run.workspace if run and assignment.state == "reserved" else None,
        message=message,
    )
