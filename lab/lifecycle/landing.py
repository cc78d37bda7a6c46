"""What comes next from a reviewed commit to `done`. Nothing here reads or writes."""

from collections.abc import Mapping
from dataclasses import replace

from lab.forges.model import Details
from lab.lifecycle import feedback, forge_waits, gate, steps
from lab.lifecycle.blame import on_red_base
from lab.lifecycle.complaints import complaints, declined_key, was_sent
from lab.lifecycle.decisions import Ask, Decision, Do, Phase, Wait
from lab.lifecycle.merge_queue import take_turn
from lab.lifecycle.shut_gate import ShutGate, held, open_the_gate
from lab.lifecycle.view import Heads, InPlan, StepOutcome, View
from lab.settings.sections import Config
from lab.text import one_line
from lab.work import ASSEMBLY, Work
from lab.work.approvals import decision as said
from lab.work.ship_rules import config_for
from lab.work.shipment import Condition

_Missing = Mapping[str, Condition]


def decide_merge(view: View, config: Config, now: float) -> Decision:
    """Decide for a task whose roles have succeeded. `merge` also asks about others, and takes only its own steps."""
    work, heads = view.work, view.heads
    assert work and heads
    decision = _decide_merge(view, work, heads, gate.in_effect(view, config), now)
    if _wants_inspection(view, work, heads, decision):
        return Do(decision.phase, "What it would land is to be inspected.", steps.Inspect())
    return decision


def _wants_inspection(view: View, work: Work, heads: Heads, decision: Decision) -> bool:
    """After a clean move of the base, the last inspection will do for everything but the merge itself."""
    needs_none = isinstance(decision.step, steps.LandAgain | steps.EndTrial | steps.NewAttempt)
    if heads.inspection == "current" or not work.finished or needs_none:
        return False
    if heads.inspection == "older":
        return isinstance(decision, Do) and isinstance(decision.step, steps.BeginTrial | steps.Merge)
    return isinstance(decision, Do) or (view.handover is not None and decision.phase != "verifying")


def _decide_merge(view: View, work: Work, heads: Heads, config: Config, now: float) -> Decision:
    if not heads.tip:
        return held(f"The branch {work.branch} does not exist. Restore it, or run `overseer work-on`.")
    if work.lands_in and view.plan and view.plan.merged_into:
        reason = f"Its plan was merged without it, so it goes to {view.plan.merged_into} by itself."
        return Do("reviewed", reason, steps.LandAgain(view.plan.merged_into))
    phase = _phase(view, work, config)
    if not (view.handover and work.shipment.pull and work.shipment.pull.number):
        return _at_the_gate(view, work, heads, phase, config, now)
    due = forge_waits.next_read(view, config)
    if view.forge_is_old or now >= due:
        return Do(phase, "Its pull request is to be read again.", steps.ReadForge())
    decision = _at_the_gate(view, work, heads, phase, config, now)
    return replace(decision, until=min(decision.until, due))


def _phase(view: View, work: Work, config: Config) -> Phase:
    pull = work.shipment.pull
    is_published = pull and work.current and pull.up_to == work.current.id
    if config.ship.forge and not (is_published or gate.holds_back(view)):
        return "unpublished"
    if config.ship.approval == "forge":
        return "published"
    case = gate.standing_approval(view)
    return "reviewed" if not case else "answered" if case.answer else "awaiting_approval"


def _at_the_gate(view: View, work: Work, heads: Heads, phase: Phase, config: Config, now: float) -> Decision:
    details = view.forge if isinstance(view.forge, Details) else None
    if details and details.pull.state == "merged" and details.base != work.base:
        return held(f"It was merged into another branch than {work.base}. Finish the task by hand, or cancel it.")
    if view.trial and view.trial.status == "running":
        reason = f"`verify` is running{f' on its merge with {work.base}' * heads.behind}. Its log is {view.trial.log}."
        return Wait("verifying", reason, "job", until=0, job=view.trial)
    if view.half_checkout:
        return Do(phase, "A checkout in its worktree failed half way, and is to be undone.", steps.EndTrial())
    if gate.on_trial(view):
        return Do(phase, f"Its worktree is still at a merge with {work.base}.", steps.EndTrial())
    if heads.landed:
        return Do(phase, f"It has been merged into {work.base}.", steps.RecordMerge())

    if view.part and (unfinished := _unfinished_plan(view, view.part, work)):
        return unfinished
    if view.red_base and not gate.busy(view):
        return on_red_base(view, view.red_base, phase, steps.Verify())
    missing: _Missing = {each.name: each for each in gate.conditions(view, config) if each.blocks}
    found = tuple(complaints(view, config, missing))
    if details and details.pull.state == "closed":
        return replace(held("Its pull request is closed. Reopen it, or cancel the task."), waits_for="overseer")
    if work.current and work.current.state == "succeeded" and not all(was_sent(view, each.key) for each in found):
        return Do(phase, "It must go back to a worker.", steps.Rework(found))
    unmended = [each for each in found if not each.key.startswith(("declined ", *feedback.KINDS))]
    if unmended and not missing:
        return held(unmended[0].text)
    if missing:
        return open_the_gate(ShutGate(view, work, heads, phase, missing, bool(unmended), config, now))
    if view.handover and phase == "unpublished":
        return Do(phase, "Its pull request lacks the newest verdict.", steps.Publish())
    return _take_its_turn(view, work, heads, phase, config, now)


