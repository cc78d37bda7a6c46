"""Taking an assignment from planned to confirmed: gates, reservation, worktree, launch, receipt."""

import os
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from lab import git, jobs, membership, runs
from lab.cases import load_cases
from lab.errors import OverseerError, describe
from lab.roots import is_git_top
from lab.runs import Run
from lab.runs.courier import redact
from lab.runs.ending import end_seat
from lab.runs.launch import Order, find_program, launch
from lab.runs.receipts import await_receipts, first_prompt_awaited
from lab.runs.state import read_state
from lab.settings import Settings
from lab.tasks import load_tasks
from lab.tasks.changes import set_status
from lab.tasks.lookup import find_task, obstacles
from lab.tasks.task import Task
from lab.terminal import terminal, workspace_name
from lab.work import Assignment, Work, capacity, hold_work, load_work, save_work
from lab.work.progress import Progress, attempts_spent, launched_run, next_command, next_of, progress, report_of
from overseer.delegation import Refusal, worktree
from overseer.delegation.accounts import role_account
from overseer.delegation.briefs import brief
from overseer.delegation.roles import cast
from overseer.delegation.telling import arm_eyes, told

Status = Literal["started", "reused", "preparing", "finished", "blocked", "dry_run"]


@dataclass(frozen=True, kw_only=True)
class Dispatch:
    """What `work-on`, `handoff` and `retry` report. The field names are public."""

    status: Status
    task: str
    worktree: Path
    branch: str | None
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
    wanted = decide(before := load_work(root, task_id))
    if wanted and wanted.upcoming:
        _pass_gates(settings, before, wanted, wanted.upcoming)  # Before any side effect.
        if dry_run:
            return _planned(settings, wanted, wanted.upcoming)
    elif before and dry_run:
        return _report(root, before, "dry_run", "Nothing new would be launched.")
    if wanted or (before and before.current and before.current.state == "reserved"):
        arm_eyes(settings, task_id)

    with hold_work(root, task_id):
        if wanted := decide(before := load_work(root, task_id)):
            _reserve(settings, before, wanted)
    return _carry_on(settings, task_id, again=bool(wanted), wait=wait)


def task_of(root: Path, work: Work) -> Task:
    return find_task(load_tasks(root, private=work.private), work.task)


def _pass_gates(settings: Settings, before: Work | None, work: Work, assignment: Assignment) -> None:
    if reasons := list(dict.fromkeys(_shut_gates(settings, before, work, assignment))):
        raise Refusal(f"{work.task} cannot start", reasons)


def _shut_gates(settings: Settings, before: Work | None, work: Work, assignment: Assignment) -> Iterator[str]:
    root, limit = settings.root, settings.config.work.max_attempts
    tasks = load_tasks(root, private=work.private)
    task = find_task(tasks, work.task)
    yield from obstacles(tasks, task)
    if attempts_spent(work, assignment.attempt, limit):
        yield f"its attempts are spent (work.max_attempts is {limit}): the Captain can run `overseer retry`"
    yield from capacity.refusals(settings, work.with_assignment(assignment.id, state="planned", reserved_at=None))
    if work.branch and (before is None or before.pruned):
        yield from worktree.in_the_way(root, work)
    for each in work.assignments:
        if (run := launched_run(root, each)) and run.process.alive() is None:
            yield f"the agent of {each.id} cannot be seen from here, so the worktree may be in use"
    try:
        runs.refuse_sandbox()
        terminal().check()
        for each in work.assignments[work.assignments.index(assignment) :]:
            find_program(cast(settings, each.role, task).agent)
    except OverseerError as error:
        yield str(error)


