"""`merge`: read everything again, and merge the one head that passes the gate."""

import time
from dataclasses import replace

from lab import git, jobs
from lab.cases import load_cases
from lab.errors import OverseerError
from lab.forges import merging
from lab.forges.model import Details, LostReply, PullId, Seen
from lab.settings import Settings
from lab.work import Work
from lab.work.shipment import Merge
from overseer.delegation.processing import start_verify, verify_job
from overseer.delegation.worktree import fetch_branch
from overseer.pruning.landing import has_landed
from overseer.shipping import Result, local, note, result, rework, shipping
from overseer.shipping.approval import ask_captain, close_cases
from overseer.shipping.forge import Target, note_own, pull_id, read_pull, target_of
from overseer.shipping.gating import Gate, judge, merge_command
from overseer.shipping.publishing import recovered


class _Held(OverseerError):
    """A shut gate that no command and no wait will open. As a failure, it is saved for `status` to show."""

    def __init__(self, report: Result) -> None:
        self.report = report
        super().__init__("; ".join(f"{each.name}: {each.evidence}" for each in report.missing))


def merge(settings: Settings, name: str, *, wait: bool = True, dry_run: bool = False) -> Result:
    while True:
        try:
            with shipping(settings, name, "merge", dry_run) as work:
                outcome = _advance(settings, work, dry_run)
                if isinstance(outcome, Result):
                    return outcome
                if not wait:
                    return result(settings, work, "running", f"Its checks run on, logging to {outcome.log}.")
        except _Held as held:
            return held.report
        jobs.wait(outcome)


def _advance(settings: Settings, work: Work, dry_run: bool) -> Result | jobs.Job:
    root = settings.root
    if work.shipment.merged:
        return _merged(settings, work, dry_run)
    target, details = target_of(settings, work), None
    if target:
        work, id = recovered(work, target)
        details = read_pull(settings, work, target, id) if id else None
    else:
        local.settle(root, work)
    gate = judge(settings, work, load_cases(root).items, details or "it has no pull request")

    if found := _found_merged(settings, work, gate, details):
        if dry_run:
            return result(settings, work, "dry_run", f"Would record that it is merged, as {found.commit}.")
        return _record(settings, work, found)
    if dry_run:
        if gate.missing:
            return _shut(settings, work, gate)
        return result(settings, work, "dry_run", f"Would merge {gate.head} into {work.base}.", head=gate.head)
    close_cases(root, work, keep=gate.head)
    if gate.missing:
        return _mend(settings, work, gate, details)

    intent = Merge(gate.head, gate.conditions)
    if target and details and (id := pull_id(work)):
        return _on_forge(settings, work, target, id, details, intent)
    commit = local.merged_commit(settings, work, gate.head)
    work = note(root, work, merge=replace(intent, commit=commit))
    try:
        local.move_base(settings, work, commit)
    except OverseerError:
        note(root, work, merge=None)
        raise
    return _record(settings, work, replace(intent, commit=commit))


def _found_merged(settings: Settings, work: Work, gate: Gate, details: Details | None) -> Merge | None:
    """Our own merge, whose end we missed, or someone else's."""
    root, intent = settings.root, work.shipment.merge
    if details and details.pull.state == "merged":
        if details.base != work.base:
            cause = f"{pull_id(work)} was merged into another branch than {work.base}"
            raise OverseerError(cause, "Finish the task by hand, or cancel it")
        ours = intent if intent and intent.head == details.pull.head else None
        return replace(ours or Merge(gate.head, gate.conditions, by_hand=True), commit=details.merge_commit)
    if details and details.pull.state == "open":
        return None
    base = fetch_branch(root, str(work.base)) if settings.config.ship.forge else local.base_tip(root, work)
    if not base:
        return None
    if intent and intent.commit and git.commit_of(root, intent.commit) and git.is_ancestor(root, intent.commit, base):
        return intent
    # A branch that has only caught up with its base has landed nothing, so a worker must have reported a commit.
    # In the middle of rework, it must be this one: a worker may have begun again from the base.
    reported = {each.head for each in work.assignments if each.state == "succeeded"} - {work.base_commit}
    made = gate.head in reported or (reported and work.current and work.current.state == "succeeded")
    if made and not git.is_ancestor(root, gate.head, str(work.base_commit)) and has_landed(root, gate.head, base):
        return Merge(gate.head, gate.conditions, by_hand=True, commit=base)
    return None


