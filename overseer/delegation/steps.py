"""`work-on`, `handoff`, `retry` and `cancel`: what each asks for, given a task's record."""

from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from lab import jobs
from lab.capacity.budgets import task_budget
from lab.cases import load_cases
from lab.errors import OverseerError
from lab.lifecycle.assignments import launched_run, read_coworker, report_of
from lab.lifecycle.coworkers import attempts_used
from lab.runs.state import read_state
from lab.settings import Settings
from lab.tasks.changes import set_status
from lab.tasks.task import Task
from lab.text import suggest
from lab.usage import dollars
from lab.work import REVIEWER, Work, hold_work, load_work, save_work
from lab.work.handovers import end_handover
from lab.work.identity import earlier_work
from lab.work.notes import change_notes
from observe.ledger.records import poke
from overseer.delegation.dispatching import Dispatch, dispatch
from overseer.engine import reconcile, verbs
from overseer.engine.tasks import TaskSubject
from overseer.errands import ending
from overseer.landing.forge_steps import dequeue
from overseer.permissions import require
from overseer.work import Refusal, find_work, named_task, task_of
from overseer.work.attempts import excused, give_up
from overseer.work.beginning import begun
from overseer.work.own_writes import told
from overseer.work.reuse import retire_earlier_work
from overseer.work.roles import planned_from


@dataclass(frozen=True)
class Cancellation:
    status: Literal["cancelled", "dry_run"]
    task: str
    worktree: Path
    branch: str | None
    message: str


def work_on(
    settings: Settings,
    name: str,
    bootstrap: str | None = None,
    *,
    wait: bool = True,
    dry_run: bool = False,
    offline: bool = False,
) -> Dispatch:
    """Give a task a worktree, and launch its first role.

    With `offline`, a new branch starts from the copy of the base that is here, and the remote is not asked.
    """
    require("work-on")
    task = named_task(settings.root, name)
    if not dry_run:
        retire_earlier_work(settings.root, task)

    def intent(work: Work | None) -> Work | None:
        own = None if dry_run and earlier_work(settings.root, task) else work
        return begun(settings, task, own, bootstrap, offline)

    return dispatch(settings, task.id, intent, wait, dry_run)


def handoff(
    settings: Settings,
    name: str,
    role: str | None = None,
    reason: str = "",
    *,
    wait: bool = True,
    dry_run: bool = False,
) -> Dispatch:
    """Launch the next role; or, with `role`, a new attempt by that role, and then those after it."""
    require("handoff")

    def intent(work: Work | None) -> Work | None:
        work = _unpruned(work)
        if not role:
            return work if work.upcoming else None
        if role not in (*work.roles, work.current and work.current.role):  # A refuter is in no task's order.
            raise OverseerError(f"{work.task} has no role '{role}'", suggest(role, work.roles))
        succeeded = {each.role for each in work.assignments if each.state == "succeeded"}
        earlier = work.roles[: work.roles.index(role)] if role in work.roles else ()
        if skipped := next((each for each in earlier if each not in succeeded), None):
            raise Refusal(f"{work.task} cannot go to its {role}", [f"its {skipped} has not succeeded yet"])
        current = work.current
        again = current and (current.role, current.reason, current.state) == (role, reason, "reserved")
        if again and not _stale(settings.root, work):
            return None  # The same request, made twice.
        own_fault = _is_own_fault(settings, work, role)
        work = _given_up(settings.root, work, "it was handed off without a report")
        return planned_from(excused(work, role, own_fault), role, reason)

    return dispatch(settings, find_work(settings.root, name).task, intent, wait, dry_run)


def retry(settings: Settings, name: str, *, wait: bool = True, dry_run: bool = False) -> Dispatch:
    """Give a task one more attempt, also past `work.max_attempts`; and a new budget, if it has spent its own."""
    require("retry")
    task_id = find_work(settings.root, name).task
    lifted = _lift_budget(settings, task_id, dry_run)
    if lifted and dry_run:
        return replace(dispatch(settings, task_id, lambda work: None, wait, dry_run), message=lifted)

    def intent(work: Work | None) -> Work | None:
        work = _unpruned(work)
        if not work.upcoming and (current := work.current):
            if current.state in ("reported", "succeeded") or (
                current.state == "reserved" and not _stale(settings.root, work)
            ):
                return None
            reason = f"The last attempt did not succeed: {current.failure or 'it gave no report'}"
            if lifted and current.state == "reserved":
                reason = "The last attempt was stopped, because the task's budget was spent. Carry on from its files."
                work = excused(work, current.role, own_fault=False)
            work = planned_from(_given_up(settings.root, work, "it gave no report"), current.role, reason)
        used = max(attempts_used(work, each.role) for each in work.assignments)
        needed = used + 1 - settings.config.work.max_attempts
        return replace(work, extra_attempts=max(work.extra_attempts, needed))

    report = dispatch(settings, task_id, intent, wait, dry_run)
    return replace(report, message=f"{lifted} {report.message}".strip())


