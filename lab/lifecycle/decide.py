"""What comes next for a task. Nothing here reads or writes."""

from dataclasses import replace

from lab.lifecycle import gate, steps
from lab.lifecycle.blame import minding_memory
from lab.lifecycle.coworkers import decide_launch, decide_roles
from lab.lifecycle.decisions import Ask, Decision, Do, Over, Wait
from lab.lifecycle.landing import decide_merge, decide_steps
from lab.lifecycle.parts import report_of
from lab.lifecycle.reports import close_report
from lab.lifecycle.retrying import backed_off, is_lasting
from lab.lifecycle.steps import Step
from lab.lifecycle.view import View
from lab.settings.sections import Config
from lab.tasks.task import FINISHED
from lab.work import Work
from lab.work.errands import ends_unmerged
from lab.work.notes import Failure

LEFT_UNDONE = 300
"""How long a step may wait for an overseer that is not working, before that is a need."""


def decide(view: View, config: Config, now: float) -> Decision:
    """The one answer, allowing for who drives the task and for what has failed."""
    decision = minding_memory(view, course(view, config, now))
    if view.handover:
        decision = _under_autopilot(view, _closing_reports(view, decision), now)
        decision = _as_part(view, decision, config, now) if view.part else decision
    else:
        decision = _when_told(view, decision, config, now)
    if isinstance(decision, Ask) and decision.waits_for == "overseer" and not view.has_overseer:
        decision = replace(decision, waits_for="captain")
    if view.handover and isinstance(decision, Ask) and (decision.phase, decision.step) == ("held", steps.Recheck()):
        return replace(decision, step=steps.Run())
    return decision


def _closing_reports(view: View, decision: Decision) -> Decision:
    """Before waiting or pruning, close a report that outlived its assignment. An open case keeps the worktree."""
    if isinstance(decision, Do) and not isinstance(decision.step, steps.Prune):
        return decision
    return close_report(view, decision.phase) or decision


def _as_part(view: View, decision: Decision, config: Config, now: float) -> Decision:
    """Adjust a decision for a plan's part, which reports to the plan's home before it waits or ends."""
    assert view.part
    if isinstance(decision, Do):
        return decision
    news = report_of(view, decision, gate.in_effect(view, config))
    if news != view.part.reported:
        return _under_autopilot(
            view, Do(decision.phase, "Its plan is to hear how it stands.", steps.ReportToPlan(news)), now
        )
    merged = view.part.order.merged
    if isinstance(decision, Ask) and merged and not (view.work and view.work.shipment.merged):
        return replace(decision, reason=f"Its plan is merged in {', '.join(merged)}, but not here. {decision.reason}")
    return decision


def is_automatic(view: View, decision: Decision) -> bool:
    """Whether this is a step that `advance` takes."""
    return isinstance(decision, Do) and (view.handover is not None or isinstance(decision.step, steps.Tell))


def next_command(view: View, decision: Decision) -> str | None:
    """The command that moves the task on. None to wait, or if it is over."""
    if not decision.step or isinstance(decision.step, steps.Answer | steps.Tell):
        return None
    if view.handover and not isinstance(decision, Ask):
        return steps.Advance().command(view.task) if isinstance(decision, Do) else None
    return decision.step.command(view.task)


def course(view: View, config: Config, now: float) -> Decision:
    """What the facts call for, whatever has failed before. A command that someone runs follows this."""
    work, status = view.work, view.facts.status if view.facts else None
    given_up = status in (*FINISHED, "archived")
    if work and work.shipment.done_at and (given_up or not _begun_anew(view, work)):
        if view.part and view.part.tasks_open:
            return Wait("done", "It is merged, and its tasks are being closed.", "dependency")
        if view.handover and not work.pruned:
            return Do("done", "It is done, and its worktree can go.", steps.Prune())
        outcome = view.errand.outcome if view.errand else ""
        return Over("done", outcome or "It is merged, and every step has passed.")
    if work and work.shipment.merged and not work.pruned and not (given_up and work.shipment.cancelled):
        return _after_merge(view, work, config, now)
    if work and status == "done" and view.errand and view.errand.outcome and not work.closed:
        return Do("concluding", "It was cut off while it was being concluded.", steps.Conclude())
    if view.handover and (stopped := _stopped_by_its_file(view)):
        return stopped
    if given_up:
        if work and not work.pruned and view.progress in ("reported", "checked"):
            return decide_roles(view, work, config, now)
        return Over("cancelled", f"Its task is {status}.")
    if work and view.notes.taken and not work.pruned:
        reason = f"The Captain has it, in {work.worktree}. `overseer run {view.task}` gives it back to a worker, "
        return Wait("taken", f"{reason}and with `--review` to the reviewer.", "captain")
    if not work or work.pruned or not work.current or work.current.state == "cancelled":
        return decide_launch(view, config, now)
    if not work.finished:
        return decide_roles(view, work, config, now)
    if ends_unmerged(view.errand, work):
        return Do("concluding", "Its roles have succeeded, and it has nothing to merge.", steps.Conclude())
    if not work.branch:
        return Over("reviewed", "Every role has succeeded.")
    return decide_merge(view, config, now)


