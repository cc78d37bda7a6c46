"""Matching reports to assignments, checking them, and planning what follows."""

import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from lab import jobs, runs
from lab.case_files import hold_cases, update_case
from lab.cases import Case, load_cases, read_case
from lab.errors import OverseerError, describe
from lab.lifecycle.assignments import SPOILED, launched_run, report_job, verify_job, verify_name
from lab.runs.ending import end_seat
from lab.settings import Settings
from lab.work import BOOTSTRAP_ROLES, REVIEWER, Assignment, Work, all_work, capacity, hold_work, load_work, save_work
from lab.work.errands import errand_of
from lab.work.finished import cases_for
from lab.work.progress import next_of
from overseer.delegation import refuting
from overseer.delegation.attempts import plan_attempt, worker_role
from overseer.delegation.reporting import changed_files, head_of, shortfalls
from overseer.delegation.telling import told
from overseer.permissions import require

_JUDGES = (REVIEWER, BOOTSTRAP_ROLES[1])

__all__ = ["verify_job"]


@dataclass(frozen=True)
class Outcome:
    """The field names are public."""

    status: Literal["accepted", "duplicate", "unmatched", "error", "verifying", "dry_run"]
    """`accepted` is for an honest `error` result too; `error` is for a success that did not hold."""
    id: str
    task: str
    assignment: str
    result: str
    summary: str
    message: str = ""
    next: str | None = None


def process_reports(settings: Settings, *, wait: bool = True, dry_run: bool = False) -> list[Outcome]:
    require("process-reports")
    root, found = settings.root, load_cases(settings.root)
    cases = [case for case in found.items if case.type == "report" and case.open]
    outcomes = [Outcome("error", "", "", "", "", "", f"Some reports may be unread: {why}") for why in found.unseen]
    works = all_work(root)
    for work in works:
        if (now := work.current) and now.state == "reserved":
            unread = (str(bad.error) for bad in found.invalid if now.report_id in bad.ids)
            outcomes += [Outcome("error", now.report_id, work.task, now.id, "", "", why) for why in unread]
    # A report that was taken is checked to the end, even if its file has gone since.
    taken = {
        work.current.id: (work, work.current, None)
        for work in works
        if work.current and work.current.state == "reported"
    }
    matched: dict[str, tuple[Work, Assignment, Case | None]] = {**taken}
    for case in cases:
        match = _match(root, case)
        if isinstance(match, str):
            message = f"{match}. To dismiss it, set `status: closed` in {case.path}."
            outcomes.append(_about(case, "unmatched", message))
        elif dry_run:
            outcomes.append(_about(case, "dry_run", "It would be taken."))
        else:
            matched[match[1].id] = (*match, case)
    if dry_run:
        return outcomes

    # Every check is started before any is waited for.
    steps = [(entry, _step(settings, *entry, again=True)) for entry in matched.values()]
    for entry, (outcome, job) in steps:
        while job and wait:
            jobs.wait(job)
            outcome, job = _step(settings, *entry, again=False)
        outcomes.append(outcome)
    return outcomes


def start_verify(settings: Settings, work: Work, head: str, after_setup: bool = False) -> jobs.Job:
    """The caller holds the work, and has seen that the worktree is at `head`."""
    config = settings.config.work
    commands = (*config.setup, *config.verify) if after_setup else config.verify
    name = verify_name(config.verify, head)
    return jobs.start(settings.root, work.key, name, commands, work.worktree, config.command_timeout)


def _match(root: Path, case: Case) -> tuple[Work, Assignment] | str:
    """The assignment that has this report id, task, id and role, or why there is none."""
    work = load_work(root, case.task) if case.task else None
    assignment = work.assignment(case.assignment) if work else None
    if not (work and assignment):
        return f"The task '{case.task}' has no assignment '{case.assignment}'"
    if (case.id, case.page.fields.get("role")) != (assignment.report_id, assignment.role):
        return f"Its id or role is not the one that {assignment.id} reports with"
    if case.result not in ("success", "error"):
        return "Its result is neither success nor error"
    if assignment.state in ("planned", "reserved") and not launched_run(root, assignment):
        return f"{assignment.id} was never launched"
    return work, assignment


def _about(case: Case, status: Literal["unmatched", "dry_run"], message: str) -> Outcome:
    return Outcome(status, case.id, case.task, case.assignment, case.result, _summary(case), message)


def _summary(case: Case) -> str:
    return str(case.page.fields.get("summary") or case.title)


def _step(
    settings: Settings, work: Work, assignment: Assignment, case: Case | None, again: bool
) -> tuple[Outcome, jobs.Job | None]:
    root = settings.root
    try:
        with hold_work(root, work.task):
            work, outcome, job = take_report(settings, load_work(root, work.task) or work, assignment.id, case, again)
    except (OverseerError, OSError) as error:
        message = f"{describe(error)} Run this again to go on."
        result = case.result if case else ""
        return Outcome("error", assignment.report_id, work.task, assignment.id, result, "", message), None
    return replace(outcome, next=None if job else next_of(settings, work, cases_for(root, work.task))), job


