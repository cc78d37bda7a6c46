"""`merge`: take the life cycle's steps from a reviewed commit to a merged one, until one has to wait."""

import time
from dataclasses import replace

from lab import jobs
from lab.errors import OverseerError
from lab.forges.model import Details
from lab.lifecycle import rules
from lab.lifecycle.decisions import Ask, Decision, Do, Wait, verb_of
from lab.lifecycle.gate import standing_approval
from lab.lifecycle.landing import decide_merge
from lab.lifecycle.view import View
from lab.settings import Settings
from lab.work import Work, load_work
from lab.work.notes import change_notes
from overseer.applying import apply
from overseer.shipping import Outdated, Result, result, shipping
from overseer.shipping.approval import close_cases
from overseer.shipping.gating import Gate, gate_of, merge_command
from overseer.shipping.queueing import hold_queue, look_afresh

_MOST_STEPS = 20  # Without a wait. More means that a step does not have its effect.
_PATIENCE = 60  # Seconds for which a forge that is only catching up is asked again.


class _Held(OverseerError):
    """A shut gate that no command and no wait will open. As a failure, it is saved for `status` to show."""

    def __init__(self, report: Result, reason: str) -> None:
        self.report = report
        super().__init__(reason)


def merge(settings: Settings, name: str, *, wait: bool = True, dry_run: bool = False) -> Result:
    first, deadline = True, time.monotonic() + _PATIENCE
    while True:
        try:
            with shipping(settings, name, "merge", dry_run) as work:
                outcome = (
                    _plan(settings, work)
                    if dry_run
                    else _advance(settings, work, first, wait and time.monotonic() < deadline)
                )
                if isinstance(outcome, Result):
                    return outcome
                if not wait:
                    return result(settings, work, "running", outcome.reason)
        except _Held as held:
            return held.report
        first = False
        if outcome.job:
            jobs.wait(outcome.job)
        else:
            time.sleep(2 if outcome.waits_for == "forge" else 0.1)


def _plan(settings: Settings, work: Work) -> Result:
    if work.shipment.merged:
        return _merged(settings, work)
    view = look_afresh(settings, work, dry_run=True)
    gate = gate_of(settings, view)
    if view.heads and view.heads.landed:
        return result(settings, work, "dry_run", f"Would record that it is merged, as {view.heads.landed.commit}.")
    if gate.missing:
        return _shut(settings, work, gate)
    return result(settings, work, "dry_run", f"Would merge {gate.head} into {work.base}.", head=gate.head)


def _advance(settings: Settings, work: Work, first: bool, patient: bool) -> Result | Wait:
    """Take the merge's due steps.

    `first` is false once this command has waited: only a new command runs again what could not start.
    """
    root, refusal = settings.root, None
    if first:
        change_notes(root, work.task, refusal=None)
    for _ in range(_MOST_STEPS):
        if work.shipment.merged:
            close_cases(root, work)
            return _merged(settings, work)
        with hold_queue(root):
            view = look_afresh(settings, work)
            gate, decision = gate_of(settings, view), decide_merge(view, settings.config, time.time())
            assert view.work
            work, step = view.work, decision.step
            close_cases(root, work, keep=gate.head)
            ours = step and verb_of(step) == "merge" and (isinstance(decision, Do) or (first and step.again))
            ours = ours or (step and step.kind == "publish" and gate.head in view.notes.updates)
            if (
                patient
                and isinstance(decision, Wait)
                and decision.waits_for == "forge"
                and _catching_up(settings, view)
            ):
                return decision
            if not (step and ours):
                return _stopped(settings, view, gate, decision, refusal)
            try:
                apply(settings, view, step)
            except Outdated as error:
                if refusal:
                    raise
                refusal = error
        first, work = False, _reloaded(settings, work)
        if step.kind == "rework":
            said = _after(refusal, f"Not merged, and rework is planned. {_reasons(gate) or decision.reason}")
            return result(settings, work, "rework", said, head=gate.head, missing=gate.missing)
    raise OverseerError(f"{work.task} does not come any closer to its merge", "See `overseer why`")


def _catching_up(settings: Settings, view: View) -> bool:
    """Whether the forge has yet to show a push, or to test the merge."""
    seen, heads = view.forge, view.heads
    if not (isinstance(seen, Details) and heads):
        return False
    return (seen.pull.head != heads.head and not heads.unpushed) or rules.merge_state(view, seen, settings.config).brief


def _reloaded(settings: Settings, work: Work) -> Work:
    saved = load_work(settings.root, work.task) or work
    return replace(saved, shipment=replace(saved.shipment, obstacle=""))


def _stopped(settings: Settings, view: View, gate: Gate, decision: Decision, refusal: Outdated | None) -> Result | Wait:
    """The report for a decision that is not this command's to act on."""
    work = view.work
    assert work
    soon = isinstance(decision, Wait) and decision.waits_for != "dependency" and not gate.missing
    if isinstance(decision, Wait) and (decision.waits_for == "job" or soon):
        return decision
    case = standing_approval(view) if decision.phase == "awaiting_approval" else None
    if case and isinstance(decision, Ask):
        said = _after(refusal, f"Not merged yet: the case {case.id} asks the Captain to approve {gate.head}.")
        return result(settings, work, "blocked", said, head=gate.head, case=case.id, missing=gate.missing)
    shut = _shut(settings, work, gate)
    shut = replace(shut, message=_after(refusal, shut.message if gate.missing else f"Not merged. {decision.reason}"))
    if work.finished and decision.phase == "held":
        if not gate.missing:
            raise OverseerError(decision.reason)
        raise _Held(shut, "; ".join(f"{each.name}: {each.evidence}" for each in gate.missing))
    return shut


def _after(refusal: Outdated | None, message: str) -> str:
    return f"{str(refusal)[0].upper()}{str(refusal)[1:]} {message}" if refusal else message


def _shut(settings: Settings, work: Work, gate: Gate) -> Result:
    shut = result(settings, work, "blocked", f"Not merged. {_reasons(gate)}", head=gate.head, missing=gate.missing)
    return replace(shut, next=None if gate.next == merge_command(work) else gate.next)


def _reasons(gate: Gate) -> str:
    return "".join(f"\n  {each.name}: {each.evidence}" for each in gate.missing)


def _merged(settings: Settings, work: Work) -> Result:
    merge = work.shipment.merged
    assert merge
    who = "Someone merged" if merge.by_hand else "Merged"
    skipped = ", ".join(each.name for each in merge.conditions if each.blocks)
    said = f"{who} {merge.head} into {work.base}" + (f", as {merge.commit}." if merge.commit != merge.head else ".")
    return result(settings, work, "merged", said + (f" The gate was not passed: {skipped}." if skipped else ""))
