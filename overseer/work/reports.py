"""The steps that take a coworker's report and settle its assignment. The caller holds the task's work."""

import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from lab import runs, state
from lab.agents.ending import end_seat
from lab.capacity import slots
from lab.cases import Case, read_case
from lab.cases.files import hold_cases, update_case
from lab.errors import OverseerError
from lab.lifecycle.assignments import launched_run, report_of, verify_job
from lab.lifecycle.steps import AcceptReport, RejectReport
from lab.repository.remotes import base_remote
from lab.runs import conversation
from lab.settings import Settings
from lab.system import git
from lab.work import REVIEWER, Assignment, Work, load_work, save_work
from lab.work.checkout import is_at
from lab.work.findings import REFUTER, is_refuter
from lab.work.finished import cases_for
from lab.work.notes import change_notes, load_notes
from lab.work.ship_rules import settings_for
from overseer import questions
from overseer.work.attempts import excused, look_after_coworker, plan_attempt
from overseer.work.base import fetch_branch
from overseer.work.inspecting import inspect
from overseer.work.own_writes import told
from overseer.work.reporting import shortfalls
from overseer.work.roles import planned_from
from overseer.work.verifying import start_verify


def match(root: Path, case: Case) -> tuple[Work, Assignment] | str:
    """The assignment that has this report id, task, id and role, or why there is none."""
    work = load_work(root, case.task) if case.task else None
    assignment = work.assignment(case.assignment) if work else None
    if not (work and assignment):
        problem = f"The task '{case.task}' has no assignment '{case.assignment}'"
    elif (case.id, case.page.fields.get("role")) != (assignment.report_id, assignment.role):
        problem = f"Its id or role is not the one that {assignment.id} reports with"
    elif case.result not in ("success", "error"):
        problem = "Its result is neither success nor error"
    elif assignment.state in ("planned", "reserved") and not launched_run(root, assignment):
        problem = f"{assignment.id} was never launched"
    else:
        return work, assignment
    return f"{problem}. To dismiss it, set `status: closed` in {case.path}."


def summary_of(case: Case) -> str:
    return str(case.page.fields.get("summary") or case.title)


def take(settings: Settings, work: Work) -> None:
    root, current = settings.root, work.current
    assert current
    if current.state == "reserved":
        case = report_of(current, cases_for(root, work.task))
        if not case:
            return
        if isinstance(mismatch := match(root, case), str):
            raise OverseerError(mismatch)
        summary, malformed = summary_of(case), case.page.text("malformed")
        work = work.with_assignment(current.id, state="reported", summary=summary, head=case.page.text("head") or None)
        if case.result == "error":
            by = "malformed" if malformed else "report"
            work = work.with_assignment(current.id, failure=malformed or summary, failed_by=by)
        with slots.hold_capacity(root):  # Which tells the lab's other projects that a slot has come free.
            current = save_work(root, work).current
        assert current
    _end_agent(root, current.id)  # Before the checks, so that nothing changes under them.
    look_after_coworker(root, work)
    is_judge = is_refuter(work, current) or (current.role == REVIEWER and bool(current.failure))
    edited = is_judge and current.start_head is not None and not is_at(work, current.start_head)
    gaps = () if current.failure or is_judge else tuple(shortfalls(settings, work, current, current.head))
    _apply_answers(root, work, current)
    save_work(
        root, work.with_assignment(current.id, shortfalls=gaps, edited=edited, ran_nothing=_ran_nothing(root, current))
    )


def _ran_nothing(root: Path, assignment: Assignment) -> bool:
    """False where that is not known, as for a harness whose conversation is not noted."""
    folders = [str(folder) for folder in runs.run_folders(root, assignment.id)]
    return any(map(conversation.is_noted, folders)) and not any(map(conversation.has_run_a_command, folders))


def _apply_answers(root: Path, work: Work, assignment: Assignment) -> None:
    """Close the coworker's answered questions, which every later brief holds."""
    for case in cases_for(root, work.task):
        if case.asked_by == assignment.id and case.answer and not case.closed:
            with suppress(OverseerError):  # The task's prune tries again.
                questions.apply(root, case.id)


def inspect_report(settings: Settings, work: Work) -> None:
    current = work.current
    assert current and current.head
    tip = git.commit_of(settings.root, f"refs/heads/{work.branch}")
    if tip and load_notes(settings.root, work.task).updates.get(tip) == current.head:  # A squash was cut off.
        work = save_work(settings.root, work.with_assignment(current.id, head=tip))
    inspect(settings, work, str(work.current and work.current.head))


def verify(settings: Settings, work: Work, again: bool) -> None:
    current = work.current
    assert current and current.head
    job = verify_job(settings, work, current.head)
    if not (job and job.status in ("passed", "running")):
        if again and settings_for(settings, work).config.ship.forge:
            fetch_branch(settings.root, str(work.base), base_remote(settings))
        job = start_verify(settings, *inspect(settings, work, current.head), again)
    work = load_work(settings.root, work.task) or work
    told(settings, save_work(settings.root, work.with_assignment(current.id, verify_log=str(job.log))))


def accept(settings: Settings, work: Work, step: AcceptReport) -> None:
    current = work.current
    assert current
    work = _excusing_refuter(work, current).with_assignment(current.id, state="succeeded", ended_at=time.time())
    if step.ends_roles:
        work = replace(work, assignments=work.begun)
    _close(settings, save_work(settings.root, planned_from(work, step.then) if step.then else work), current)


def reject(settings: Settings, work: Work, step: RejectReport) -> None:
    root, current, then = settings.root, work.current, step.then
    assert current
    work = _excusing_refuter(work, current).failed(current.id, step.failure, step.by)
    with state.transaction(root):
        if step.voids_refutations:
            review, findings = work.verdicts[-1].id, load_notes(root, work.task).findings
            standing = (replace(each, refutation="") if each.review == review else each for each in findings)
            change_notes(root, work.task, findings=tuple(standing))
        if then:
            work = plan_attempt(root, work, then.role, then.reason, not then.excused, then.complaints)
        work = save_work(root, work)
    _close(settings, work, current)


def _excusing_refuter(work: Work, current: Assignment) -> Work:
    """A refuter spends no attempt: it is called in once for each review, and those are limited."""
    return excused(work, REFUTER, own_fault=False) if is_refuter(work, current) else work


def close(settings: Settings, work: Work, name: str) -> None:
    assignment = work.assignment(name)
    assert assignment
    _end_agent(settings.root, name)
    _close(settings, work, assignment)


def _close(settings: Settings, work: Work, assignment: Assignment) -> None:
    case = report_of(assignment, cases_for(settings.root, work.task))
    if case:
        with hold_cases(settings.root):
            case = update_case(read_case(case.path), {"status": "applied"})
    told(settings, work, case=case)


def _end_agent(root: Path, seat: str) -> None:
    with runs.hold_seat(root, seat):
        end_seat(root, seat)
