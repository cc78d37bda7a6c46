"""What comes next from a reviewed commit to `done`. Nothing here reads or writes."""

from collections.abc import Mapping
from dataclasses import replace

from lab.forges.model import Details
from lab.lifecycle import feedback, forge_waits, gate
from lab.lifecycle.complaints import complaints, declined_key, was_sent
from lab.lifecycle.coworkers import cannot_verify
from lab.lifecycle.decisions import Ask, Decision, Do, Step, Wait
from lab.lifecycle.view import Heads, InPlan, StepOutcome, View
from lab.settings.sections import Config
from lab.text import one_line
from lab.work import REVIEWER, Work
from lab.work.approvals import decision as said
from lab.work.ship_rules import config_for
from lab.work.shipment import Condition

_Missing = Mapping[str, Condition]


def decide_merge(view: View, config: Config, now: float) -> Decision:
    """Decide for a task whose roles have succeeded. `merge` also asks about others, and takes only its own steps."""
    work, heads = view.work, view.heads
    assert work and heads
    config = config_for(config, work)
    if not heads.tip:
        return _held(f"The branch {work.branch} does not exist. Restore it, or run `overseer work-on`.")
    phase = _phase(view, work, config)
    if not (view.handover and work.shipment.pull and work.shipment.pull.number):
        return _at_the_gate(view, work, heads, phase, config, now)
    due = forge_waits.next_read(view, config)
    if view.forge_is_old or now >= due:
        return Do(phase, "Its pull request is to be read again.", Step("read_forge"))
    decision = _at_the_gate(view, work, heads, phase, config, now)
    return replace(decision, until=min(decision.until, due))


def _phase(view: View, work: Work, config: Config) -> str:
    pull = work.shipment.pull
    if config.ship.forge and not (pull and work.current and pull.up_to == work.current.id):
        return "unpublished"
    if config.ship.approval == "forge":
        return "published"
    case = gate.standing_approval(view)
    return "reviewed" if not case else "answered" if case.answer else "awaiting_approval"


def _at_the_gate(view: View, work: Work, heads: Heads, phase: str, config: Config, now: float) -> Decision:
    details = view.forge if isinstance(view.forge, Details) else None
    if details and details.pull.state == "merged" and details.base != work.base:
        return _held(f"It was merged into another branch than {work.base}. Finish the task by hand, or cancel it.")
    if view.trial and view.trial.status == "running":
        reason = f"`verify` is running on its merge with {work.base}. Its log is {view.trial.log}."
        return Wait("verifying", reason, "job", until=0, job=view.trial)
    if view.half_checkout:
        return Do(phase, "A checkout in its worktree failed half way, and is to be undone.", Step("end_trial"))
    if gate.on_trial(view):
        return Do(phase, f"`verify` has ended on its merge with {work.base}.", Step("end_trial"))
    if heads.landed:
        return Do(phase, f"It has been merged into {work.base}.", Step("record_merge"))

    missing: _Missing = {each.name: each for each in gate.conditions(view, config) if each.blocks}
    found = tuple(complaints(view, config, missing))
    if details and details.pull.state == "closed":
        return replace(_held("Its pull request is closed. Reopen it, or cancel the task."), waits_for="overseer")
    if work.current and work.current.state == "succeeded" and not all(was_sent(view, each.key) for each in found):
        return Do(phase, "It must go back to a worker.", Step("rework", complaints=found))
    unmended = [each for each in found if not each.key.startswith(("declined ", *feedback.KINDS))]
    if unmended and not missing:
        return _held(unmended[0].text)
    if missing:
        return _open_the_gate(view, work, heads, phase, missing, bool(unmended), config, now)
    if view.handover and phase == "unpublished":
        return Do(phase, "Its pull request lacks the newest verdict.", Step("publish"))
    return _take_its_turn(view, work, heads, phase, config, now)


