"""One handler for each of a task's steps. What comes next is never decided here."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from lab import state
from lab.errors import OverseerError
from lab.lifecycle import steps
from lab.lifecycle.view import View
from lab.roots import is_git_top
from lab.settings import Settings, load_settings
from lab.system import git
from lab.work import ASSEMBLY, Work, save_work
from lab.work.notes import change_notes
from lab.work.ship_rules import settings_for
from overseer import pruning
from overseer.errands import ending
from overseer.landing import approval, forge_steps, note, pushing, queue, reverting, rework, ship_checkout, ship_steps
from overseer.plans import assembling
from overseer.work import attempts, launching, messaging, named_task, reports, trials
from overseer.work.beginning import begun

Handler = Callable[[Settings, View, Work, Any], object]


def apply(settings: Settings, view: View, step: steps.Step) -> object:
    """The caller holds the task's work, and took `view` under that lock; for a step at the gate, the queue's too."""
    if isinstance(step, steps.Launch):
        return _launch(settings, view, step)
    if isinstance(step, steps.MakeTasks):
        assembling.make_tasks(settings, view)
        return None
    if isinstance(step, steps.ReportToPlan):
        assembling.report(settings, view, step.report)
        return None
    work = view.work
    assert work
    if work.shipment.cancelled and not isinstance(step, steps.Stop | steps.ReportStep | steps.Prune):
        work = note(settings.root, work, cancelled=False)  # Its task has been opened again.
    return _HANDLERS[type(step)](settings_for(settings, work), replace(view, work=work), work, step)


def _launch(settings: Settings, view: View, step: steps.Launch) -> object:
    work = view.work
    if not (work and work.reserved and not work.pruned):
        wanted = begun(settings, named_task(settings.root, view.task), work) if isinstance(step, steps.Begin) else work
        assert wanted
        work = launching.reserve(settings, work, wanted)
    if work.current and work.current.role == ASSEMBLY and work.is_plan:
        assembling.assemble(settings, view, work, step.again)
        return None
    with launching.giving_back(settings.root, work):
        forge_steps.dequeue(settings, work)
        if view.facts and view.facts.reverts and len(work.begun) == 1:
            work = reverting.undo(settings, work, view.facts.reverts)
    if not work.reserved:
        return None
    return launching.launch_reserved(settings, work, step.again)


def _new_attempt(settings: Settings, view: View, work: Work, step: steps.NewAttempt) -> None:
    root = settings.root
    forge_steps.dequeue(settings, work)
    if work.reserved:
        work = work.failed(work.reserved.id, view.coworker.condition.detail if view.coworker else "it gave no report")
    reason = f"{step.reason}\n\n{attempts.where_it_stands(root, work)}" if step.takes_over else step.reason
    work = attempts.plan_attempt(root, work, step.role, reason, own_fault=not step.excused)
    attempts.end_coworkers(root, work)
    approval.close_cases(root, work)


def _stop(settings: Settings, view: View, work: Work, step: steps.Stop) -> None:
    root = settings.root
    forge_steps.dequeue(settings, work)
    if step.for_good:
        work = attempts.give_up(root, work)
        if not work.shipment.merged:
            note(root, ending.throw_away(root, work), cancelled=True)
    else:
        attempts.excuse_coworker(root, work)
        attempts.end_coworkers(root, work)
        attempts.end_checks(root, work)


def _land_again(settings: Settings, view: View, work: Work, step: steps.LandAgain) -> None:
    root, unmerged = settings.root, replace(work, base=step.base, shipment=replace(work.shipment, merge=None))
    attempts.end_checks(root, unmerged)
    merge, folder = work.shipment.merged, ship_checkout.folder_for(work)
    at = git.commit_of(folder, "HEAD") if work.shipment.runs and is_git_top(folder) else None
    if merge and merge.shipped and at and not git.is_ancestor(root, at, merge.shipped):
        remedy = f"Keep what you need of it, and run `git switch --detach {merge.shipped}` in {folder}"
        raise OverseerError(f"a ship step has made the commit {at}, which a new merge would lack", remedy)
    if is_git_top(work.worktree) and git.current_branch(work.worktree) != work.branch:
        trials.check_out(root, unmerged, str(work.branch))
    with state.transaction(root):
        save_work(root, unmerged)
        change_notes(root, work.task, trial=None, merge_again=False)


def _conclude(settings: Settings, view: View, work: Work, step: steps.Conclude) -> None:
    assert view.errand
    approval.close_cases(settings.root, work)
    ending.conclude(settings, view.errand, work)


def _prune(settings: Settings, view: View, work: Work, step: steps.Prune) -> None:
    """First close the questions that the task's coworkers have left behind."""
    for case in view.cases:
        if case.asked_by not in ("", "overseer") and case.type != "report" and not case.closed:
            approval.close_case(settings.root, case, "Its task is done.")
    verdict = pruning.prune(settings.root, work.task)
    if verdict.status == "kept":
        raise OverseerError(" ".join(reason.message for reason in verdict.reasons))


_HANDLERS: dict[type[steps.Step], Handler] = {
    steps.Resume: lambda settings, view, work, step: launching.resume(settings, work, step.session),
    steps.Remind: lambda settings, view, work, step: messaging.remind(settings, work),
    steps.TellEdit: lambda settings, view, work, step: messaging.tell_edit(settings, work),
    steps.TellMessages: lambda settings, view, work, step: messaging.tell_messages(settings, view, step.known),
    steps.NewAttempt: _new_attempt,
    steps.Stop: _stop,
    steps.TakeReport: lambda settings, view, work, step: reports.take(settings, work),
    steps.InspectReport: lambda settings, view, work, step: reports.inspect_report(settings, work),
    steps.VerifyReport: lambda settings, view, work, step: reports.verify(settings, work, step.again),
    steps.AcceptReport: lambda settings, view, work, step: reports.accept(settings, work, step),
    steps.RejectReport: lambda settings, view, work, step: reports.reject(settings, work, step),
    steps.CloseReport: lambda settings, view, work, step: reports.close(settings, work, step.assignment),
    steps.Publish: lambda settings, view, work, step: pushing.publish_head(settings, work)[1],
    steps.ReadForge: lambda settings, view, work, step: queue.look_afresh(settings, work),
    steps.Inspect: lambda settings, view, work, step: queue.inspect_head(settings, view),
    steps.Verify: lambda settings, view, work, step: queue.verify_head(settings, view, step.again),
    steps.Rework: lambda settings, view, work, step: rework.rework(settings, view, step.complaints),
    steps.MarkReady: lambda settings, view, work, step: forge_steps.mark_ready(settings, view),
    steps.Update: lambda settings, view, work, step: forge_steps.update(settings, view),
    steps.AskApproval: lambda settings, view, work, step: approval.ask_approval(settings, view),
    steps.BeginTrial: lambda settings, view, work, step: queue.begin_trial(settings, view, step),
    steps.EndTrial: lambda settings, view, work, step: trials.leave_trial(settings.root, work),
    steps.Merge: lambda settings, view, work, step: queue.land(settings, view, step),
    steps.RecordMerge: lambda settings, view, work, step: queue.record_landed(settings, view),
    steps.LandAgain: _land_again,
    steps.CatchUp: lambda settings, view, work, step: assembling.catch_up(load_settings(settings.root), work),
    steps.RunStep: lambda settings, view, work, step: ship_steps.take_step(settings, view, step),
    steps.Finish: lambda settings, view, work, step: ship_steps.take_step(settings, view, step),
    steps.Prune: _prune,
    steps.Conclude: _conclude,
}
