"""Taking an assignment from planned to confirmed: gates, reservation, worktree, launch, receipt."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from lab import git, jobs, membership, runs
from lab.errors import OverseerError, describe
from lab.lifecycle.assignments import INTERRUPTED, launched_run, read_progress, report_of
from lab.lifecycle.coworkers import is_spent
from lab.lifecycle.view import Progress
from lab.plans.parts import without_landed
from lab.roots import is_git_top
from lab.runs import Run
from lab.runs.courier import redact
from lab.runs.launch import Order, find_program, launch
from lab.runs.receipts import await_receipts, first_prompt_awaited
from lab.runs.state import read_state
from lab.settings import Settings
from lab.tasks.asks import ask_digest
from lab.tasks.changes import set_status
from lab.tasks.lookup import find_task, obstacles
from lab.tasks.task import Task
from lab.terminal import terminal, workspace_name
from lab.usage.budgets import task_budget
from lab.work import Assignment, Work, capacity, hold_work, load_work, save_work
from lab.work.errands import errand_of
from lab.work.finished import cases_for, load_open_tasks
from lab.work.identity import note_identity
from lab.work.notes import change_notes, load_notes
from lab.work.progress import next_of
from overseer.delegation import Refusal, worktree
from overseer.delegation.accounts import leased
from overseer.delegation.attempts import end_checks, end_coworkers
from overseer.delegation.briefs import RESUMED, brief
from overseer.delegation.failures import note_failure
from overseer.delegation.roles import cast
from overseer.delegation.telling import arm_eyes, told
from overseer.delegation.trials import leave_trial, settle
from overseer.errands import checkouts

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


Decide = Callable[[Work | None], Work | None]
"""Given the task's record, the record whose upcoming assignment is to be launched; None to launch nothing new."""


def dispatch(settings: Settings, task_id: str, decide: Decide, wait: bool, dry_run: bool) -> Dispatch:
    """Reserve and launch what `decide` plans, or else finish and report the assignment that is under way."""
    root = settings.root
    before = load_work(root, task_id)
    wanted = decide(before)
    if wanted and wanted.upcoming:
        _pass_gates(settings, before, wanted, wanted.upcoming)  # Before any side effect.
        if dry_run:
            return _planned(settings, wanted, wanted.upcoming)
    elif before and dry_run:
        return _report(root, before, "dry_run", "Nothing new would be launched.")
    if wanted or (before and before.current and before.current.state == "reserved"):
        arm_eyes(settings, task_id)

    with hold_work(root, task_id):
        before = load_work(root, task_id)
        wanted = decide(before)
        if wanted:
            if wanted.is_plan:  # It may need a fix task first, and only the life cycle knows.
                return _report(root, save_work(root, wanted), "reused", "The autopilot takes it from here.")
            reserve(settings, before, wanted)
        elif before and before.is_plan:
            return _standing(settings, before)
    return _carry_on(settings, task_id, again=bool(wanted), wait=wait)


def task_of(root: Path, work: Work) -> Task:
    return find_task(load_open_tasks(root, private=work.private), work.task)


def _pass_gates(settings: Settings, before: Work | None, work: Work, assignment: Assignment) -> None:
    if reasons := list(dict.fromkeys(_shut_gates(settings, before, work, assignment))):
        raise Refusal(f"{work.task} cannot start", reasons)


def _shut_gates(settings: Settings, before: Work | None, work: Work, assignment: Assignment) -> Iterator[str]:
    root, limit = settings.root, settings.config.work.max_attempts
    tasks = load_open_tasks(root, private=work.private)
    task = find_task(tasks, work.task)
    yield from obstacles(tasks, without_landed(root, task))
    unreserved = work.with_assignment(assignment.id, state="planned", reserved_at=None)
    if is_spent(unreserved, load_notes(root, work.task), assignment.role, settings.config):
        yield f"its attempts are spent (work.max_attempts is {limit}): the Captain can run `overseer retry`"
    yield from capacity.refusals(settings, unreserved)
    if (budget := task_budget(settings, work)) and budget.spent:
        yield f"{budget.spent_reason}: the Captain can run `overseer retry`"
    if (work.branch or errand_of(root, work)) and (before is None or before.pruned):
        yield from worktree.in_the_way(root, work)
    for each in work.assignments:
        if (run := launched_run(root, each)) and run.process.alive() is None:
            yield f"the agent of {each.id} cannot be seen from here, so the worktree may be in use"
    try:
        runs.refuse_sandbox()
        terminal().check()
        for each in work.assignments[work.assignments.index(assignment) :]:
            casting = cast(settings, each.role, task, work)
            find_program(casting.agent)
            if casting.limit and each == assignment:
                yield casting.limit.reason(time.time())
    except OverseerError as error:
        yield str(error)