def _open_the_gate(
    view: View, work: Work, heads: Heads, phase: str, missing: _Missing, unmended: bool, config: Config, now: float
) -> Decision:
    """Do what meets a missing condition, or say who can."""
    details = view.forge if isinstance(view.forge, Details) else None
    reasons = "; ".join(f"{name}: {each.evidence}" for name, each in missing.items())
    if gate.busy(view):
        return Wait(phase, reasons, "agent")
    if "review" in missing and REVIEWER in work.roles and heads.head == heads.tip:
        reason = f"Review it again: {missing['review'].evidence}."
        return Do(phase, reason, Step("new_attempt", REVIEWER, reason, excused=True))
    pull = work.shipment.pull
    unpushed = (
        bool(config.ship.forge) and not heads.foreign and (heads.unpushed or not (pull and heads.tip in pull.heads))
    )
    lagging = details is not None and details.pull.head != heads.head
    can_verify = "verify" in missing and not missing.keys() & {"worktree", "review"}
    if can_verify and view.verify and view.verify.status == "running":
        return Wait("verifying", f"`verify` is running. Its log is {view.verify.log}.", "job", until=0, job=view.verify)
    if can_verify and view.verify and view.verify.never_started:
        return cannot_verify(view, phase, Step("verify", again=True))
    if can_verify and (not view.verify or view.verify.status == "lost"):
        return Do(phase, f"`verify` has not run on {heads.head}.", Step("verify"))
    if phase == "unpublished" or unpushed:
        return Do("unpublished", "The forge lacks its newest commit or verdict.", Step("publish"))
    if lagging and not unmended:
        return forge_waits.for_the_push(view, phase, now)
    if REVIEWER not in work.roles:
        reason = "It has no reviewer, so a person merges it."
        return Ask("unreviewed", reason, "captain", Step("recheck"), "shipping_held")
    if unmended or missing.keys() & {"worktree", "verify", "review"}:
        return _held(reasons)
    if view.handover and details and details.pull.draft:
        return forge_waits.leave_draft(view, phase)

    unknown = pull is not None and pull.number is not None and not details
    left = missing.keys() - {"checks", "rules"} - ({"pull_request", "objections"} if unknown else set())
    case = gate.standing_approval(view) if config.ship.approval != "forge" else None
    if "approval" in missing and case and not case.answer and (left == {"approval"} or "objections" in left):
        reason = f"The case {case.id} awaits the Captain."
        return Ask("awaiting_approval", reason, "captain", Step("answer", case.id), None)
    if unknown and config.ship.approval == "forge":
        return Wait(phase, "It can be merged once another account has approved it.", "forge", Step("read_forge"))
    if unknown:
        return Do(phase, _about(view) or "Its pull request is to be read.", Step("read_forge"))
    if left & {"pull_request", "conflicts"}:
        return _held(reasons)
    if left == {"approval"} and config.ship.approval != "forge" and view.part:
        return Wait("awaiting_approval", "It waits for the approval of its whole plan.", "dependency")
    if left == {"approval"} and config.ship.approval != "forge":
        return Do(phase, _about(view) or "The Captain is to be asked.", Step("ask_approval"))
    if not details:
        return Wait(phase, reasons, "forge", Step("read_forge"))
    if details.pull.draft and "objections" not in missing:
        return forge_waits.leave_draft(view, phase)
    return forge_waits.on_the_forge(view, details, phase, set(missing), reasons, config, now)


def _about(view: View) -> str:
    case = gate.standing_approval(view)
    return f"The Captain has answered {case.id}." if case and case.answer else ""


def why_ask_again(view: View) -> str:
    """What the Captain is told when asked about the same commit once more; empty if their last answer stands."""
    case = gate.standing_approval(view)
    if case and said(case) == "no" and was_sent(view, declined_key(case.id)):
        return f"You declined this commit in {case.id}. It has been through rework, and came back unchanged."
    if case and said(case) == "unclear":
        return f"Your answer to {case.id} was neither a plain yes nor a no: {one_line(case.answer, 1000)}"
    return ""