def _lift_budget(settings: Settings, task_id: str, dry_run: bool) -> str:
    """If the task's budget is spent, allow it as much again, and say so."""
    root = settings.root
    with nullcontext() if dry_run else hold_work(root, task_id):
        work = load_work(root, task_id)
        budget = task_budget(settings, work) if work and not (work.shipment.merged and not work.pruned) else None
        more = budget.limit - budget.lifted_at if budget and budget.spent else 0
        if not (budget and more):
            return ""
        if dry_run:
            return f"Would allow it {dollars(more)} beyond the {dollars(budget.used)} that it has used."
        change_notes(root, task_id, budget_lifted_at=budget.used)
    poke(root)
    return f"It may use {dollars(more)} beyond the {dollars(budget.used)} that it has used."


def pass_on_news(settings: Settings, task: str) -> None:
    """Tell the task's coworker of an edit or a message now, so that it hears even where no eyes run."""
    if load_work(settings.root, task):
        reconcile(TaskSubject(settings, task, verbs.TELL))


def cancel(settings: Settings, name: str, *, dry_run: bool = False) -> Cancellation:
    """End the task's coworker and jobs, and mark it cancelled. Every file stays."""
    require("cancel")
    root = settings.root
    work = find_work(root, name, "overseer task update {} --status cancelled")
    task: Task | None
    if work.is_plan:
        raise OverseerError(f"{work.task} is a plan's branch", f"Run `overseer plan cancel {work.task}`")
    if work.shipment.done_at:
        if not work.shipment.merged:
            raise OverseerError(f"{work.task} is done, so there is nothing to cancel")
        raise OverseerError(
            f"{work.task} is merged and done, so there is nothing to cancel", f"`overseer revert {work.task}` undoes it"
        )
    if dry_run:
        return Cancellation("dry_run", work.task, work.worktree, work.branch, f"Would cancel {work.task}.")
    with hold_work(root, work.task):
        work = load_work(root, work.task) or work
        dequeue(settings, work)
        end_handover(root, work.task, "cancelled")
        try:
            found = task_of(root, work)
            task = found if found.finished else set_status(root, found, "cancelled")
            note = f" Its status stays {found.status}." if found.finished and found.status != "cancelled" else ""
        except OverseerError as error:
            task, note = None, f" Its status could not be set: {error}"
        work = give_up(root, replace(work, shipment=replace(work.shipment, cancelled=True)))
        jobs.end_all(root, work.key)
        work = save_work(root, ending.throw_away(root, work))
        told(settings, work, task)
    if work.shipment.merged:
        note += f" Its merge into {work.base} stands: only its steps are given up."
    for case in load_cases(root).items:
        if case.open and case.task == work.task and case.type != "report":
            note += f" Its question {case.id} is still open: `overseer hitl cancel {case.id}` withdraws it."
    files = "Its worktree is gone." if work.pruned else f"Its files stay in {work.worktree}."
    message = f"Cancelled {work.task}. {files}{note}"
    return Cancellation("cancelled", work.task, work.worktree, work.branch, message)


def _unpruned(work: Work | None) -> Work:
    if not work or work.pruned:
        raise OverseerError("this task has no worktree any more", "Begin again with `overseer work-on`")
    if work.shipment.merged:
        raise OverseerError(f"{work.task} is already merged", "Make a new task for any further change")
    return work


def _stale(root: Path, work: Work) -> bool:
    coworker = read_coworker(root, work.current, load_cases(root).items) if work.current else None
    return bool(coworker and coworker.condition.status == "stale")


def _is_own_fault(settings: Settings, work: Work, role: str) -> bool:
    """Whether a new attempt by `role` that someone asks for counts against its attempts."""
    if not work.current or work.current.role != role:
        return True
    if work.current.state == "succeeded":  # A reviewer is sent for again because the commit or the task has changed.
        return role != REVIEWER
    coworker = read_coworker(settings.root, work.current, ())
    return not (coworker and (coworker.interrupted or coworker.outage or coworker.failed_launch))


def _given_up(root: Path, work: Work, why: str) -> Work:
    """Return `work` with its current assignment closed, if that loses nothing.

    Its agent is ended before the next launch.
    """
    current = work.current
    if not current or current.state not in ("reserved", "reported"):
        return work
    if current.state == "reported" or report_of(current, load_cases(root).items):
        raise Refusal(f"{work.task} cannot start", [f"{current.id} has reported: run `overseer process-reports` first"])
    run = launched_run(root, current)
    if run and (agent := read_state(run).agent) not in ("idle", "dead"):
        reason = f"{current.id} is {agent} in its worktree: wait, or end it with `overseer stop {current.id}`"
        raise Refusal(f"{work.task} cannot start", [reason])
    return work.failed(current.id, why)