def _unfinished_plan(view: View, part: InPlan, work: Work) -> Decision | None:
    """A task of the plan may have been opened again since the whole was assembled. The whole then waits for it."""
    if waiting := [each.name for each in part.members if each.state == "waiting"]:
        return Wait("queued", f"It waits for {', '.join(waiting[:5])} to land.", "dependency")
    tip = view.heads.tip if view.heads else ""
    if tip in (each.commit for each in part.members) and tip not in (each.head for each in work.assignments):
        return Do("queued", "A task has landed since it was assembled.", steps.NewAttempt(ASSEMBLY, excused=True))
    return None


def why_ask_again(view: View) -> str:
    """What the Captain is told when asked about the same commit once more; empty if their last answer stands."""
    case = gate.standing_approval(view)
    if case and said(case) == "no" and was_sent(view, declined_key(case.id)):
        return f"You declined this commit in {case.id}. It has been through rework, and came back unchanged."
    if case and said(case) == "unclear":
        return f"Your answer to {case.id} was neither a plain yes nor a no: {one_line(case.answer, 1000)}"
    return ""


def _take_its_turn(view: View, work: Work, heads: Heads, phase: Phase, config: Config, now: float) -> Decision:
    """The gate is open."""
    if isinstance(view.forge, Details):
        if view.forge.pull.draft:
            return forge_waits.leave_draft(view, phase)
        if now < (until := forge_waits.checks_may_begin_until(view, view.forge, config)):
            return Wait(phase, "The forge's checks may yet begin.", "forge", until=until)
    return take_turn(view, work, heads, phase, config, now)


def steps_left(view: View, work: Work, config: Config) -> list[str]:
    passed = {run.name for run in work.shipment.runs if run.passed}
    passed |= {view.last_step.run.name} if view.last_step and view.last_step.state == "passed" else set()
    return [step.name for step in config_for(config, work).ship.steps if step.name not in passed]


def decide_steps(view: View, work: Work, config: Config) -> Decision:
    """Decide for a merged task. A ship step that failed or was cut short runs again only when someone says so."""
    if dropped := decide_dropped(view, work):
        return dropped
    if view.plan and work.lands_in and not view.plan.shipped:
        return _landed(work, view.plan)
    last, left = view.last_step, steps_left(view, work, config)
    step: steps.Step = steps.RunStep(left[0]) if left else steps.Finish()
    if not last and left and awaits_confirmation(view, work):
        reason = f"It reached {work.base} without the gate, so no ship step runs until you say so: {', '.join(left)}."
        return Ask("held", reason, "captain", steps.ConfirmShip(), "shipping_held")
    setup = view.setup if left else None
    if setup and setup.status == "running":
        return Wait("step_running", f"`setup` is running for its steps. Its log is {setup.log}.", "job", until=0)
    if setup and setup.status == "failed":
        return Ask("step_failed", f"The setup for its steps failed: {setup.trouble}", "captain", step, "step_failed")
    if not last:
        return Do("merged", "It is merged.", step)
    name, since = f"The step {last.run.name}", last.run.at
    match last.state:
        case "waiting":
            reason = f"{name} awaits `overseer hitl answer {last.run.case}`."
            return Ask("awaiting_secret", reason, "captain", steps.Answer(str(last.run.case)), None, since, 0)
        case "running":
            return Wait("step_running", f"{name} is running. Its log is {last.log}.", "job", until=0)
        case "failed":
            return Ask("step_failed", f"{name} failed: {_why(last)}", "captain", step, "step_failed", since)
        case "unknown":
            reason = f"{name} has an unknown outcome, which only the Captain can settle: {_why(last)}"
            return Ask("step_unknown", reason, "captain", steps.Rule(), "step_unknown", since)
        case "never_started" if last.run.case:  # Cancelled or unanswered: asking again at once would nag.
            return Ask("step_failed", f"{name} never started: {last.detail}", "captain", step, "step_failed", since)
    return Do("merged", f"{name} {'passed' if last.state == 'passed' else 'has not started'}.", step)


def awaits_confirmation(view: View, work: Work) -> bool:
    """Whether the task is `ungated`, and the Captain has not let it through the gate since, or confirmed it."""
    merge = work.shipment.merged
    if not (merge and view.notes.is_ungated) or view.notes.ship_confirmed:
        return False
    return merge.by_hand or not any(each.by == "Captain" for each in merge.conditions)


def decide_dropped(view: View, work: Work, by_hand: bool = False) -> Decision | None:
    """Decide for a task that is recorded as merged, although what merges does not hold its commit."""
    merge, last = work.shipment.merged, view.last_step
    if not (merge and view.dropped_from) or (last and last.state in ("running", "waiting")):
        return None
    reason, again = f"{view.dropped_from} does not hold its merge.", steps.LandAgain(view.dropped_from)
    if work.lands_in or view.notes.merge_again or by_hand:
        return Do("reviewed", reason, again)
    reason += " Have it merged again, or cancel it. If you only amended it, set its status to done."
    return Ask("held", reason, "captain", steps.Run(), "shipping_held")


def _landed(work: Work, plan: InPlan) -> Decision:
    if plan.order.cancelled:
        reason = f"It has landed on {work.base}, but that plan was cancelled."
        return Ask("landed", reason, "captain", steps.EditTask(("--status", "cancelled")), "stalled")
    return Wait("landed", f"It has landed on {work.base}, and is done once that is merged.", "dependency")


def _why(step: StepOutcome) -> str:
    return step.detail + (f" Its log is {step.log}." if step.log else "")
