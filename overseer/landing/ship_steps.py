"""Run each ship step once on the merged commit, save the record, and only then mark the task done."""

import time
from dataclasses import replace
from typing import Any

from lab import jobs
from lab.cases import load_cases
from lab.errors import OverseerError
from lab.lifecycle import steps
from lab.lifecycle.assignments import last_step, step_job
from lab.lifecycle.gate import busy
from lab.lifecycle.view import View
from lab.settings import Settings
from lab.settings.sections import Step
from lab.tasks.changes import set_status
from lab.text import one_line
from lab.work import Work
from lab.work.secrets import known_secrets
from lab.work.shipment import StepRun
from overseer.landing import note, ship_checkout
from overseer.landing.approval import close_cases
from overseer.landing.record import save_record
from overseer.questions.secrets import ask_secret
from overseer.work import task_of
from overseer.work.own_writes import told


def take_step(settings: Settings, view: View, step: steps.RunStep | steps.Finish) -> Work:
    """Start the ship step that is due or, after the last, mark the task done. The caller holds the work."""
    assert view.work
    work = with_lost_case(settings, view.work)
    if work != view.work:
        return note(settings.root, work)
    if who := busy(view):
        raise OverseerError(f"{work.task} is merged, but {who}", "Process its report, or end it with `overseer stop`")
    if view.last_step and view.last_step.state == "passed":
        work = note(settings.root, with_last(work, passed=True))
    if isinstance(step, steps.Finish):
        return _finish(settings, work)
    return _start(settings, work, next(each for each in settings.config.ship.steps if each.name == step.step))


def with_last(work: Work, **changes: Any) -> Work:
    *earlier, last = work.shipment.runs
    return replace(work, shipment=replace(work.shipment, runs=(*earlier, replace(last, **changes))))


def with_lost_case(settings: Settings, work: Work) -> Work:
    """Find a secret's case again if a kill came between opening it and saving its id."""
    runs = work.shipment.runs
    if not (runs and runs[-1].secret and not runs[-1].case):
        return work
    found, job = load_cases(settings.root), step_job(runs[-1], len(runs) - 1)
    case = next((case for case in found.items if (case.task, case.page.text("step")) == (work.task, job)), None)
    if not case and found.unseen:
        raise OverseerError(f"can't tell whether the secret of {runs[-1].name} was asked for: {found.unseen[0]}")
    return with_last(work, case=case.id if case else None)


def _start(settings: Settings, work: Work, step: Step) -> Work:
    root, merge, runs = settings.root, work.shipment.merged, work.shipment.runs
    assert merge
    if (last := last_step(root, work)) and not last.run.case and last.state == "never_started":
        runs = runs[:-1]  # Only an intent.
    folder, commit = ship_checkout.folder_for(work), ship_checkout.prepare(settings, work, first=not runs)
    if not commit:
        return work
    run = StepRun(step.name, step.command, commit, time.time(), step.secret)
    work, job = note(root, work, runs=(*runs, run), own_checkout=folder != work.worktree), step_job(run, len(runs))
    env = {"OVERSEER_TASK": work.task, "OVERSEER_COMMIT": str(merge.shipped), "OVERSEER_PROJECT": str(root)}
    timeout = step.timeout or settings.config.work.command_timeout
    if not step.secret:
        if jobs.latest(root, work.key, job):  # It has run, and a store that was restored did not know.
            return work
        about = f"the ship step {step.name}"
        secrets = known_secrets(settings)
        started = jobs.start(root, work.key, job, [step.command], folder, timeout, env, about, secrets=secrets)
        if not jobs.read(started.folder):
            raise OverseerError(f"the runner of the step {step.name} could not start", "Try again")
        return work
    title = one_line(f"{step.secret} for the step {step.name} of {work.task}: {work.title}", 300)
    context = f"{work.task} is merged into {work.base} as {merge.commit}."
    asking: dict[str, Any] = {"context": context, "fields": {"task": work.task, "step": job}}
    case = ask_secret(root, title, step.secret, step.command, folder, timeout=timeout, env=env, **asking).case
    return note(root, with_last(work, case=case.id))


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
