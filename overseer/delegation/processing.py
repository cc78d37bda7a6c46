"""`process-reports`: match the open reports to their assignments, and have the driver judge them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

from lab.cases import Case, load_cases
from lab.errors import OverseerError, describe
from lab.lifecycle.decisions import Wait
from lab.settings import Settings
from lab.work import (
    Assignment,
    Work,
    unpruned_work,
)
from lab.work.findings import is_refuter
from observe.reports import next_of
from overseer.engine import reconcile, verbs
from overseer.engine.tasks import TaskSubject
from overseer.permissions import require
from overseer.work.reports import match, summary_of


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
    works = unpruned_work(root)
    for work in works:
        if now := work.reserved:
            unread = (str(bad.error) for bad in found.invalid if now.report_id in bad.ids)
            outcomes += [Outcome("error", now.report_id, work.task, now.id, "", "", why) for why in unread]
    # A report that was taken is checked to the end, even if its file has gone since.
    matched = {
        work.current.id: (work, work.current) for work in works if work.current and work.current.state == "reported"
    }
    for case in cases:
        found_for = match(root, case)
        if isinstance(found_for, str):
            outcomes.append(_about(case, "unmatched", found_for))
        elif dry_run:
            outcomes.append(_about(case, "dry_run", "It would be taken."))
        else:
            matched[found_for[1].id] = found_for
    if dry_run:
        return outcomes
    results = {case.id: case.result for case in cases}
    # Every check is started before any is waited for.
    begun = [(work, each, _judged(settings, work, each, results, wait=False)) for work, each in matched.values()]
    for work, each, outcome in begun:
        outcomes.append(
            _judged(settings, work, each, results, wait) if wait and outcome.status == "verifying" else outcome
        )
    return outcomes


def _about(case: Case, status: Literal["unmatched", "dry_run"], message: str) -> Outcome:
    return Outcome(status, case.id, case.task, case.assignment, case.result, summary_of(case), message)


def _judged(settings: Settings, work: Work, before: Assignment, results: Mapping[str, str], wait: bool) -> Outcome:
    """Go as far with a task's reports as can be gone, and say what has become of the assignment that was `before`."""
    outcome = Outcome("error", before.report_id, work.task, before.id, results.get(before.report_id, ""), "")
    try:
        subject = TaskSubject(settings, work.task, verbs.PROCESS_REPORTS, resumed=wait)
        reached = reconcile(subject, lambda view, job: wait)
    except (OverseerError, OSError) as error:
        return replace(outcome, message=f"{describe(error)} Run this again to go on.")
    view, decision = reached.view, reached.decision
    work = view.work or work
    after, job = work.assignment(before.id) or before, view.verify
    outcome = replace(outcome, summary=after.summary, next=next_of(settings, work))
    if before.state not in ("reserved", "reported") or after.state == "cancelled":
        past = "been cancelled" if after.state == "cancelled" else after.state
        return replace(outcome, status="duplicate", message=f"{after.id} has already {past}.")
    honest = after.failed_by in ("report", "malformed")
    outcome = replace(outcome, result="error" if honest else "success")
    if after.state == "reported" and job and job.is_inconclusive:
        message = f"`verify` cannot run, which spends no attempt: {job.trouble} Mend that, and run this again."
        return replace(outcome, message=message)
    if after.state == "reported" and decision and not (job and job.status == "running"):
        return replace(outcome, status="verifying" if isinstance(decision, Wait) else "error", message=decision.reason)
    if after.state == "reported" and job:
        return replace(outcome, status="verifying", message=f"Its checks log to {job.log}.", next=None)
    if after.state == "succeeded" or honest or is_refuter(work, after):
        return replace(outcome, status="accepted")
    return replace(outcome, message=after.failure)
