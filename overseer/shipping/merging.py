"""`merge`: have the driver take a task from a reviewed commit to a merged one, and say how far it came."""

import time
from dataclasses import replace

from lab.errors import OverseerError
from lab.forges.model import Details
from lab.lifecycle import rules, steps
from lab.lifecycle.decisions import Ask, Decision, Wait
from lab.lifecycle.gate import standing_approval
from lab.lifecycle.look import look
from lab.lifecycle.scene import Scene
from lab.lifecycle.view import View
from lab.settings import Settings
from lab.work import Work, hold_work, load_work
from lab.work.notes import change_notes
from observe.reports import TaskReport
from overseer.engine import reconcile, verbs
from overseer.landing import Outdated
from overseer.landing.approval import close_cases
from overseer.landing.queue import look_afresh
from overseer.shipping.gating import Gate, gate_of
from overseer.shipping.results import Result, result, shipping, subject_of

_PATIENCE = 60  # Seconds for which a forge that is only catching up is asked again.


class _Held(OverseerError):
    """A shut gate that no command and no wait will open. As a failure, it is saved for `status` to show."""

    def __init__(self, report: Result, reason: str) -> None:
        self.report = report
        super().__init__(reason)


def merge(settings: Settings, name: str, *, wait: bool = True, dry_run: bool = False) -> Result:
    try:
        with shipping(settings, name, "merge", dry_run) as work:
            return _plan(settings, work) if dry_run else _merge(settings, work, wait)
    except _Held as held:
        return held.report


def _merge(settings: Settings, work: Work, wait: bool) -> Result:
    root, deadline = settings.root, time.monotonic() + _PATIENCE

    def waits(view: View, decision: Wait) -> bool:
        patient = decision.waits_for == "forge" and time.monotonic() < deadline
        return wait and (_ends_soon(settings, view, decision) or (patient and _catching_up(settings, view)))

    with hold_work(root, work.task):
        change_notes(root, work.task, refusal=None)
    subject = subject_of(settings, work, verbs.MERGE)
    outcome = reconcile(subject, waits)
    view, decision, refusal = outcome.view, outcome.decision, next(iter(subject.outdated), None)
    work = load_work(root, work.task) or work
    if not decision:
        close_cases(root, work)
        return _merged(settings, work)
    gate = gate_of(settings, view)
    if isinstance(decision.step, steps.Rework):
        said = _after(refusal, f"Not merged, and rework is planned. {_reasons(gate) or decision.reason}")
        return result(settings, work, "rework", said, head=gate.head, missing=gate.missing)
    if isinstance(decision, Wait) and _ends_soon(settings, view, decision):
        return result(settings, work, "running", decision.reason)
    return _stopped(settings, view, gate, decision, refusal)


def _ends_soon(settings: Settings, view: View, decision: Wait) -> bool:
    if decision.waits_for in ("job", "slot", "dependency"):
        return decision.waits_for != "dependency"
    return not any(each.blocks for each in TaskReport(settings, view).conditions)


def _plan(settings: Settings, work: Work) -> Result:
    if work.shipment.merged:
        if not work.shipment.done_at and look(Scene(settings), work.task, work).dropped_from:
            return result(settings, work, "dry_run", f"Would merge it again, since {work.base} has lost its merge.")
        return _merged(settings, work)
    view = replace(look_afresh(settings, work, dry_run=True), obstacle="")
    gate = gate_of(settings, view)
    if view.heads and view.heads.landed:
        return result(settings, work, "dry_run", f"Would record that it is merged, as {view.heads.landed.commit}.")
    if gate.missing:
        return _shut(settings, work, gate)
    return result(settings, work, "dry_run", f"Would merge {gate.head} into {work.base}.", head=gate.head)


def _catching_up(settings: Settings, view: View) -> bool:
    """Whether the forge has yet to show a push, or to test the merge."""
    seen, heads = view.forge, view.heads
    if not (isinstance(seen, Details) and heads):
        return False
    return (seen.pull.head != heads.head and not heads.unpushed) or rules.merge_state(view, seen, settings.config).brief


def _stopped(settings: Settings, view: View, gate: Gate, decision: Decision, refusal: Outdated | None) -> Result:
    """The report for a decision that is not this command's to act on."""
    work = view.work
    assert work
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
    return replace(shut, next=None if gate.next == steps.Merge().command(work.task) else gate.next)


def _reasons(gate: Gate) -> str:
    return "".join(f"\n  {each.name}: {each.evidence}" for each in gate.missing)


def _merged(settings: Settings, work: Work) -> Result:
    merge = work.shipment.merged
    assert merge
    who = "Someone merged" if merge.by_hand else "Merged"
    skipped = ", ".join(each.name for each in merge.conditions if each.blocks)
    said = f"{who} {merge.head} into {work.base}" + (f", as {merge.commit}." if merge.commit != merge.head else ".")
    return result(settings, work, "merged", said + (f" The gate was not passed: {skipped}." if skipped else ""))