def _take_its_turn(view: View, work: Work, heads: Heads, phase: str, config: Config, now: float) -> Decision:
    """The gate is open. The tree that lands must have passed `verify`, and merges into one base take turns."""
    if isinstance(view.forge, Details):
        if view.forge.pull.draft:
            return forge_waits.leave_draft(view, phase)
        if now < (until := forge_waits.checks_may_begin_until(view, view.forge, config)):
            return Wait(phase, "The forge's checks may yet begin.", "forge", until=until)
    trial = gate.current_trial(view)
    proven = trial is not None and trial.status == "passed"
    if view.turn and not proven and (view.turn.job or now < view.turn.until):
        reason = f"{view.turn.task} is ahead of it in the merge queue."
        return Wait(phase, reason, "job", Step("merge"), view.turn.until, view.turn.job)
    if config.work.verify and heads.error:
        return _held(f"Its merge with {work.base} cannot be verified: {heads.error}")
    if proven or not (heads.behind and config.work.verify):
        if view.part and view.part.order.waits:
            return Wait("approved", f"It is approved, but {view.part.order.waits}", "dependency")
        return Do(phase, _about(view) or "It can be merged.", Step("merge"))
    if trial and trial.never_started:
        return cannot_verify(view, phase, Step("begin_trial", again=True))
    again = trial is not None and trial.status == "failed"
    return Do(
        phase, f"{work.base} has moved, so the merged result is to be verified.", Step("begin_trial", again=again)
    )


def _held(reason: str) -> Ask:
    return Ask("held", reason, "captain", Step("recheck"), "shipping_held")


def steps_left(view: View, work: Work, config: Config) -> list[str]:
    passed = {run.name for run in work.shipment.runs if run.passed}
    passed |= {view.last_step.run.name} if view.last_step and view.last_step.state == "passed" else set()
    return [step.name for step in config_for(config, work).ship.steps if step.name not in passed]


def decide_steps(view: View, work: Work, config: Config) -> Decision:
    """Decide for a merged task. A ship step that failed or was cut short runs again only when someone says so."""
    if view.plan and work.lands_in and not view.plan.shipped:
        return _landed(work, view.plan)
    last, left = view.last_step, steps_left(view, work, config)
    step = Step("run_step", left[0]) if left else Step("finish")
    if not last:
        return Do("merged", "It is merged.", step)
    name, since = f"The step {last.run.name}", last.run.at
    match last.state:
        case "waiting":
            reason = f"{name} awaits `overseer hitl answer {last.run.case}`."
            return Ask("awaiting_secret", reason, "captain", Step("answer", str(last.run.case)), None, since, 0)
        case "running":
            return Wait("step_running", f"{name} is running. Its log is {last.log}.", "job", until=0)
        case "failed":
            return Ask("step_failed", f"{name} failed: {_why(last)}", "captain", step, "step_failed", since)
        case "unknown":
            reason = f"{name} has an unknown outcome, which only the Captain can settle: {_why(last)}"
            return Ask("step_unknown", reason, "captain", Step("rule"), "step_unknown", since)
        case "never_started" if last.run.case:  # Cancelled or unanswered: asking again at once would nag.
            return Ask("step_failed", f"{name} never started: {last.detail}", "captain", step, "step_failed", since)
    return Do("merged", f"{name} {'passed' if last.state == 'passed' else 'has not started'}.", step)


def _landed(work: Work, plan: InPlan) -> Decision:
    if plan.order.cancelled:
        reason = f"It has landed on {work.base}, but that plan was cancelled."
        return Ask("landed", reason, "captain", Step("edit_task", reason="--status cancelled"), "stalled")
    return Wait("landed", f"It has landed on {work.base}, and is done once that is merged.", "dependency")


def _why(step: StepOutcome) -> str:
    return step.detail + (f" Its log is {step.log}." if step.log else "")
