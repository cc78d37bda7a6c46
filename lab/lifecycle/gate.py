"""The conditions for a merge, each with its evidence, all bound to one head. Nothing here reads or writes."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace

from lab.cases import Case
from lab.forges.model import Details
from lab.jobs import Job
from lab.lifecycle import rules
from lab.lifecycle.concerns import concerns
from lab.lifecycle.view import Heads, View
from lab.plans.parts import Order
from lab.settings.sections import Config
from lab.text import one_line
from lab.work import REVIEWER, Work
from lab.work.approvals import approval_case, approval_cases, decision, flags_in, way_of
from lab.work.findings import overruled_by
from lab.work.flags import covers
from lab.work.ship_rules import config_for
from lab.work.shipment import Condition

AUTO = "auto"
"""The `by` of an approval that no person gave."""
PLAN = "plan"
"""The same, for a task that lands on its plan's branch."""


def conditions(view: View, config: Config) -> tuple[Condition, ...]:
    work, heads = view.work, view.heads
    assert work and heads
    config = in_effect(view, config)
    found = [_worktree(view, work, heads), _verify(view, heads, config), _review(view, work, heads)]
    if config.ship.approval != "forge":
        found.append(_by_captain(view, work, heads.head, config))
    if (config.ship.forge or (work.shipment.pull and work.shipment.pull.number)) and not holds_back(view):
        return (*found, *_on_the_forge(view, work, heads.head, config))
    return (*found, local_conflicts(work, heads))


def in_effect(view: View, config: Config) -> Config:
    """The settings for this task. What a worker has kept against a flag is the Captain's to decide, before any push."""
    config = config_for(config, view.work)
    if config.ship.approval == "forge" and (holds_back(view) or (view.part and _keeps_a_flagged_thing(view))):
        return config.model_copy(update={"ship": config.ship.model_copy(update={"approval": "captain"})})
    return config


def _keeps_a_flagged_thing(view: View) -> bool:
    return bool(view.work and not view.work.lands_in) and any(flag.sends_back for flag in view.evidence.flags)


def holds_back(view: View) -> bool:
    """Whether nothing may be pushed, because of a flag that the Captain has not accepted."""
    if not (view.heads and _keeps_a_flagged_thing(view)):
        return False
    if view.part:
        return _with_its_plan(view, view.part.order, rules.lineage(view)[-1]).blocks
    case = standing_approval(view)
    return not (case and decision(case) == "yes")


def busy(view: View) -> str:
    """Who may still change the worktree; empty if nobody."""
    current = view.work.current if view.work else None
    if view.notes.taken:
        return "the Captain has taken it over"
    if not current or current.state not in ("reserved", "reported"):
        return ""
    if view.progress in ("reported", "verifying", "checked"):
        return f"the report of {current.id} has yet to be processed"
    return "" if view.coworker and not view.coworker.alive else f"{current.id} is at work"


def on_trial(view: View) -> bool:
    """Whether an earlier release has left the worktree at a merge, which it made to verify that."""
    trial = view.notes.trial
    return bool(view.heads and trial and trial.commit == view.heads.checkout != view.heads.head)


def _worktree(view: View, work: Work, heads: Heads) -> Condition:
    if who := busy(view):
        return Condition("worktree", "missing", who)
    if heads.checkout is None:
        return Condition("worktree", "met", "it is gone, and no agent is at work")
    if heads.checkout != heads.head:
        return Condition("worktree", "missing", f"it is at {heads.checkout}, but the head is {heads.head}")
    if heads.changed:
        files = one_line(", ".join(heads.changed), 300)
        return Condition("worktree", "missing", f"it has uncommitted changes: {files}")
    return Condition("worktree", "met", "no agent is at work, and all is committed")


def verified(job: Job | None, head: str, config: Config) -> Condition:
    """The condition for any candidate of the head, whether or not the base has moved since."""
    if not config.work.verify:
        return Condition("verify", "untested", "nothing ran: work.verify is empty", required=False)
    if not job:
        return Condition("verify", "missing", f"it has not run on {head}")
    if job.status == "passed":
        commands = ", ".join(f"`{shlex.join(argv)}`" for argv in job.commands)
        flake = " (flaky: it failed once, and passed when run again)" * job.flaky
        return Condition("verify", "met", f"passed on {head}: {commands}{flake}", source=str(job.log))
    evidence = f"it is running on {head}" if job.status == "running" else f"on {head}, {job.cause}"
    return Condition("verify", "missing", evidence, source=str(job.log))


def _verify(view: View, heads: Heads, config: Config) -> Condition:
    own = verified(view.verify, heads.head, config)
    trial = view.trial
    if own.blocks or not config.work.verify:
        return own
    if trial and trial.status == "passed":
        merged = f"; and on its merge with {heads.base}" * heads.behind
        return Condition("verify", "met", own.evidence + merged, source=str(trial.log))
    if trial and trial_is_red(view):
        return Condition("verify", "missing", f"on its merge with {heads.base}, {trial.cause}", source=str(trial.log))
    return replace(own, evidence=f"{own.evidence}; it runs on the merged result first")


