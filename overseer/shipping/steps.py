"""`ship`: run each step once on the merged commit, save the record, and only then mark the task done."""

import time
from dataclasses import replace
from typing import Any, Literal

from lab import git, jobs
from lab.cases import load_cases
from lab.errors import OverseerError
from lab.lifecycle.assignments import last_step, step_job
from lab.lifecycle.decisions import Step as LifeStep
from lab.lifecycle.gate import busy
from lab.lifecycle.landing import decide_steps, steps_left
from lab.lifecycle.look import look
from lab.lifecycle.scene import Scene
from lab.lifecycle.view import View
from lab.remotes import base_remote
from lab.roots import is_git_top
from lab.settings import Settings
from lab.settings.sections import Step
from lab.tasks.changes import set_status
from lab.text import count, one_line
from lab.work import Work, record_path
from lab.work.half_checkouts import checked, clear_half_checkout
from lab.work.shipment import StepRun
from lab.worktrees import list_worktrees
from observe import eyes
from observe.sources.worktrees import worktree_row
from overseer.delegation import trials
from overseer.delegation.launching import task_of
from overseer.delegation.reporting import changed_files, head_of
from overseer.delegation.telling import told
from overseer.delegation.worktree import fetch_branch
from overseer.permissions import allowed, require
from overseer.questions.secrets import ask_secret
from overseer.shipping import Premature, Result, Status, note, result, shipping
from overseer.shipping.approval import close_cases
from overseer.shipping.record import save_record, step_receipts

Ruling = Literal["passed", "failed"]
_CHECKOUT = "ship-checkout"


def ship(
    settings: Settings, name: str, ruling: Ruling | None = None, *, wait: bool = True, dry_run: bool = False
) -> Result:
    """Run a merged task's remaining steps and mark it done.

    `ruling` is the Captain's word on a step whose outcome is unknown. A secret is never waited for.
    """
    if ruling:
        require("ship --outcome")
    again = True
    while True:
        with shipping(settings, name, "ship", dry_run) as work:
            work, report = _advance(settings, work, ruling, again, dry_run)
        if report.status != "running" or not wait or dry_run:
            return report
        while (step := last_step(settings.root, work)) and step.state == "running":
            time.sleep(0.05)
        ruling, again = None, False


def _advance(settings: Settings, work: Work, ruling: Ruling | None, again: bool, dry_run: bool) -> tuple[Work, Result]:
    """Start the next step, or finish. A step that has failed is run `again` only by a new command."""
    root, limit = settings.root, settings.config.work.max_attempts
    if work.shipment.done_at:
        return work, _report(settings, work, "done", f"{work.task} was already done. Nothing was run.")
    if not work.shipment.merged:
        raise Premature(f"{work.task} is not recorded as merged", f"Run `overseer merge --task {work.task}`")
    work = _with_lost_case(settings, work)
    if ruling:
        last = last_step(root, work)
        if not (last and last.state == "unknown"):
            raise Premature("no step has an unknown outcome", "Leave out --outcome")
        work = _with_last(work, ruling=ruling)
    if not dry_run:
        work = note(root, work)
    # All that follows rests on this one look. A step that ended between two looks would be taken for never run.
    view = look(Scene(settings), work.task, work, holding=True)
    decision, last = decide_steps(view, work, settings.config), view.last_step

    if decision.phase == "step_running":
        return work, _report(settings, work, "running", decision.reason)
    if decision.phase == "awaiting_secret" and last:
        return work, _report(settings, work, "waiting", decision.reason, case=last.run.case)
    if decision.phase == "landed":
        return work, _report(settings, work, "waiting", decision.reason)
    failed = decision.phase == "step_failed"
    if decision.phase == "step_unknown" or (failed and not again):
        tail = jobs.last_lines(last.log, 1500) if last and last.log else ""
        return work, _report(settings, work, "blocked", f"{decision.reason}\n{tail}".strip())
    assert decision.step
    if dry_run:
        left = steps_left(view, work, settings.config)
        running = f"run {', '.join(left)}, then " if left else ""
        return work, _report(settings, work, "dry_run", f"Would {running}save the record and mark {work.task} done.")
    failures = sum(run.name == decision.step.subject for run in work.shipment.runs)
    if failed and failures >= limit and not allowed("retry"):
        cause = f"the step {decision.step.subject} has failed {count(failures, 'time')} (work.max_attempts is {limit})"
        raise Premature(cause, "Only the Captain can run it again")
    work = take_step(settings, view, decision.step)
    if not work.shipment.done_at:
        return _advance(settings, work, None, again=False, dry_run=False)
    steps = len({run.name for run in work.shipment.runs if run.passed})
    said = f"{work.task} is done, after {count(steps, 'step')}. Its record is {record_path(root, work)}."
    return work, _report(settings, work, "done", said)


