"""What GitHub's rules call for, given a pull request as it is."""

from lab.forges.checks import required_state
from lab.forges.github_queries import Inspected
from lab.forges.github_rules import Rules
from lab.forges.model import NEEDS_MAINTAINER, Details, MergeState

_MERGEABLE = ("CLEAN", "HAS_HOOKS", "UNSTABLE")


def merge_state(found: Inspected, rules: Rules, details: Details) -> MergeState:
    status = found.mergeStateStatus
    if found.isInMergeQueue:
        return MergeState("queued", "it is in the forge's merge queue")
    if found.lags:
        return MergeState("wait", "the pull request does not show its branch's newest commit yet", brief=True)
    if found.repository.isArchived or rules.locked:
        return MergeState("hold", f"{details.base} is locked" if rules.locked else "the repository is archived")
    if status == "DIRTY" or details.mergeability == "conflict":
        return MergeState("rework", f"it conflicts with {details.base}")
    by_checks = required_state(details.runs)
    if by_checks and by_checks.action == "rework":
        return by_checks
    if status == "BEHIND" and not found.isMergeQueueEnabled:
        return MergeState("update", f"it must be up to date with {details.base}")
    if waiting := by_checks or _for_people(found, rules, details):
        return waiting
    if status == "UNKNOWN" or details.mergeability == "unknown":
        return MergeState("wait", "the forge is still testing the merge", brief=True)
    if status not in (*_MERGEABLE, "BEHIND") and not found.isDraft:
        if details.checks == "pending":
            return MergeState("wait", "it is blocked, and checks are running")
        # A queue's own rule blocks every direct merge. GitHub refuses to enqueue what breaks another.
        if not (found.isMergeQueueEnabled and status == "BLOCKED"):
            suspects = ", ".join(rules.described()) or "something that this token may not read"
            return MergeState("hold", f"GitHub says {status}; the rules of {details.base} require {suspects}")
    if not found.repository.can_write:
        return NEEDS_MAINTAINER
    if found.isMergeQueueEnabled:
        return MergeState("enqueue", f"{details.base} has a merge queue")
    return MergeState()


def _for_people(found: Inspected, rules: Rules, details: Details) -> MergeState | None:
    if found.reviewDecision == "CHANGES_REQUESTED":
        return MergeState("person", "a reviewer requests changes")
    # With rulesets there may be no decision. An approval of an older commit counts until GitHub dismisses it.
    approvers = {each.author for each in details.remarks if each.kind == "approval" and each.can_write}
    if found.reviewDecision == "REVIEW_REQUIRED" or (not found.reviewDecision and len(approvers) < rules.approvals):
        return MergeState("person", "an approving review is required")
    if rules.resolved and not all(thread.resolved for thread in details.threads):
        return MergeState("person", "all conversations must be resolved")
    return None