def trial_is_red(view: View) -> bool:
    return bool(view.trial and view.trial.is_red)


def reviewed(work: Work, head: str) -> Condition:
    """Whether a reviewer accepted this commit. Every assignment is a run of its own, so that is never its worker."""
    if REVIEWER not in work.roles:
        return Condition("review", "missing", "the task has no reviewer (work.roles), so a person must merge it")
    last = next((each for each in reversed(work.verdicts) if each.head == head), None)
    if not last:
        accepted = next((each for each in reversed(work.verdicts) if each.state == "succeeded"), None)
        stale = accepted and f"{accepted.id} accepted {accepted.head}, but the head is {head}"
        return Condition("review", "missing", stale or f"no reviewer has accepted {head}")
    refuter = overruled_by(work, last)
    if last.state != "succeeded" and not refuter:
        return Condition("review", "missing", f"{last.id} rejected {head}: {one_line(last.summary, 300)}")
    for role in work.roles[work.roles.index(REVIEWER) + 1 :]:
        since = work.assignments[work.assignments.index(last) :]
        if not any((each.role, each.state, each.head) == (role, "succeeded", head) for each in since):
            return Condition("review", "missing", f"the {role} has not succeeded on {head}")
    evidence = f"{last.id} accepted {head}" + ", but ran nothing" * last.ran_nothing
    if refuter:
        evidence = f"{last.id} rejected {head}, but {refuter.id} refuted each blocking finding"
    return Condition("review", "met", evidence, by=last.id, source=last.report_id)


def edited_since(view: View, assignment: str) -> bool:
    """Whether what the task asks has changed since this assignment's coworker last heard it."""
    found = view.work.assignment(assignment) if view.work else None
    known = found and found.asked
    return bool(view.facts and view.facts.spec_hash and known and known != view.facts.spec_hash)


def by_hand(view: View) -> bool:
    """Whether the head is a commit that was made on the reviewed branch, and that no coworker has reported."""
    work, heads = view.work, view.heads
    if not (work and heads and work.finished and REVIEWER in work.roles) or heads.foreign or work.lands_in:
        return False
    return rules.lineage(view)[-1] not in (each.head for each in work.assignments)


def _review(view: View, work: Work, heads: Heads) -> Condition:
    own = rules.lineage(view)[-1]
    if work.current and (work.current.made_by, work.current.head) == ("code", own):
        return Condition(
            "review", "missing", "no agent has read it: Overseer's own code made this revert", required=False
        )
    review = _carried_over(view, reviewed(work, own), own)
    if review.by and edited_since(view, review.by):
        return Condition("review", "missing", f"the task was edited after {review.by} read it")
    if by_hand(view) and (view.handover or standing_approval(view)):
        evidence = f"unreviewed: {own} was committed by hand after the last review"
        return Condition("review", "missing", evidence, required=False)
    return review


def _carried_over(view: View, condition: Condition, commit: str) -> Condition:
    """Say so if a condition was met by `commit`, into which Overseer has merged the base since."""
    assert view.work and view.heads
    if condition.status != "met" or commit == view.heads.head:
        return condition
    return replace(condition, evidence=f"{condition.evidence}; {view.heads.head} only adds {view.work.base} to it")


def standing_approval(view: View) -> Case | None:
    """The approval case for the head, and for the task's text and the flags as they are now."""
    assert view.work and view.heads
    case = next(filter(None, (approval_case(view.work, each, view.cases) for each in rules.lineage(view))), None)
    if case and not covers(flags_in(case), view.evidence.flags):
        return None
    asked = case.page.text("asked") if case else ""
    return None if asked and view.facts and view.facts.spec_hash and asked != view.facts.spec_hash else case


def reasons_to_ask(view: View) -> list[str]:
    """Why `ship.approval: auto` does not cover this head."""
    return [*concerns(view), *["a commit was made by hand, and has had no review"] * by_hand(view)]


def _by_captain(view: View, work: Work, head: str, config: Config) -> Condition:
    if work.lands_in:
        return Condition("approval", "met", "the Captain approves its plan as a whole", by=PLAN)
    if view.part:
        own = rules.lineage(view)[-1]
        return _carried_over(view, _with_its_plan(view, view.part.order, own), own)
    case = standing_approval(view)
    if not case:
        if config.ship.approval == "auto" and not reasons_to_ask(view):
            return Condition("approval", "met", "ship.approval is auto, and nothing calls for the Captain", by=AUTO)
        old = next((case for case in reversed(approval_cases(work, view.cases)) if decision(case) == "yes"), None)
        if old and old.page.text("head") != head:
            return Condition("approval", "missing", f"the Captain approved {old.page.text('head')}, not {head}")
        return Condition("approval", "missing", f"the Captain has not been asked about {head}")
    said, head = decision(case), case.page.text("head")
    if said == "yes":
        evidence_of_yes = f"the Captain approved {head} in {case.id}"
        met = Condition("approval", "met", evidence_of_yes, by="Captain", source=case.id, via=way_of(case))
        return _carried_over(view, met, head)
    evidence = {
        None: f"the case {case.id} awaits the Captain",
        "no": f"the Captain declined {head} in {case.id}: {one_line(case.answer, 300)}",
        "unclear": f"the answer to {case.id} is neither yes nor no: {one_line(case.answer, 300)}",
    }
    return Condition("approval", "missing", evidence[said], source=case.id)


