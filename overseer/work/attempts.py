"""Planning a task's next attempt, and ending its coworkers and checks. The caller holds the task's work."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from lab import jobs, runs
from lab.agents.ending import end_seat
from lab.errors import OverseerError
from lab.lifecycle.assignments import INTERRUPTED, SETUP
from lab.roots import is_git_top
from lab.sandbox import syncing
from lab.system import git
from lab.system.processes import end_marked
from lab.text import one_line
from lab.work import Work, save_work
from lab.work.approvals import approval_cases
from lab.work.checkout import changes
from lab.work.finished import cases_for
from overseer import questions
from overseer.work.roles import planned_from
from overseer.work.strays import flag_strays
from overseer.work.trials import leave_trial

_MOST_LISTED = 40


def excused(work: Work, role: str, own_fault: bool) -> Work:
    """Mark the assignments that spend no attempt.

    Before `role` and those after it are repeated: only the one whose fault that is has spent an attempt.
    """
    roles = work.roles[work.roles.index(role) + own_fault :] if role in work.roles else (role,)[own_fault:]
    latest = {each.role: each.id for each in work.begun if each.role in roles}
    for name in latest.values():
        work = work.with_assignment(name, excused=True)
    return work


def plan_attempt(
    root: Path, work: Work, role: str, reason: str, own_fault: bool = True, complaints: Sequence[str] = ()
) -> Work:
    """Save a new attempt by `role`, and by each role after it. `complaints` are the keys of what it is to mend."""
    work = planned_from(excused(work, role, own_fault), role, reason)
    assert work.upcoming
    return save_work(root, work.with_assignment(work.upcoming.id, complaints=tuple(complaints)))


def end_coworkers(root: Path, work: Work) -> None:
    for each in work.assignments:
        run = runs.latest(root, each.id)
        if run and (not run.stopped or run.process.alive() is not False):  # A dead agent's commands may run on.
            with runs.hold_seat(root, each.id):
                end_seat(root, each.id)
    look_after_coworker(root, work)


def look_after_coworker(root: Path, work: Work) -> None:
    """Once an agent has ended, bring its last commits out of the sandbox, or see what it did without one."""
    with suppress(OverseerError, OSError):  # They stay inside, where the next agent and `prune` find them.
        syncing.sync(work.worktree)
    flag_strays(root, work)


def where_it_stands(root: Path, work: Work) -> str:
    """Describe a task's commits and uncommitted files, for a coworker that takes over."""
    look_after_coworker(root, work)
    if not (work.branch and is_git_top(work.worktree)):
        return ""
    listing = ("log", "--first-parent", "--no-show-signature", "--format=%h %s", f"-{_MOST_LISTED}")
    commits = git.git(work.worktree, *listing, f"{work.base_commit}..HEAD", "--").splitlines()
    files = [f"{state.strip()} {path}" for state, path in changes(work.worktree)]
    lists = {"Its commits, newest first": commits, "Not yet committed": files}
    return "\n".join(
        f"{name}: {one_line('; '.join(each[:_MOST_LISTED]), 3000) or 'none'}." for name, each in lists.items()
    )


def excuse_coworker(root: Path, work: Work) -> None:
    """Mark the current coworker as interrupted before it is ended, so that it resumes and spends no attempt."""
    run = runs.latest(root, work.reserved.id) if work.reserved else None
    # One that has just died counts too. Ending it would otherwise pass for a person's `stop` of this one agent.
    if run and (run.process.alive() or not run.stopped):
        run.mark(INTERRUPTED)


def end_checks(root: Path, work: Work) -> list[jobs.Job]:
    """End the task's `setup` and `verify` jobs, and return them. A ship step or a move of the base runs on."""
    running = [job for job in jobs.all_jobs(root, work.key) if job.status == "running"]
    checks = [job for job in running if job.name.startswith((SETUP, "verify-"))]
    for job in checks:
        (job.folder / INTERRUPTED).touch()
        end_marked((), "OVERSEER_JOB", str(job.folder))
    return checks


def give_up(root: Path, work: Work, why: str = "The task was cancelled.") -> Work:
    """Cancel every assignment that is not over, and end its agent and checks. Every file stays."""
    # Between two roles, the next is cancelled too: without it, the work would read as finished.
    due = work.upcoming if work.current and work.current.state == "succeeded" else None
    kept = [each for each in work.assignments if each.state != "planned" or each.reserved_at or each == due]
    work = replace(work, assignments=tuple(kept))
    for each in kept:
        if each.state not in ("succeeded", "failed", "cancelled"):
            work = work.with_assignment(each.id, state="cancelled", ended_at=time.time())
    save_work(root, work)
    end_coworkers(root, work)
    end_checks(root, work)
    with suppress(OverseerError):  # The next launch tries again.
        leave_trial(root, work)
    cases, secrets = cases_for(root, work.task), {run.case for run in work.shipment.runs}
    for case in (*approval_cases(work, cases), *(case for case in cases if case.id in secrets)):
        with suppress(OverseerError):  # It is closed, or its command has begun.
            questions.cancel(root, case.id, why)
    return work
