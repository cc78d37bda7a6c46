"""`work-on`, `handoff`, `retry` and `cancel`: what each decides, given a task's record."""

import os
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from lab import jobs, runs
from lab.cases import load_cases
from lab.errors import OverseerError
from lab.roots import is_git_top, is_lab
from lab.runs.ending import end_seat
from lab.runs.state import read_state
from lab.settings import Settings
from lab.tasks import PRIVATE
from lab.tasks.changes import set_status
from lab.tasks.task import Task
from lab.text import suggest
from lab.topology import load_topology
from lab.work import BOOTSTRAP_ROLES, Work, all_work, hold_work, load_work, save_work
from lab.work.approvals import approval_cases
from lab.work.progress import condition, launched_run, report_of
from overseer import questions
from overseer.delegation import Refusal, find_work, named_task, refuse_coworkers, worktree
from overseer.delegation.launching import Dispatch, dispatch, task_of
from overseer.delegation.roles import planned_from
from overseer.delegation.telling import told


@dataclass(frozen=True)
class Cancellation:
    status: Literal["cancelled", "dry_run"]
    task: str
    worktree: Path
    branch: str | None
    message: str


def work_on(
    settings: Settings, name: str, bootstrap: str | None = None, *, wait: bool = True, dry_run: bool = False
) -> Dispatch:
    refuse_coworkers("start work")
    task = named_task(settings.root, name)

    def decide(work: Work | None) -> Work | None:
        if work is None:
            work = _bootstrap(settings, task, bootstrap) if bootstrap else _new_work(settings, task)
            return planned_from(work, work.roles[0])
        if work.pruned:
            work = replace(_new_work(settings, task), assignments=work.assignments, extra_attempts=work.extra_attempts)
        elif not work.current:
            return work  # Its first launch failed, and was given back.
        elif work.current.state != "cancelled" or work.shipment.merged:
            return None
        return planned_from(work, work.roles[0], "The task was set aside, and has been taken up again.")

    return dispatch(settings, task.id, decide, wait, dry_run)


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
    refuse_coworkers("hand work off")

    def decide(work: Work | None) -> Work | None:
        work = _unpruned(work)
        if not role:
            return work if work.upcoming else None
        if role not in work.roles:
            raise OverseerError(f"{work.task} has no role '{role}'", suggest(role, work.roles))
        succeeded = {each.role for each in work.assignments if each.state == "succeeded"}
        if skipped := next((each for each in work.roles[: work.roles.index(role)] if each not in succeeded), None):
            raise Refusal(f"{work.task} cannot go to its {role}", [f"its {skipped} has not succeeded yet"])
        current = work.current
        again = current and (current.role, current.reason, current.state) == (role, reason, "reserved")
        if again and not _stale(settings.root, work):
            return None  # The same request, made twice.
        return planned_from(_given_up(settings.root, work, "it was handed off without a report"), role, reason)

    return dispatch(settings, find_work(settings.root, name).task, decide, wait, dry_run)


def retry(settings: Settings, name: str, *, wait: bool = True, dry_run: bool = False) -> Dispatch:
    """One more attempt, also past `work.max_attempts`."""
    if os.environ.get("OVERSEER_RUN"):
        raise OverseerError(
            "only the Captain can retry, since it lifts the limit on attempts", "Ask with `overseer hitl ask`"
        )

    def decide(work: Work | None) -> Work | None:
        work = _unpruned(work)
        if not work.upcoming and (current := work.current):
            if current.state in ("reported", "succeeded") or (
                current.state == "reserved" and not _stale(settings.root, work)
            ):
                return None
            reason = f"The last attempt did not succeed: {current.failure or 'it gave no report'}"
            work = planned_from(_given_up(settings.root, work, "it gave no report"), current.role, reason)
        needed = max(each.attempt for each in work.assignments) - settings.config.work.max_attempts
        return replace(work, extra_attempts=max(work.extra_attempts, needed))

    return dispatch(settings, find_work(settings.root, name).task, decide, wait, dry_run)