def take_report(
    settings: Settings, work: Work, name: str, case: Case | None, again: bool
) -> tuple[Work, Outcome, jobs.Job | None]:
    """Go as far with the report of the assignment `name` as can be gone without waiting. The caller holds the work.

    Each stage is saved first, so a rerun carries on from there. With `again`, a `verify` that could not start is
    tried once more.
    """
    root, assignment = settings.root, work.assignment(name)
    assert assignment
    case = read_case(case.path) if case else None
    mismatch = _match(root, case) if case and assignment.state == "reserved" else None
    if case and isinstance(mismatch, str):
        raise OverseerError(f"{mismatch}. To dismiss it, set `status: closed` in {case.path}")
    outcome = Outcome("accepted", assignment.report_id, work.task, name, case.result if case else "", "")
    work, outcome, job = _advance(settings, work, outcome, case, again)
    closing = case and not job and not (work.current and work.current.id == name and work.current.state == "reported")
    if case and closing:
        with hold_cases(root):
            case = update_case(case, {"status": "applied"})
    told(settings, work, case=case if closing else None)
    return work, outcome, job


def _advance(
    settings: Settings, work: Work, outcome: Outcome, case: Case | None, again: bool
) -> tuple[Work, Outcome, jobs.Job | None]:
    root, name = settings.root, outcome.assignment
    assignment = work.assignment(name)
    assert assignment
    if assignment.state == "reserved" and case:
        said = {"summary": _summary(case), "head": case.page.text("head") or None}
        failure = (case.page.text("malformed") or _summary(case)) if case.result == "error" else ""
        with capacity.hold_capacity(root):  # Which tells the lab's other projects that a slot has come free.
            work = save_work(root, work.with_assignment(name, state="reported", failure=failure, **said))
        assignment = work.assignment(name)
        assert assignment
    with runs.hold_seat(root, name):
        end_seat(root, name)  # Before the checks, so that nothing changes under them.
    outcome = replace(outcome, summary=assignment.summary)
    if assignment.state != "reported":
        return work, replace(outcome, status="duplicate", message=f"{name} has already {_past(assignment)}."), None

    outcome = replace(outcome, result="error" if assignment.failure else "success")
    settled = refuting.settle(settings, work, assignment)
    if settled:
        return settled, outcome, None
    if assignment.failure:
        return _fail(root, work, assignment, assignment.failure, again=assignment.role in _JUDGES), outcome, None
    verdict = _check(settings, work, assignment, again)
    if isinstance(verdict, jobs.Job):
        if assignment.verify_log != str(verdict.log):
            work = save_work(root, work.with_assignment(name, verify_log=str(verdict.log)))
        if verdict.status == "running":
            return work, replace(outcome, status="verifying", message=f"Its checks log to {verdict.log}."), verdict
        if verdict.never_started:
            message = f"`verify` cannot run, which spends no attempt: {verdict.trouble} Mend that, and run this again."
            return work, replace(outcome, status="error", message=message), None
        if verdict.status != "passed":
            reason = f"Verification failed on {assignment.head}: {verdict.trouble}"
            work = _fail(root, work, assignment, reason, again=True, more=verdict.last_lines())
            return work, replace(outcome, status="error", message=reason), None
    elif verdict:
        return (
            _fail(root, work, assignment, verdict, again=True),
            replace(outcome, status="error", message=verdict),
            None,
        )
    errand = errand_of(root, work)
    if errand and name in errand.final:
        work = replace(work, assignments=tuple(each for each in work.assignments if each.state != "planned"))
    return save_work(root, work.with_assignment(name, state="succeeded", ended_at=time.time())), outcome, None


def _past(assignment: Assignment) -> str:
    return "been cancelled" if assignment.state == "cancelled" else assignment.state


def _check(settings: Settings, work: Work, assignment: Assignment, again: bool) -> jobs.Job | str:
    """The `verify` job that decides; else what is wrong, which is empty if nothing is."""
    head = assignment.head
    job = report_job(assignment)
    if job and job.status != "lost" and not (job.never_started and again):
        if job.status == "passed" and (head_of(work) != head or changed_files(work)):
            return SPOILED
        return job
    if not job and (gaps := "; ".join(shortfalls(settings, work, assignment, head))):
        return f"The success did not hold: {gaps}."
    if not (head and work.branch and settings.config.work.verify) or head == work.base_commit:
        return ""
    earlier = verify_job(settings, work, head)
    return earlier if earlier and earlier.status in ("passed", "running") else start_verify(settings, work, head)


def _fail(root: Path, work: Work, assignment: Assignment, failure: str, again: bool, more: str = "") -> Work:
    """Close the assignment and, if the remedy is plain, plan the rework in the same write."""
    work = work.with_assignment(assignment.id, state="failed", failure=failure, ended_at=time.time())
    if not again:
        return save_work(root, work)
    role = assignment.role
    if role in _JUDGES:
        role, failure = worker_role(work), f"The {assignment.role} did not accept the work: {failure}"
    return plan_attempt(root, work, role, f"{failure}\n\n{more}".strip())
