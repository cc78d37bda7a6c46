"""When a pull request is read again, and what a task waits for on its forge. Nothing here reads or writes."""

from lab.forges.model import Details
from lab.lifecycle import rules, steps
from lab.lifecycle.decisions import Ask, Decision, Do, Phase, Wait
from lab.lifecycle.view import View
from lab.settings.sections import Config

FORGE_SECONDS = 3600
"""How often the autopilot reads a quiet pull request and fetches its base. A change that the eyes see comes sooner."""
CHECKS_SECONDS = 30
"""How long CI gets to begin on a new head or after a draft, unless `eyes.remote_interval` is less."""
LAG_SECONDS = 600
"""How long the forge may take to show a commit that was pushed, before that is a need."""
_SOON = 2


def next_read(view: View, config: Config) -> float:
    """While something is under way on the forge, the pause between two reads doubles from the last change on."""
    answer, seen = view.notes.forge, view.forge
    if not (answer and view.heads and isinstance(seen, Details)):
        return answer.at + FORGE_SECONDS if answer else 0
    state = rules.merge_state(view, seen, config)
    brief = state.brief or seen.pull.head != view.heads.head
    under_way = brief or state.action in ("wait", "queued", "hold") or seen.checks in ("pending", "failure")
    shortest = min(_SOON, config.eyes.remote_interval) if brief else config.eyes.remote_interval
    pause = min(max(answer.at - answer.changed_at, shortest), FORGE_SECONDS) if under_way else FORGE_SECONDS
    return min(answer.at + pause, view.notes.refusal.until if view.notes.refusal else float("inf"))


def leave_draft(view: View, phase: Phase) -> Decision:
    assert view.heads
    ready = view.notes.ready
    if view.handover and ready and ready.head == view.heads.head and view.handover.renewed_at < ready.at:
        reason = "Someone has made its pull request a draft again. Mark it ready, or cancel the task."
        return Ask("held", reason, "captain", steps.Run(), "shipping_held")
    return Do(phase, "Its pull request can leave draft, so that CI and reviewers begin.", steps.MarkReady())


def checks_may_begin_until(view: View, seen: Details, config: Config) -> float:
    """CI takes a moment to show up, and a job that was skipped for a draft satisfies a rule until it does."""
    answer, ready, grace = view.notes.forge, view.notes.ready, min(CHECKS_SECONDS, config.eyes.remote_interval)
    if view.handover and answer:
        return answer.first_at + grace
    skipped = any(run.state == "skipped" for run in seen.runs)
    return ready.at + grace if skipped and ready and ready.head == seen.pull.head else 0


def for_the_push(view: View, phase: Phase, now: float) -> Decision:
    """The branch is pushed, but the pull request still shows an older commit of ours."""
    answer, reason = view.notes.forge, "The forge does not show its newest commit yet."
    if not (view.handover and answer):
        return Wait(phase, reason, "forge", steps.ReadForge())
    if now < answer.first_at + LAG_SECONDS:
        return Wait(phase, reason, "forge", until=answer.first_at + LAG_SECONDS)
    reason = f"{reason} Closing and reopening the pull request can help."
    return Ask("held", reason, "captain", steps.Run(), "shipping_held", answer.first_at)


def on_the_forge(
    view: View, seen: Details, phase: Phase, missing: set[str], reasons: str, config: Config, now: float
) -> Decision:
    """Decide for a gate that only the forge keeps shut: by a rule, a check, an objection or a missing approval."""
    action = rules.merge_state(view, seen, config).action if "rules" in missing else "merge"
    if action == "update" and "objections" not in missing:
        return Do(phase, f"Its branch is to be brought up to date with {seen.base}. {reasons}", steps.Update())
    if action in ("hold", "rework"):
        return Ask("held", reasons, "captain", steps.Run() if view.handover else steps.Recheck(), "shipping_held")
    answer = view.notes.forge
    if not (view.handover and answer):
        return Wait(phase, reasons, "forge", steps.ReadForge())
    if action == "person" or missing & {"approval", "objections"}:
        return Ask(phase, f"It waits for a person on the forge. {reasons}", "forge", None, "review")
    under_way = action != "merge" or seen.checks == "pending"
    until = answer.changed_at + config.work.max_silence if under_way else checks_may_begin_until(view, seen, config)
    if now < until:
        return Wait(phase, reasons, "forge", until=until)
    reasons = f"Nothing has changed on the forge for too long. {reasons}" if under_way else reasons
    return Ask(phase, reasons, "forge", steps.Run(), "shipping_held", until)