def reserve(settings: Settings, before: Work | None, work: Work) -> Work:
    """Take a slot for the upcoming assignment of `work`, which replaces the record `before`."""
    root, assignment = settings.root, work.upcoming
    assert assignment
    if work.branch and work.base and not work.base_commit:
        work = replace(work, base_commit=worktree.starting_point(settings, work.base))
    task = task_of(root, work)
    casting = cast(settings, assignment.role, task, work)
    if before is None or before.pruned:
        note_identity(root, task)
    with capacity.hold_capacity(root):
        _pass_gates(settings, before, work, assignment)
        reserved = {"state": "reserved", "reserved_at": time.time()}
        chosen = {"profile": casting.agent.name, "profile_reason": casting.reason}
        return save_work(root, work.with_assignment(assignment.id, **reserved, **chosen))


def launch_reserved(settings: Settings, work: Work, again: bool) -> Run | jobs.Job:
    """Launch the reserved assignment, or return the setup to wait for. After a failure, its slot is given back.

    The day's budget stays spent. A setup that has failed is run `again` only if the caller says so.
    """
    root = settings.root
    with giving_back(root, work):
        leave_forge_queue(settings, work)
        end_trial(root, work)
        errand = None if work.branch else errand_of(root, work)
        ready = checkouts.prepare(settings, errand, work) if errand else worktree.prepare(settings, work, again)
        return _launch(settings, ready) if isinstance(ready, Work) else ready


def end_trial(root: Path, work: Work) -> None:
    """Take the worktree back from the merge queue, if that has it."""
    if load_notes(root, work.task).trial:
        end_checks(root, work)
        leave_trial(root, work)
        change_notes(root, work.task, trial=None)
    else:
        settle(root, work)


def leave_forge_queue(settings: Settings, work: Work) -> None:
    if load_notes(settings.root, work.task).may_be_queued:
        from overseer.shipping.forge_steps import dequeue  # That package imports this module.

        dequeue(settings, work)


@contextmanager
def giving_back(root: Path, work: Work) -> Iterator[None]:
    """Put the reserved assignment back to `planned` if the block fails with nothing launched."""
    try:
        yield
    except (OverseerError, OSError):
        work = load_work(root, work.task) or work
        if work.current and not launched_run(root, work.current):
            save_work(root, work.with_assignment(work.current.id, state="planned"))
        raise


def resume(settings: Settings, work: Work, session: str) -> Run:
    """Start the current assignment's agent again, in the conversation that was interrupted."""
    return _launch(settings, work, session)


def _carry_on(settings: Settings, task_id: str, again: bool, wait: bool) -> Dispatch:
    root = settings.root
    while True:
        with hold_work(root, task_id):
            work = load_work(root, task_id)
            assert work
            if not work.current or work.current.state != "reserved":
                return _standing(settings, work)
            if run := launched_run(root, work.current):
                status: Status = "reused"
                message_id = _brief_awaited(settings, work, work.current, run)
                break
            try:
                ready = launch_reserved(settings, work, again)
            except (OverseerError, OSError) as error:
                failed = load_work(root, task_id) or work
                note_failure(settings, task_id, "launch", work.current.id, error)
                told(settings, failed)
                return _report(root, failed, "blocked", describe(error), failed.assignment(work.current.id))
            if isinstance(ready, Run):
                status, run, message_id = "started", ready, next(iter(read_state(ready).messages))
                break
        if not wait:
            told(settings, work)
            return _report(
                root, work, "preparing", f"Setup runs on, logging to {ready.log}. Run this again when it ends."
            )
        jobs.wait(ready)
        again = False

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
    command = next_of(settings, work, cases_for(settings.root, work.task))
    then = f" Next: `{command}`." if command else ""
    if work.finished:
        return _report(settings.root, work, "finished", f"Every role has succeeded.{then}")
    stuck = work.current and work.current.state in ("failed", "cancelled") and not work.upcoming
    return _report(settings.root, work, "blocked" if stuck else "reused", f"Nothing was launched.{then}")


