"""The merge queue's decisions: whose turn it is, and how many tasks to verify or land. Nothing here reads or writes.

The tree that lands must have passed `verify`. Local merges go together, and a red batch is bisected.
"""

from collections.abc import Sequence
from dataclasses import replace

from lab.lifecycle import steps
from lab.lifecycle.blame import cannot_verify
from lab.lifecycle.decisions import Ask, Decision, Do, Phase, Wait
from lab.lifecycle.shut_gate import about_answer, held
from lab.lifecycle.view import Heads, Queued, Turn, View
from lab.settings.sections import Config
from lab.work import Work

MOST_TRIES = 5
"""How often a merge may pass `verify` and find that the base has moved, before that is a need."""


def take_turn(view: View, work: Work, heads: Heads, phase: Phase, config: Config, now: float) -> Decision:
    """Decide for a task whose gate is open. Without the view's `queue`, the step only says that one is due."""
    if view.plan and view.plan.is_held:
        return Wait(phase, "A change to it awaits the Captain's approval.", "dependency")
    if view.turn and (not view.turn.until or now < view.turn.until):
        return _behind(view, view.turn, phase)
    if config.work.verify and heads.error:
        return held(f"Its merge with {work.base} cannot be verified: {heads.error}")
    trial, alone = view.trial, f"Its merge with {work.base} as that is now is to be verified."
    if (trial and trial.status == "passed") or view.has_passed_in_batch or not config.work.verify:
        if view.part and view.part.in_the_way:
            return replace(held(f"It is approved, but {view.part.in_the_way}, and it carries on."), until=0)
        if view.part and view.part.order.waits:
            return Wait("approved", f"It is approved, but {view.part.order.waits}", "dependency", until=0)
        decision: Decision = Do(phase, about_answer(view) or "It can be merged.", steps.Merge())
    elif trial and trial.is_inconclusive:
        decision = cannot_verify(view, phase, steps.BeginTrial(again=True))
    else:
        decision = _outrun(view, work, heads) or Do(phase, alone, steps.BeginTrial())
    if not (view.queue and isinstance(decision, Do)):
        return decision
    step = next_move(view.queue, view.base_is_red)
    tasks = [each.view.task for each in view.queue[: step.count]]
    if tasks == [view.task] and isinstance(decision.step, type(step)):
        return decision
    if isinstance(step, steps.Merge):
        return Do(phase, f"{', '.join(tasks)} can be merged.", step)
    return Do(phase, f"The merge of {', '.join(tasks)} into {work.base} is to be verified.", step)


def next_move(queue: Sequence[Queued], base_is_red: bool = False) -> steps.BeginTrial | steps.Merge:
    """Land the longest front of the queue that has passed, or else choose the front to verify."""
    results = {count: each.result for count, each in enumerate(queue, 1)}
    red = min((count for count in results if count > 1 and results[count] == "red"), default=0)
    green = max((count for count in results if results[count] == "green"), default=0)
    trial = queue[0].view.notes.trial
    # The first has often passed alone, before its review. It still goes with the rest, unless that was its turn.
    goes_with_the_rest = green == 1 < len(queue) and not red and not (trial and trial.check == queue[0].check)
    if green and (base_is_red or not goes_with_the_rest):
        return steps.Merge(count=green)
    return steps.BeginTrial(count=1 if base_is_red else red // 2 or len(queue))


def _behind(view: View, turn: Turn, phase: Phase) -> Wait:
    tasks = ", ".join(turn.tasks)
    if turn.job and view.task in turn.tasks:
        reason = f"`verify` is running on the merge of {tasks}. Its log is {turn.job.log}."
        return Wait("verifying", reason, "job", until=0, job=turn.job)
    reason = f"{tasks} {'is' if len(turn.tasks) == 1 else 'are'} ahead of it in the merge queue."
    return Wait(phase, reason, "job", steps.Merge(), turn.until, turn.job)


def _outrun(view: View, work: Work, heads: Heads) -> Ask | None:
    last = view.notes.trial
    if not last or last.head != heads.head or last.base == heads.base or last.wasted + 1 < MOST_TRIES:
        return None
    if view.handover and view.handover.renewed_at > last.at:
        return None
    reason = f"{work.base} has moved while `verify` ran on its merge, {MOST_TRIES} times in a row. Let it rest a while."
    step = steps.Run() if view.handover else steps.BeginTrial(again=True)
    return Ask("held", reason, "captain", step, "shipping_held", last.at)
