"""`ship`: have the driver run a merged task's ship steps and mark it done, and say how far it came."""

from contextlib import nullcontext
from dataclasses import replace
from typing import Any, Literal

from lab import jobs
from lab.lifecycle import steps
from lab.lifecycle.assignments import last_step
from lab.lifecycle.decisions import Decision
from lab.lifecycle.landing import awaits_confirmation, decide_steps, steps_left
from lab.lifecycle.look import look
from lab.lifecycle.scene import Scene
from lab.lifecycle.view import View
from lab.settings import Settings
from lab.text import count
from lab.work import Work, hold_work, record_path
from lab.work.notes import change_notes
from overseer.engine import reconcile, verbs
from overseer.landing import note
from overseer.landing.record import step_receipts
from overseer.landing.ship_steps import with_last, with_lost_case
from overseer.permissions import allowed, require
from overseer.shipping.results import Premature, Result, Status, checked_work, result, shipping, subject_of

Ruling = Literal["passed", "failed"]


def ship(
    settings: Settings, name: str, ruling: Ruling | None = None, *, wait: bool = True, dry_run: bool = False
) -> Result:
    """Run a merged task's remaining steps and mark it done.

    `ruling` is the Captain's word on a step whose outcome is unknown. A secret is never waited for.
    """
    if ruling:
        require("ship --outcome")
    root = settings.root
    with shipping(settings, name, "ship", dry_run) as work:
        if work.shipment.done_at:
            return _report(settings, work, "done", f"{work.task} was already done. Nothing was run.")
        with nullcontext() if dry_run else hold_work(root, work.task):
            work = _ruled(settings, checked_work(root, work.task), ruling)
            view = look(Scene(settings), work.task, work if dry_run else note(root, work), holding=True)
            if awaits_confirmation(view, work) and allowed("ship --outcome"):  # The Captain's own `ship` confirms it.
                view = replace(view, notes=replace(view.notes, ship_confirmed=True))
                if not dry_run:
                    change_notes(root, work.task, ship_confirmed=True)
        decision: Decision | None = decide_steps(view, work, settings.config)
        if dry_run and decision and isinstance(decision.step, steps.RunStep | steps.Finish):
            left = steps_left(view, work, settings.config)
            running = f"run {', '.join(left)}, then " if left else ""
            return _report(settings, work, "dry_run", f"Would {running}save the record and mark {work.task} done.")
        if not dry_run:
            _refuse_endless_tries(settings, work, decision)
            subject = subject_of(settings, work, verbs.SHIP)
            outcome = reconcile(subject, lambda view, on: wait and on.waits_for in ("job", "slot"))
            view, decision = outcome.view, outcome.decision
        return _standing(settings, view, decision)


def _ruled(settings: Settings, work: Work, ruling: Ruling | None) -> Work:
    if not work.shipment.merged:
        raise Premature(f"{work.task} is not recorded as merged", f"Run `overseer merge --task {work.task}`")
    work = with_lost_case(settings, work)
    if not ruling:
        return work
    last = last_step(settings.root, work)
    if not (last and last.state == "unknown"):
        raise Premature("no step has an unknown outcome", "Leave out --outcome")
    return with_last(work, ruling=ruling)


def _refuse_endless_tries(settings: Settings, work: Work, decision: Decision | None) -> None:
    if not (decision and decision.phase == "step_failed" and isinstance(decision.step, steps.RunStep)):
        return
    name, limit = decision.step.step, settings.config.work.max_attempts
    failures = sum(run.name == name for run in work.shipment.runs)
    if failures >= limit and not allowed("retry"):
        cause = f"the step {name} has failed {count(failures, 'time')} (work.max_attempts is {limit})"
        raise Premature(cause, "Only the Captain can run it again")


def _standing(settings: Settings, view: View, decision: Decision | None) -> Result:
    work, last = view.work, view.last_step
    assert work
    if not decision:
        passed = count(len({run.name for run in work.shipment.runs if run.passed}), "step")
        said = f"{work.task} is done, after {passed}. Its record is {record_path(settings.root, work)}."
        return _report(settings, work, "done", said)
    if isinstance(decision.step, steps.Answer):
        return _report(settings, work, "waiting", decision.reason, case=decision.step.case)
    if decision.phase in ("step_running", "landed"):
        return _report(settings, work, "running" if decision.phase == "step_running" else "waiting", decision.reason)
    tail = jobs.last_lines(last.log, 1500) if last and last.log else ""
    return _report(settings, work, "blocked", f"{decision.reason}\n{tail}".strip())


def _report(settings: Settings, work: Work, status: Status, message: str, **more: Any) -> Result:
    return result(settings, work, status, message, steps=tuple(step_receipts(settings.root, work)), **more)