def _launch(settings: Settings, work: Work, session: str | None = None) -> Run:
    root, assignment = settings.root, work.current
    assert assignment
    _pass_gates(settings, work, work, assignment)  # Setup may have taken long enough for a pause to begin.
    last = runs.latest(root, assignment.id) if session else None
    if last:  # If this command is killed, ending what is left of the run must not read as a person's stop.
        (last.folder / INTERRUPTED).touch()
    end_coworkers(root, work)  # One agent for each worktree.
    task = task_of(root, work)
    if task.status == "pending":
        told(settings, work, set_status(root, task, "in-progress"))
    with leased(settings, work.task, assignment) as (secrets, account):
        return _start(settings, work, task, secrets, account, session, last)


def _start(
    settings: Settings,
    work: Work,
    task: Task,
    secrets: dict[str, str],
    account: str | None,
    session: str | None,
    last: Run | None,
) -> Run:
    root, assignment = settings.root, work.current
    assert assignment
    head = git.commit_of(work.worktree, "HEAD") if is_git_top(work.worktree) else None
    head = assignment.start_head if last else head
    casting = cast(settings, assignment.role, task, work)  # A limit may have begun or ended since the reservation.
    chosen = {"profile": casting.agent.name, "profile_reason": casting.reason}
    work = save_work(root, work.with_assignment(assignment.id, start_head=head, account=account, **chosen))
    change_notes(root, work.task, asked={**load_notes(root, work.task).asked, assignment.id: ask_digest(task)})

    resumes = last and last.harness == casting.agent.profile.harness and casting.agent.harness.resumes
    overseer = runs.latest(root)
    beside = overseer if overseer and overseer.process.alive() and not overseer.foreground else None
    tmux = terminal(beside.server if beside else None)
    with runs.hold_seat(root, assignment.id):
        order = Order(
            root=root,
            seat=assignment.id,
            cwd=work.worktree,
            label=assignment.id,
            agent=casting.agent,
            guide=casting.guide,
            prompt=brief(settings, work, assignment, task) + (f"\n\n{RESUMED}" if resumes else ""),
            resume=session if resumes else None,
            timeout=settings.config.start.first_turn_timeout,
            secrets=secrets,
        )
        # Two coworkers that both find no session would both try to make it.
        with capacity.hold_capacity(root):
            panes = tmux.panes()
            near = next((pane.workspace for pane in panes if beside and pane.pid == beside.process.pid), None)
            unborn = [pane for pane in panes if (pane.label, pane.root) == (assignment.id, str(root))]
            (run,) = launch(tmux, [replace(order, workspace=near or _own_workspace(root), replaces=unborn)], panes)
    if isinstance(run, OverseerError):
        raise run
    return run


def _own_workspace(root: Path) -> str:
    lab = membership.lab_of(root)
    return workspace_name((membership.members(lab).get(root) if lab else None) or root.name)


def _brief_awaited(settings: Settings, work: Work, assignment: Assignment, run: Run) -> str:
    with runs.hold_seat(settings.root, assignment.id):
        text = brief(settings, work, assignment, task_of(settings.root, work))
        return first_prompt_awaited(run, text, settings.config.start.first_turn_timeout)


def _planned(settings: Settings, work: Work, assignment: Assignment) -> Dispatch:
    casting = cast(settings, assignment.role, task_of(settings.root, work), work)
    report = _report(settings.root, work, "dry_run", f"Would launch {assignment.id} in {work.worktree}.", assignment)
    return replace(report, profile=casting.agent.name, profile_reason=casting.reason or None)


def _report(
    root: Path,
    work: Work,
    status: Status,
    message: str = "",
    assignment: Assignment | None = None,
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