def cancel(settings: Settings, name: str, *, dry_run: bool = False) -> Cancellation:
    """End the task's coworker and jobs, and mark it cancelled. Every file stays."""
    refuse_coworkers("cancel work")
    root = settings.root
    work = find_work(root, name, "overseer task update {} --status cancelled")
    if dry_run:
        return Cancellation("dry_run", work.task, work.worktree, work.branch, f"Would cancel {work.task}.")
    with hold_work(root, work.task):
        work = load_work(root, work.task) or work
        # Between two roles, the next is cancelled too: without it, the work would read as finished.
        due = work.upcoming if work.current and work.current.state == "succeeded" else None
        kept = [each for each in work.assignments if each.state != "planned" or each.reserved_at or each == due]
        work = replace(work, assignments=tuple(kept), shipment=replace(work.shipment, cancelled=True))
        for each in kept:
            if each.state not in ("succeeded", "failed", "cancelled"):
                work = work.with_assignment(each.id, state="cancelled", ended_at=time.time())
        save_work(root, work)
        for each in kept:
            if runs.latest(root, each.id):
                with runs.hold_seat(root, each.id):
                    end_seat(root, each.id)
        jobs.end_all(root, work.key)
        _withdraw_shipping_cases(root, work)
        try:
            task = task_of(root, work)
            told(settings, work, task if task.finished else set_status(root, task, "cancelled"))
            note = ""
        except OverseerError as error:
            note = f" Its status could not be set: {error}"
    for case in load_cases(root).items:
        if case.open and case.task == work.task and case.type != "report":
            note += f" Its question {case.id} is still open: `overseer hitl cancel {case.id}` withdraws it."
    message = f"Cancelled {work.task}. Its files stay in {work.worktree}.{note}"
    return Cancellation("cancelled", work.task, work.worktree, work.branch, message)


def _withdraw_shipping_cases(root: Path, work: Work) -> None:
    cases, secrets = load_cases(root).items, {run.case for run in work.shipment.runs}
    for case in (*approval_cases(work, cases), *(case for case in cases if case.id in secrets)):
        with suppress(OverseerError):  # It is closed, or its command has begun.
            questions.cancel(root, case.id, "The task was cancelled.")


def _new_work(settings: Settings, task: Task) -> Work:
    if not is_git_top(settings.root):
        remedy = "Run this in a project, or name the one to prepare with --bootstrap"
        raise OverseerError(f"{settings.root} is not a git repository", remedy)
    path, branch = worktree.location(settings, task.id)
    roles, base = settings.config.work.roles, worktree.base_branch(settings)
    return Work(task.id, task.title, task.store == PRIVATE, path, branch, base, None, roles)


def _bootstrap(settings: Settings, task: Task, project: str) -> Work:
    """Work in a project's own folder, named by its id in the lab or by its path."""
    root = settings.root
    if not is_lab(root):
        raise OverseerError("only a lab bootstraps projects", "Run this in the lab")
    listed = next((each.root for each in load_topology(root) if each.id == project), None)
    if not (listed or os.sep in project):
        raise OverseerError(f"the lab lists no project '{project}'", f"Give a path, such as ../{project}")
    folder = listed or (root / os.path.expanduser(project)).resolve()
    if root.is_relative_to(folder):
        raise OverseerError(f"{folder} holds the lab itself", "Name the project's own folder")
    for other in all_work(root):
        if other.worktree == folder and other.current and other.current.state in ("reserved", "reported"):
            raise Refusal(f"{task.id} cannot start", [f"{other.current.id} is at work in {folder}"])
    return Work(task.id, task.title, task.store == PRIVATE, folder, None, None, None, BOOTSTRAP_ROLES)


def _unpruned(work: Work | None) -> Work:
    if not work or work.pruned:
        raise OverseerError("this task has no worktree any more", "Begin again with `overseer work-on`")
    if work.shipment.merged:
        raise OverseerError(f"{work.task} is already merged", "Make a new task for any further change")
    return work


def _stale(root: Path, work: Work) -> bool:
    coworker = condition(root, work.current, load_cases(root).items) if work.current else None
    return bool(coworker and coworker.status == "stale")


def _given_up(root: Path, work: Work, why: str) -> Work:
    """`work` with its current assignment closed, if that loses nothing. Its agent is ended before the next launch."""
    current = work.current
    if not current or current.state not in ("reserved", "reported"):
        return work
    if current.state == "reported" or report_of(current, load_cases(root).items):
        raise Refusal(f"{work.task} cannot start", [f"{current.id} has reported: run `overseer process-reports` first"])
    run = launched_run(root, current)
    if run and (agent := read_state(run).agent) not in ("idle", "dead"):
        reason = f"{current.id} is {agent} in its worktree: wait, or end it with `overseer stop {current.id}`"
        raise Refusal(f"{work.task} cannot start", [reason])
    return work.with_assignment(current.id, state="failed", failure=why, ended_at=time.time())