def _reserve(settings: Settings, before: Work | None, work: Work) -> None:
    root, assignment = settings.root, work.upcoming
    assert assignment
    if work.branch and work.base and not work.base_commit:
        work = replace(work, base_commit=worktree.starting_point(settings, work.base))
    casting = cast(settings, assignment.role, task_of(root, work))
    with capacity.hold_capacity(root):
        _pass_gates(settings, before, work, assignment)
        reserved = {"state": "reserved", "reserved_at": time.time()}
        chosen = {"profile": casting.agent.name, "profile_reason": casting.reason}
        save_work(root, work.with_assignment(assignment.id, **reserved, **chosen))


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
                ready = worktree.prepare(settings, work, again)
                if isinstance(ready, Work):
                    work, run = _launch(settings, ready)
                    status, message_id = "started", next(iter(read_state(run).messages))
                    break
            except (OverseerError, OSError) as error:
                return _release(settings, task_id, describe(error))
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
    if assignment.state == "reserved" and report_of(assignment, load_cases(root).items):
        return replace(report, progress="reported", message="It has reported. Next: `overseer process-reports`.")
    if problem and receipt.state.agent == "dead":
        remedy = f"overseer handoff --task {work.task} --role {assignment.role} --reason TEXT"
        return replace(report, status="blocked", message=f"{problem}. For a new attempt, run `{remedy}`.")
    if problem:
        return replace(report, message=f"Its first turn is not confirmed: {problem}. See `overseer attach {run.seat}`.")
    return report


def _standing(settings: Settings, work: Work) -> Dispatch:
    """For a task with no agent at work, and none to be launched by this command."""
    if work.finished:
        command = next_of(settings, work, load_cases(settings.root).items)
        said = "Every role has succeeded." + (f" Next: `{command}`." if command else "")
        return _report(settings.root, work, "finished", said)
    stage = progress(settings.root, work, work.current, ()) if work.current else None
    command = next_command(work, stage, None, settings.config.work.max_attempts)
    status: Status = "blocked" if stage in ("failed", "cancelled") and not work.upcoming else "reused"
    return _report(settings.root, work, status, "Nothing was launched." + (f" Next: `{command}`." if command else ""))


def _release(settings: Settings, task_id: str, cause: str) -> Dispatch:
    """Give back the slot of an assignment that could not be launched. The budget stays spent."""
    work = load_work(settings.root, task_id)
    assert work and work.current
    assignment = work.current
    if not launched_run(settings.root, assignment):
        work = save_work(settings.root, work.with_assignment(assignment.id, state="planned"))
    told(settings, work)
    return _report(settings.root, work, "blocked", cause, work.assignment(assignment.id))


def _launch(settings: Settings, work: Work) -> tuple[Work, Run]:
    root, assignment = settings.root, work.current
    assert assignment
    _pass_gates(settings, work, work, assignment)  # Setup may have taken long enough for a pause to begin.
    for earlier in work.assignments:  # One executor for each worktree.
        old = runs.latest(root, earlier.id) if earlier != assignment else None
        if old and (not old.stopped or old.process.alive() is not False):  # A dead agent's commands may run on.
            with runs.hold_seat(root, earlier.id):
                end_seat(root, earlier.id)
    task = task_of(root, work)
    if task.status == "pending":
        told(settings, work, set_status(root, task, "in-progress"))
    head = git.commit_of(work.worktree, "HEAD") if is_git_top(work.worktree) else None
    secrets, account = role_account(settings, assignment.role)
    work = save_work(root, work.with_assignment(assignment.id, start_head=head, account=account))

    casting = cast(settings, assignment.role, task)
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
            prompt=brief(settings, work, assignment, task),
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
    return work, run


def _own_workspace(root: Path) -> str:
    lab = membership.lab_of(root)
    return workspace_name((membership.members(lab).get(root) if lab else None) or root.name)


def _brief_awaited(settings: Settings, work: Work, assignment: Assignment, run: Run) -> str:
    with runs.hold_seat(settings.root, assignment.id):
        text = brief(settings, work, assignment, task_of(settings.root, work))
        return first_prompt_awaited(run, text, settings.config.start.first_turn_timeout)


def _planned(settings: Settings, work: Work, assignment: Assignment) -> Dispatch:
    casting = cast(settings, assignment.role, task_of(settings.root, work))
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
        assignment=assignment.id,
        role=assignment.role,
        progress=progress(root, work, assignment, ()),
        profile=assignment.profile,
        profile_reason=assignment.profile_reason or None,
        pane=run.pane if run and assignment.state == "reserved" else None,
        workspace=run.workspace if run and assignment.state == "reserved" else None,
        message=message,
    )