def _begun_anew(view: View, work: Work) -> bool:
    """Whether a task that was done once has been handed over again since."""
    return work.pruned and view.handover is not None and view.handover.at > (work.shipment.done_at or 0)


def _after_merge(view: View, work: Work, config: Config, now: float) -> Decision:
    if view.progress in ("reported", "checked"):
        return decide_roles(view, work, config, now)
    decision = decide_steps(view, work, config)
    if not view.handover:
        return decision
    if work.current and work.current.state in ("reserved", "reported"):
        return Do("merged", "Someone has merged it, so its coworker has nothing left to do.", steps.Stop(for_good=True))
    finishing = view.facts and view.facts.status == "done" and decision.step == steps.Finish()
    if finishing or decision.phase == "step_running":
        return decision
    return _stopped_by_its_file(view) or decision


def _stopped_by_its_file(view: View) -> Decision | None:
    """Decide for a task under the autopilot whose file no longer lets it go on; None if it does."""
    facts, work = view.facts, view.work
    if not facts:
        return Ask("queued", "Its file cannot be read.", "captain", None, None)
    if facts.status in (*FINISHED, "archived"):
        if work and not (work.shipment.cancelled or work.shipment.merged or work.pruned):
            return Do("cancelled", f"Its task is {facts.status}.", steps.Stop(for_good=True))
        return Over("cancelled", f"Its task is {facts.status}.")
    if not facts.barred:
        return None
    busy = any(job and job.status == "running" for job in (view.setup, view.verify, view.trial))
    busy |= bool(view.notes.may_be_queued and work and not work.shipment.merged)  # The forge's queue would merge it.
    if busy or (work and work.reserved and view.coworker and view.coworker.alive):
        return Do("blocked", f"{facts.barred}.", steps.Stop())
    if facts.unapproved:
        return Ask("blocked", f"{facts.barred}.", "captain", None, None)
    return Ask("blocked", f"{facts.barred}.", "captain", steps.EditTask(("--status", "pending")), "stalled")


def _under_autopilot(view: View, decision: Decision, now: float) -> Decision:
    if view.halted_at and not isinstance(decision, Over) and decision.phase != "step_running":
        reason = "`stop --all` halted the autopilot."
        return Ask(decision.phase, reason, "captain", steps.CarryOn(), "halted", view.halted_at)
    failure = lasting_failure(view, decision.step) if isinstance(decision, Do) else None
    if not failure or not isinstance(decision, Do):
        return decision
    if is_lasting(failure) and isinstance(decision.step, steps.Prune):
        return Over("done", f"It is done, but its worktree is kept: {failure.cause}")
    if view.work and view.work.finished and not isinstance(decision.step, steps.Conclude):
        return backed_off(decision, failure, now, phase="held", need="shipping_held", remedy=steps.Run())
    return backed_off(decision, failure, now, phase=decision.phase, need="work_failed", remedy=steps.Run())


def lasting_failure(view: View, step: Step | None) -> Failure | None:
    """The recorded failure of this very step, unless the settings have changed or `run` has named the task since."""
    failure = view.notes.failure
    if not (failure and step) or (view.handover and failure.at < view.handover.renewed_at):
        return None
    same = (failure.step, failure.subject, failure.settings) == (steps.fails_as(step), view.subject, view.settings)
    return failure if same else None


def _when_told(view: View, decision: Decision, config: Config, now: float) -> Decision:
    """Adapt a decision for a task that was begun with `work-on`, and so waits for a command at each step."""
    work = view.work
    if not work or isinstance(decision, Over) or is_automatic(view, decision):
        return decision
    shipping = work.finished or work.shipment.merged
    if shipping and view.obstacle and not (work.shipment.done_at or view.dropped_from):
        again = decision.step if isinstance(decision.step, steps.Publish) else steps.Recheck()
        return Ask(
            "held", view.obstacle, "captain", steps.RunStep() if work.shipment.merged else again, "shipping_held"
        )
    if decision.phase == "held" and not work.shipment.merged:  # `merge` says so first, and records it.
        decision = Do("reviewed", decision.reason, steps.Recheck())
    if not isinstance(decision, Do):
        return decision
    if isinstance(decision.step, steps.Launch) and (failure := lasting_failure(view, decision.step)):
        return Ask(decision.phase, failure.cause, "overseer", decision.step, "work_failed", failure.at)
    if work.pruned or work.shipment.cancelled:  # It is open again, but nobody has asked for it since.
        return decision
    silence = config.work.max_silence
    overdue_at = (view.changed_at or now) + (silence if view.overseer_working else min(silence, LEFT_UNDONE))
    if view.left_undone or now >= overdue_at:
        reason = f"{decision.reason} Nobody has acted on that."
        return Ask(decision.phase, reason, "overseer", decision.step, "stalled", view.changed_at)
    return replace(decision, until=overdue_at)
