"""Carrying out one step of the life cycle. What comes next is never decided here."""

import time
from dataclasses import replace

from lab.lifecycle.assignments import report_of
from lab.lifecycle.decisions import Step
from lab.lifecycle.view import View
from lab.settings import Settings
from lab.work import ASSEMBLY, Work, save_work
from lab.work.ship_rules import settings_for
from overseer.delegation import attempts, launching, messaging, named_task, processing, trials
from overseer.delegation.steps import begun
from overseer.errands import ending
from overseer.plans import assembling
from overseer.shipping import approval, forge_steps, note, publishing, queueing, rework, steps


def apply(settings: Settings, view: View, step: Step) -> None:
    """The caller holds the task's work, and took `view` under that lock; for a trial or a merge, the queue's too.

    A step is safe to kill at any point: the next look finds it undone, half done or done.
    """
    root, work = settings.root, view.work
    if step.kind in ("begin", "launch"):
        _launch(settings, view, step)
        return
    if step.kind == "make_tasks":
        assembling.make_tasks(settings, view)
        return
    if step.report:
        assembling.report(settings, view, step.report)
        return
    assert work
    settings = settings_for(settings, work)
    if work.shipment.cancelled and step.kind not in ("stop", "take_report"):  # Its task has been opened again.
        work = note(root, work, cancelled=False)
        view = replace(view, work=work)
    match step.kind:
        case "resume":
            launching.resume(settings, work, step.subject)
        case "remind":
            messaging.remind(settings, work)
        case "tell_edit":
            messaging.tell_edit(settings, work)
        case "take_report":
            author = work.assignment(step.subject) or work.current
            assert author
            processing.take_report(settings, work, author.id, report_of(author, view.cases), step.again)
        case "new_attempt":
            _new_attempt(settings, view, work, step)
        case "stop":
            _stop(settings, work, for_good=bool(step.subject))
        case "publish":
            publishing.publish_head(settings, work)
        case "read_forge":
            queueing.look_afresh(settings, work)
        case "verify":
            queueing.verify_head(settings, view)
        case "rework":
            rework.rework(settings, view, step.complaints)
        case "mark_ready":
            forge_steps.mark_ready(settings, view)
        case "update":
            forge_steps.update(settings, view)
        case "ask_approval":
            approval.ask_approval(settings, view)
        case "begin_trial":
            queueing.begin_trial(settings, view, after_setup=step.again)
        case "end_trial":
            trials.leave_trial(root, work)
        case "merge":
            queueing.land(settings, view)
        case "record_merge":
            queueing.record_landed(settings, view)
        case "run_step" | "finish":
            steps.take_step(settings, view, step)
        case "conclude":
            assert view.errand
            approval.close_cases(root, work)
            ending.conclude(settings, view.errand, work)
        case _:
            raise AssertionError(f"the step {step.kind} is not Overseer's to take")


def _launch(settings: Settings, view: View, step: Step) -> None:
    work = view.work
    if not (work and work.current and work.current.state == "reserved" and not work.pruned):
        wanted = work if step.kind == "launch" else begun(settings, named_task(settings.root, view.task), work)
        assert wanted
        work = launching.reserve(settings, work, wanted)
    if work.current and work.current.role == ASSEMBLY and work.is_plan:
        assembling.assemble(settings, view, work, step.again)
    else:
        launching.launch_reserved(settings, work, step.again)


def _new_attempt(settings: Settings, view: View, work: Work, step: Step) -> None:
    root, current = settings.root, work.current
    forge_steps.dequeue(settings, work)
    if current and current.state == "reserved":
        failure = view.coworker.condition.detail if view.coworker else "it gave no report"
        work = work.with_assignment(current.id, state="failed", failure=failure, ended_at=time.time())
    work = attempts.plan_attempt(root, work, step.subject, step.reason, own_fault=not step.excused)
    attempts.end_coworkers(root, work)
    approval.close_cases(root, work)


def _stop(settings: Settings, work: Work, for_good: bool) -> None:
    root = settings.root
    forge_steps.dequeue(settings, work)
    if for_good:
        work = attempts.give_up(root, work)
        if not work.shipment.merged:
            work = ending.throw_away(root, work)
            save_work(root, replace(work, shipment=replace(work.shipment, cancelled=True)))
    else:
        attempts.excuse_coworker(root, work)
        attempts.end_coworkers(root, work)
        attempts.end_checks(root, work)