def take_step(settings: Settings, view: View, step: LifeStep) -> Work:
    """Start the ship step that is due or, after the last, mark the task done. The caller holds the work."""
    assert view.work
    work = _with_lost_case(settings, view.work)
    if work != view.work:
        return note(settings.root, work)
    if who := busy(view):
        raise OverseerError(f"{work.task} is merged, but {who}", "Process its report, or end it with `overseer stop`")
    if view.last_step and view.last_step.state == "passed":
        work = note(settings.root, _with_last(work, passed=True))
    if step.kind == "finish":
        return _finish(settings, work)
    return _start(settings, work, next(each for each in settings.config.ship.steps if each.name == step.subject))


def _report(settings: Settings, work: Work, status: Status, message: str, **more: Any) -> Result:
    return result(settings, work, status, message, steps=tuple(step_receipts(settings.root, work)), **more)


def _with_last(work: Work, **changes: Any) -> Work:
    *earlier, last = work.shipment.runs
    return replace(work, shipment=replace(work.shipment, runs=(*earlier, replace(last, **changes))))


def _with_lost_case(settings: Settings, work: Work) -> Work:
    """Find a secret's case again if a kill came between opening it and saving its id."""
    runs = work.shipment.runs
    if not (runs and runs[-1].secret and not runs[-1].case):
        return work
    found, job = load_cases(settings.root), step_job(runs[-1], len(runs) - 1)
    case = next((case for case in found.items if (case.task, case.page.text("step")) == (work.task, job)), None)
    if not case and found.unseen:
        raise OverseerError(f"can't tell whether the secret of {runs[-1].name} was asked for: {found.unseen[0]}")
    return _with_last(work, case=case.id if case else None)


def _start(settings: Settings, work: Work, step: Step) -> Work:
    root, merge, runs = settings.root, work.shipment.merged, work.shipment.runs
    assert merge
    if (last := last_step(root, work)) and not last.run.case and last.state == "never_started":
        runs = runs[:-1]  # Only an intent.
    run = StepRun(step.name, step.command, _check_out(settings, work, first=not runs), time.time(), step.secret)
    work, job = note(root, work, runs=(*runs, run)), step_job(run, len(runs))
    env = {"OVERSEER_TASK": work.task, "OVERSEER_COMMIT": str(merge.commit), "OVERSEER_PROJECT": str(root)}
    timeout = step.timeout or settings.config.work.command_timeout
    if not step.secret:
        if not jobs.read(jobs.start(root, work.key, job, [step.command], work.worktree, timeout, env).folder):
            raise OverseerError(f"the runner of the step {step.name} could not start", "Try again")
        return work
    title = one_line(f"{step.secret} for the step {step.name} of {work.task}: {work.title}", 300)
    context = f"{work.task} is merged into {work.base} as {merge.commit}."
    asking: dict[str, Any] = {"context": context, "fields": {"task": work.task, "step": job}}
    case = ask_secret(root, title, step.secret, step.command, work.worktree, timeout=timeout, env=env, **asking).case
    return note(root, _with_last(work, case=case.id))


def _check_out(settings: Settings, work: Work, first: bool) -> str:
    """Put the task's worktree, which `setup` has prepared, at the merged commit. Returns what it is at.

    After the first step it may hold more: what a step has made or committed, or a person's repair.
    """
    root, merge, folder = settings.root, work.shipment.merged, work.worktree
    assert merge
    if not (merge.commit and git.commit_of(root, merge.commit)):
        fetch_branch(root, str(work.base), base_remote(settings))
    if not (merge.commit and git.commit_of(root, merge.commit)):
        raise OverseerError(f"the merged commit {merge.commit or ''} cannot be fetched", "Check the git remote")
    if earlier := jobs.latest(root, work.key, _CHECKOUT):
        jobs.wait(earlier)
    if is_there := is_git_top(folder):
        trials.settle(root, work)
        clear_half_checkout(folder, earlier)
    if not is_there:
        command, cwd = ["git", "worktree", "add", "--quiet", "--force", "--detach", str(folder), merge.commit], root
    elif not first and (here := head_of(work)) and git.is_ancestor(root, merge.commit, here):
        return here
    elif files := changed_files(work):
        cause = f"{folder} has uncommitted changes, so it is not the merged commit: {one_line(', '.join(files), 300)}"
        raise OverseerError(cause, "Commit or restore them")
    else:
        command, cwd = ["git", "checkout", "--quiet", "--detach", "--no-overwrite-ignore", merge.commit], folder
    commands = checked(command) if is_there else [command]
    job = jobs.wait(jobs.start(root, work.key, _CHECKOUT, commands, cwd, settings.config.work.command_timeout))
    if job.status != "passed":
        raise OverseerError(f"the merged commit could not be checked out: {job.complaint}")
    for row in (worktree_row(tree) for tree in list_worktrees(root) if tree.path == folder):
        eyes.note_written(root, row.key, row.revision)
    return merge.commit


def _finish(settings: Settings, work: Work) -> Work:
    root, now = settings.root, time.time()
    close_cases(root, work)
    save_record(settings, replace(work, shipment=replace(work.shipment, done_at=now)))
    task = task_of(root, work)
    if task.status != "done":
        task = set_status(root, task, "done")
    work = note(root, work, done_at=now)
    told(settings, work, task)
    return work
