"""Taking an assignment from planned to confirmed: gates, reservation, worktree, launch, receipt."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from lab import jobs, membership, runs
from lab.agents.confining import confinement_of
from lab.agents.guides import named_guide
from lab.agents.launch import Order, find_program, launch
from lab.capacity import slots
from lab.capacity.budgets import task_budget
from lab.errors import OverseerError
from lab.lifecycle.assignments import INTERRUPTED, launched_run
from lab.lifecycle.coworkers import is_spent
from lab.plans.parts import without_landed
from lab.runs import Run
from lab.settings import Settings
from lab.tasks.asks import ask_digest
from lab.tasks.changes import keep_tasks, set_status
from lab.tasks.lookup import find_task, obstacles
from lab.tasks.task import Task
from lab.terminal import terminal, workspace_name
from lab.work import Assignment, Work, load_work, save_work
from lab.work.checkout import head_of
from lab.work.errands import errand_of
from lab.work.finished import load_open_tasks
from lab.work.flags import Flag
from lab.work.identity import identity_of
from lab.work.notes import add_flags, change_notes, load_notes
from overseer.work import Refusal, task_of, worktree
from overseer.work.accounts import leased
from overseer.work.attempts import end_checks, end_coworkers
from overseer.work.base import starting_point
from overseer.work.briefs import RESUMED, brief
from overseer.work.confining import workplace
from overseer.work.errands import checkouts
from overseer.work.own_writes import told
from overseer.work.roles import cast
from overseer.work.strays import note_surroundings
from overseer.work.trials import leave_trial, settle


def pass_gates(settings: Settings, before: Work | None, work: Work, assignment: Assignment) -> None:
    if reasons := list(dict.fromkeys(_shut_gates(settings, before, work, assignment))):
        raise Refusal(f"{work.task} cannot start", reasons)


def _shut_gates(settings: Settings, before: Work | None, work: Work, assignment: Assignment) -> Iterator[str]:
    root, limit = settings.root, settings.config.work.max_attempts
    tasks = load_open_tasks(root, private=work.private)
    task = find_task(tasks, work.task)
    yield from obstacles(tasks, without_landed(root, task))
    unreserved = work.with_assignment(assignment.id, state="planned", reserved_at=None)
    if is_spent(unreserved, assignment.role, settings.config):
        yield f"its attempts are spent (work.max_attempts is {limit}): the Captain can run `overseer retry`"
    if load_notes(root, work.task).taken:
        yield "the Captain has taken it over, until `overseer run` gives it back"
    yield from slots.refusals(settings, unreserved)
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
            confinement_of(settings, casting.agent)
            if casting.limit and each == assignment:
                yield casting.limit.reason(time.time())
    except OverseerError as error:
        yield str(error)


def reserve(settings: Settings, before: Work | None, work: Work) -> Work:
    """Take a slot for the upcoming assignment of `work`, which replaces the record `before`."""
    root, assignment = settings.root, work.upcoming
    assert assignment
    if work.branch and work.base and not work.base_commit:
        work = replace(work, base_commit=starting_point(settings, work.base))
    task = task_of(root, work)
    keep_tasks(root, [task])
    casting = cast(settings, assignment.role, task, work)
    if before is None or before.pruned:
        work = replace(work, identity=identity_of(task))
    with slots.hold_capacity(root):
        pass_gates(settings, before, work, assignment)
        reserved = {"state": "reserved", "reserved_at": time.time()}
        chosen = {"profile": casting.agent.name, "profile_reason": casting.reason}
        return save_work(root, work.with_assignment(assignment.id, **reserved, **chosen))


def launch_reserved(settings: Settings, work: Work, again: bool) -> Run | jobs.Job:
    """Launch the reserved assignment, or return the setup to wait for. After a failure, its slot is given back.

    The day's budget stays spent. A setup that has failed is run `again` only if the caller says so.
    """
    root = settings.root
    with giving_back(root, work):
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


def _launch(settings: Settings, work: Work, session: str | None = None) -> Run:
    root, assignment = settings.root, work.current
    assert assignment
    pass_gates(settings, work, work, assignment)  # Setup may have taken long enough for a pause to begin.
    last = runs.latest(root, assignment.id) if session else None
    if last:  # If this command is killed, ending what is left of the run must not read as a person's stop.
        last.mark(INTERRUPTED)
    end_coworkers(root, work)  # One agent for each worktree.
    task = task_of(root, work)
    if task.status == "pending":
        told(settings, work, set_status(root, task, "in-progress"))
    with leased(settings, work.task, assignment) as (secrets, account):
        work = work.with_assignment(assignment.id, account=account)
        return _start(settings, work, task, secrets, session, last)


def _start(
    settings: Settings, work: Work, task: Task, secrets: dict[str, str], session: str | None, last: Run | None
) -> Run:
    root, assignment = settings.root, work.current
    assert assignment
    head = assignment.start_head if last else head_of(work)
    casting = cast(settings, assignment.role, task, work)  # A limit may have begun or ended since the reservation.
    chosen = {"profile": casting.agent.name, "profile_reason": casting.reason}
    known = {"start_head": head, "asked": ask_digest(task), "heard": len(load_notes(root, work.task).messages)}
    work = save_work(root, work.with_assignment(assignment.id, **known, **chosen))

    resumes = last and last.harness == casting.agent.profile.harness and casting.agent.harness.resumes
    if (confinement := confinement_of(settings, casting.agent)) != "ours":
        note_surroundings(root, work)
    if confinement == "none":
        add_flags(root, work.task, Flag("unconfined", None, f"its {assignment.role} ran outside the sandbox"))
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
            guide=named_guide(f"roles/{assignment.role}", root),
            prompt=brief(settings, work, work.current or assignment, task) + (f"\n\n{RESUMED}" if resumes else ""),
            resume=session if resumes else None,
            timeout=settings.config.start.first_turn_timeout,
            secrets=secrets,
            confine=(settings, workplace(root, work)),
        )
        # Two coworkers that both find no session would both try to make it.
        with slots.hold_capacity(root):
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
