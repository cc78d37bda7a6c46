"""What a worker can mend about a reviewed commit. Nothing here reads or writes."""

from collections.abc import Iterable, Iterator, Mapping

from lab.forges.model import Details
from lab.jobs import Job
from lab.lifecycle import feedback, gate, rules, steering
from lab.lifecycle.steps import Complaint
from lab.lifecycle.view import View
from lab.settings.sections import Config
from lab.work.approvals import decision
from lab.work.flags import Flag
from lab.work.shipment import Condition

CHECKS = "checks "
"""How the key of a complaint about CI begins."""


def was_sent(view: View, key: str) -> bool:
    """Whether a worker has been launched with this complaint."""
    assignment = view.work.complaints.get(key) if view.work else None
    return assignment is not None and assignment.state != "planned"


def declined_key(case_id: str) -> str:
    return f"declined {case_id}"


def of_moved_base(view: View, kind: str, base: str, head: str, text: str) -> Complaint:
    """Make a complaint about a move of the base. It spends an attempt only if it was sent before."""
    assert view.work
    about = f"{kind} {base} "
    again = any(key.startswith(about) and was_sent(view, key) for key in view.work.complaints)
    return Complaint(about + head, text, excused=not again)


def red_merge(view: View, base: str, head: str, job: Job) -> Complaint:
    assert view.work
    text = f"{view.work.base} has moved to {base}, and verification fails on its merge with {head}: "
    text += f"{job.trouble} Run `git merge {base}`, mend what fails, and commit.\n\n{view.log_tail}"
    return of_moved_base(view, "red-merge", base, head, text)


def of_flags(view: View, flags: Iterable[Flag]) -> list[Complaint]:
    """Each flag goes back once. A plan's tasks have had theirs, so those of the whole are the Captain's."""
    unsent = (flag for flag in flags if flag.sends_back and not was_sent(view, flag.key))
    advice = "Mend that, and commit. If it is meant, say why in your report, and a person will decide."
    return [] if view.part else [Complaint(flag.key, f"Flagged {flag}. {advice}") for flag in unsent]


def complaints(view: View, config: Config, missing: Mapping[str, Condition]) -> Iterator[Complaint]:
    """Review threads that do not call for rework by themselves go along with whatever else does."""
    work = view.work
    assert work
    found = list(_own_and_the_captains(view, config, missing))
    seen, threads = view.forge, []
    if isinstance(seen, Details) and view.heads and seen.pull.head == view.heads.head:
        commits, sent = rules.lineage(view), {key for key in work.complaints if was_sent(view, key)}
        found += _the_forges(view, seen, config, missing)
        found += feedback.objections(seen, commits, sent if view.handover else None)
        found += feedback.fix_requests(seen, sent) if view.handover else ()
        threads = list(feedback.threads(seen, commits, sent))
    yield from found
    if any(not was_sent(view, each.key) for each in found) or (view.handover and any(due for _, due in threads)):
        yield from (complaint for complaint, _ in threads)


def _own_and_the_captains(view: View, config: Config, missing: Mapping[str, Condition]) -> Iterator[Complaint]:
    work, heads = view.work, view.heads
    assert work and heads
    head, details = heads.head, view.forge if isinstance(view.forge, Details) else None
    lacking = {name: each.evidence for name, each in missing.items() if each.status == "missing"}

    def about_base(kind: str, text: str) -> Complaint:
        return of_moved_base(view, kind, str(heads.base), head, text)

    yield from of_flags(view, view.evidence.flags)
    yield from steering.complaints(view)
    if heads.foreign:
        text = f"Someone pushed {head} to the pull request. Run `git merge {head}`, and check what it brings."
        yield Complaint(f"pushed {head}", text, excused=True)
    if "conflicts" in lacking or (heads.conflicts and details):
        evidence = lacking.get("conflicts") or gate.local_conflicts(work, heads).evidence
        text = f"At {head}, {evidence}. Run `git merge {heads.base}`, resolve the conflicts, and commit."
        yield about_base("conflict", text)
    job = view.verify
    if view.trial and gate.trial_is_red(view) and heads.behind:
        yield red_merge(view, str(heads.base), head, view.trial)
    elif red := next((x for x in (job, view.trial) if x and x.is_red), None):
        text = f"Verification failed on {head}: {red.trouble}\n\n{view.log_tail}"
        yield Complaint(f"red {red.folder.name}", text, excused=gate.by_hand(view) or head in view.notes.updates)
    case = gate.standing_approval(view) if "approval" in lacking and config.ship.approval != "forge" else None
    if case and decision(case) == "no":
        text = f"The Captain declined {head} in the case {case.id}: {case.answer}"
        yield Complaint(declined_key(case.id), text, excused=True)
    declined = view.part.order.declined if view.part else None
    if declined and not was_sent(view, declined_key(declined.case)):
        yield Complaint(declined_key(declined.case), f"The Captain declined it: {declined.text}", excused=True)


def _the_forges(view: View, seen: Details, config: Config, missing: Mapping[str, Condition]) -> Iterator[Complaint]:
    head, answer = seen.pull.head, view.notes.forge
    by_rule = "rules" in missing and any(run.required and run.state == "failure" for run in seen.runs)
    by_rule |= "rules" in missing and seen.state.action == "rework"
    if rules.is_own_failure(view, seen) and ("checks" in missing or by_rule):
        # A check that failed while the base was red in it may only need to be run again.
        with_base = (
            answer is not None and bool(seen.failed_checks) and {*seen.failed_checks} <= {*answer.was_red_on_base}
        )
        text = f"On {seen.pull.url}, {rules.checks(view, seen, config).evidence}."
        yield Complaint(CHECKS + head, text, excused=with_base)
    if state := rules.thrown_out(view, seen):
        text = f"On {seen.pull.url}, {state.why}. "
        text += f"The queue tests {head} merged with {seen.base} and with what is ahead of it."
        yield Complaint(f"dequeued {head}", text)
