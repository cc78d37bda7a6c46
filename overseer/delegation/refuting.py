"""The refuter: when one is called in, what it is told, and what follows from its report."""

import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from lab.settings import Settings
from lab.text import count
from lab.work import REVIEWER, Assignment, Work, save_work
from lab.work.findings import REFUTER, Finding, blocking, is_refuter
from lab.work.notes import change_notes, load_notes
from overseer.delegation.attempts import excuse, plan_attempt, worker_role
from overseer.delegation.citations import lines_of
from overseer.delegation.reporting import changed_files, head_of
from overseer.delegation.roles import planned_from

HOW_TO_REFUTE = (
    'Finish with `overseer report --result success --summary "What you checked"`, adding `--refute NUMBER "PROOF"` '
    "for each claim that you have shown to be false. Any other stands. Then end your turn. "
    "Nothing else counts as a report."
)
_LONGEST_LINE = 300


def claims(root: Path, work: Work) -> str:
    """List each blocking claim of the last review with the lines that it cites, but not the reviewer's reasoning."""
    parts = []
    for each in blocking(load_notes(root, work.task).findings, work.verdicts[-1]):
        cited = lines_of(root, each.commit, each.file)[each.first - 1 : each.last]
        numbered = (f"{number:>6}  {line[:_LONGEST_LINE]}" for number, line in enumerate(cited, each.first))
        deleted = "" if each.commit == work.verdicts[-1].head else ", which the change deletes"
        parts.append("\n".join([f"Claim {each.number}: {each.claim}", f"{each.place}{deleted}:", *numbered]))
    return "\n\n".join(parts)


def settle(settings: Settings, work: Work, assignment: Assignment) -> Work | None:
    """Close a refuter, or a reviewer with blocking or malformed findings, and plan what follows. Otherwise None.

    The caller holds the work.
    """
    root, findings = settings.root, load_notes(settings.root, work.task).findings
    if is_refuter(work, assignment):
        return _after_refuter(
            root, work, assignment, findings, void=_has_changed(work, assignment) or bool(assignment.failure)
        )
    if assignment.role != REVIEWER or not assignment.failure:
        return None
    work = work.with_assignment(assignment.id, state="failed", ended_at=time.time())
    if assignment.id not in (each.id for each in work.verdicts):
        return plan_attempt(root, work, REVIEWER, f"The last review was void. {assignment.failure}")
    found, config = blocking(findings, assignment), settings.config
    if not found:
        return None
    has_refuter = REFUTER in (*config.work.roles, *config.roles) and REFUTER not in work.roles
    if has_refuter and not _has_changed(work, assignment):
        return save_work(
            root, planned_from(work, REFUTER, f"{assignment.id} has {count(len(found), 'blocking finding')}.")
        )
    return _send_back(root, work, found)


def _has_changed(work: Work, assignment: Assignment) -> bool:
    """Whether the worktree is no longer the commit that the assignment was given to judge."""
    return head_of(work) != assignment.start_head or bool(changed_files(work))


def _after_refuter(root: Path, work: Work, refuter: Assignment, findings: Sequence[Finding], void: bool) -> Work:
    review = work.verdicts[-1]
    if void:
        findings = tuple(replace(each, refutation="") if each.review == review.id else each for each in findings)
        change_notes(root, work.task, findings=findings)
    excuse(root, work, REFUTER, own_fault=False)  # It is called in once for each review, and those are limited.
    found = blocking(findings, review)
    if void or not found or not all(each.refutation for each in found):
        standing = count(sum(not each.refutation for each in found), "blocking finding")
        failure = refuter.failure or ("It changed the worktree." if void else f"It could not refute {standing}.")
        work = work.with_assignment(refuter.id, state="failed", failure=failure, ended_at=time.time())
        return _send_back(root, work, found)
    work = work.with_assignment(refuter.id, state="succeeded", ended_at=time.time())
    work = replace(work, assignments=tuple(each for each in work.assignments if each.state != "planned"))
    later = work.roles[work.roles.index(REVIEWER) + 1 :]
    return save_work(root, planned_from(work, later[0]) if later else work)


def _send_back(root: Path, work: Work, found: Sequence[Finding]) -> Work:
    lines = ["The reviewer did not accept the work. Mend these findings, and only these:"]
    lines += [f"- {each.place}: {each.claim}" for each in found if not each.refutation]
    if any(each.refutation for each in found):
        lines.append("These were refuted, so leave them:")
        lines += [f"- {each.place}: {each.claim}" for each in found if each.refutation]
    return plan_attempt(root, work, worker_role(work), "\n".join(lines))