def _with_its_plan(view: View, order: Order, head: str) -> Condition:
    if order.head != head or not covers(order.flags, view.evidence.flags):
        return Condition("approval", "missing", f"the Captain has not approved the plan with {head}")
    evidence = f"the Captain approved {head} in {order.approval}"
    return Condition("approval", "met", evidence, by="Captain", source=order.approval, via=order.via or None)


def local_conflicts(work: Work, heads: Heads) -> Condition:
    if heads.error:
        return Condition("conflicts", "unknown", heads.error)
    if heads.conflicts:
        files = one_line(", ".join(heads.conflicts), 300)
        return Condition("conflicts", "missing", f"it conflicts with {work.base}: {files}")
    return Condition("conflicts", "met", f"it merges cleanly into {work.base}")


def _on_the_forge(view: View, work: Work, head: str, config: Config) -> Iterator[Condition]:
    ship, seen = config.ship, view.forge
    if not (work.shipment.pull and work.shipment.pull.number):
        yield Condition("pull_request", "missing", "it has not been published")
        if ship.approval == "forge":
            yield Condition("approval", "missing", "there is no pull request to approve")
    elif isinstance(seen, str):
        if ship.approval == "forge":
            yield Condition("approval", "unknown", seen)
        yield Condition("pull_request", "unknown", seen)
        yield Condition("objections", "unknown", seen)
        yield Condition("checks", "unknown", seen, ship.require_checks or ship.approval == "auto")
        yield Condition("conflicts", "unknown", seen, required=False)
        yield Condition("rules", "unknown", seen, required=False)
    else:
        if ship.approval == "forge":
            yield _by_another_account(work, rules.lineage(view), seen)
        yield _pull_request(work, head, seen)
        yield _objections(seen)
        yield rules.checks(view, seen, config)
        yield _conflicts(head, seen)
        yield rules.condition(view, seen, config)


def _by_another_account(work: Work, commits: Sequence[str], seen: Details) -> Condition:
    head = commits[0]
    makers = {each.account for each in work.assignments if each.role != REVIEWER} | {seen.pull.author}
    approvals = sorted((each for each in seen.remarks if each.kind == "approval"), key=lambda each: (each.at, each.id))
    last, why_not = {each.author: each for each in approvals}, []
    for author, review in last.items():
        who = one_line(author, 100)
        if author in makers:
            why_not.append(f"{who} cannot approve their own work")
        elif review.commit not in commits:
            why_not.append(f"{who} approved {review.commit}, but the head is {head}")
        elif not review.can_write:
            why_not.append(f"{who} has no write access, or was asked to review again")
        elif author in seen.approvers_of(commits):
            evidence = f"{who} approved {review.commit}"
            return Condition("approval", "met", evidence, by=who, source=review.url or None, via="forge")
    return Condition("approval", "missing", "; ".join(why_not) or f"no other account with write access approves {head}")


def _pull_request(work: Work, head: str, seen: Details) -> Condition:
    if seen.pull.state == "closed":
        problem = "it is closed: reopen it, or cancel the task"
    elif seen.base != work.base:
        problem = f"its base is {one_line(seen.base, 100)}, not {work.base}"
    elif seen.pull.head != head:
        problem = f"it is at {seen.pull.head}, and {head} has not been published"
    else:
        state = "a draft" if seen.pull.draft else seen.pull.state
        return Condition("pull_request", "met", f"it is {state}, at {head}", source=seen.pull.url)
    return Condition("pull_request", "missing", problem, source=seen.pull.url)


def _objections(seen: Details) -> Condition:
    if seen.objectors:
        return Condition(
            "objections", "missing", f"changes are requested by {one_line(', '.join(seen.objectors), 300)}"
        )
    return Condition("objections", "met", "nobody with write access requests changes")


def _conflicts(head: str, seen: Details) -> Condition:
    base = one_line(seen.base, 100)
    if seen.pull.state == "merged":
        return Condition("conflicts", "met", f"it is merged into {base}")
    if seen.pull.head != head:  # It may be the very commit that resolves a conflict.
        return Condition("conflicts", "unknown", f"the forge has not seen {head}", required=False)
    if seen.mergeability == "unknown":  # The merge itself will tell.
        return Condition("conflicts", "unknown", "the forge is still testing the merge", required=False)
    if seen.mergeability == "conflict":
        return Condition("conflicts", "missing", f"it conflicts with {base}")
    return Condition("conflicts", "met", f"it merges cleanly into {base}")