def _mend(settings: Settings, work: Work, gate: Gate, details: Details | None) -> Result | jobs.Job:
    """Do what opens a shut gate, where that is plain: send the task back, run `verify`, or ask the Captain."""
    missing = {each.name for each in gate.missing}
    if sent := rework.send_back(settings, work, gate, details):
        close_cases(settings.root, sent)
        said = f"Not merged, and rework is planned. {_reasons(gate)}"
        return result(settings, sent, "rework", said, head=gate.head, missing=gate.missing)
    if "verify" in missing and not missing & {"worktree", "review"}:
        job = verify_job(settings, work, gate.head)
        if not job or job.status == "lost":
            return start_verify(settings, work, gate.head)
        if job.status == "running":
            return job
    if settings.config.ship.approval == "captain" and missing - {"checks"} == {"approval"}:
        proofs = [f"{each.name}: {each.evidence}" for each in gate.conditions if each.name in ("verify", "review")]
        if not (case := ask_captain(settings, work, gate.head, proofs)).answer:
            said = f"Not merged yet: the case {case.id} asks the Captain to approve {gate.head}."
            gate = judge(settings, work, [case], details or "")
            return result(settings, work, "blocked", said, head=gate.head, case=case.id, missing=gate.missing)
    shut, red = _shut(settings, work, gate), "checks" in missing and details and details.checks == "failure"
    if work.finished and not shut.next and (red or missing & {"worktree", "verify", "pull_request", "conflicts"}):
        raise _Held(shut)
    return shut


def _shut(settings: Settings, work: Work, gate: Gate) -> Result:
    shut = result(settings, work, "blocked", f"Not merged. {_reasons(gate)}", head=gate.head, missing=gate.missing)
    return replace(shut, next=None if gate.next == merge_command(work) else gate.next)


def _reasons(gate: Gate) -> str:
    return "".join(f"\n  {each.name}: {each.evidence}" for each in gate.missing)


def _on_forge(settings: Settings, work: Work, target: Target, id: PullId, details: Details, intent: Merge) -> Result:
    root, method, pull = settings.root, settings.config.ship.method, details.pull
    if pull.draft:
        lost = None
        try:
            target.ask(lambda forge: forge.mark_ready(id))
        except LostReply as error:
            lost = error
        pull = target.ask(lambda forge: forge.inspect(id)).pull
        if lost and pull.draft:
            raise lost
        note_own(root, target, id, Seen(replace(pull, head=intent.head, state="open"), (), "none"), "pr")
    work = note(root, work, merge=intent)
    done = target.ask(lambda forge: merging.merge(forge, id, intent.head, method=method, checkout=root))
    if done.outcome == "merged":
        note_own(root, target, id, Seen(replace(pull, state="merged"), (), "none"), "pr")
        return _record(settings, work, replace(intent, commit=done.commit))
    if done.outcome == "unknown":
        raise OverseerError(done.message, "Run this again: it looks before it asks")
    work = note(root, work, merge=None)
    if done.outcome in ("already_merged", "head_moved", "conflict"):
        details = read_pull(settings, work, target, id)
        gate = judge(settings, work, load_cases(root).items, details)
        if found := _found_merged(settings, work, gate, details):
            return _record(settings, work, found)
        if isinstance(outcome := _mend(settings, work, gate, details), Result) and gate.missing:
            return replace(outcome, message=f"The forge refused: {done.message} {outcome.message}")
    raise OverseerError(f"the forge refused: {done.message}")


def _record(settings: Settings, work: Work, merge: Merge) -> Result:
    launched = tuple(each for each in work.assignments if each.state != "planned" or each.reserved_at)
    work = note(settings.root, replace(work, assignments=launched), merge=replace(merge, at=time.time()))
    return _merged(settings, work, dry_run=False)


def _merged(settings: Settings, work: Work, dry_run: bool) -> Result:
    merge = work.shipment.merged
    assert merge
    if not dry_run:
        close_cases(settings.root, work)
    who = "Someone merged" if merge.by_hand else "Merged"
    skipped = ", ".join(each.name for each in merge.conditions if each.blocks)
    said = f"{who} {merge.head} into {work.base}" + (f", as {merge.commit}." if merge.commit != merge.head else ".")
    return result(settings, work, "merged", said + (f" The gate was not passed: {skipped}." if skipped else ""))
