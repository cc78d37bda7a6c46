"""The gate: each condition for a merge, with its evidence, all bound to one head."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from lab import git
from lab.cases import Case, load_cases
from lab.errors import OverseerError, describe
from lab.forges.model import Details, ForgeError
from lab.roots import is_git_top
from lab.settings import Settings
from lab.text import one_line
from lab.work import REVIEWER, Work
from lab.work.approvals import approval_case, approval_cases, decision
from lab.work.capacity import holds_slot
from lab.work.progress import next_of, report_of
from lab.work.shipment import Condition
from overseer.delegation.processing import verify_job
from overseer.delegation.reporting import changed_files, head_of
from overseer.shipping import local, shippable
from overseer.shipping.forge import pull_id, read_pull, target_of

_NOT_ASKED = "the forge was not asked"


@dataclass(frozen=True)
class Gate:
    """The field names are public."""

    status: Literal["ready", "blocked", "merged"]
    task: str
    head: str
    base: str
    number: int | None
    url: str | None
    conditions: tuple[Condition, ...]
    unseen: str | None
    """Why the forge's part is unknown."""
    next: str | None

    @property
    def missing(self) -> tuple[Condition, ...]:
        return tuple(each for each in self.conditions if each.blocks)


def gate(settings: Settings, name: str, *, offline: bool = False) -> Gate:
    """With `offline` it uses no network, and what only the forge knows is `unknown`."""
    work = shippable(settings.root, name)
    seen: Details | str = _NOT_ASKED
    if not (offline or work.shipment.merged) and (id := pull_id(work)):
        try:
            target = target_of(settings, work)
            assert target
            seen = read_pull(settings, work, target, id)
        except (OverseerError, OSError) as error:
            seen = describe(error)
    return judge(settings, work, load_cases(settings.root).items, seen)


def judge(settings: Settings, work: Work, cases: Sequence[Case], seen: Details | str = _NOT_ASKED) -> Gate:
    """`seen` is the pull request, or why it was not read. A merged task gives the gate as it stood then."""
    status: Literal["ready", "blocked", "merged"] = "merged"
    pull, unseen = work.shipment.pull, None
    if merged := work.shipment.merged:
        head, conditions = merged.head, merged.conditions
    else:
        head = _head(settings, work, seen)
        conditions = tuple(_conditions(settings, work, cases, head, seen))
        unseen = seen if isinstance(seen, str) and pull_id(work) else None
        if not (isinstance(seen, Details) and seen.pull.state == "merged"):
            status = "blocked" if any(each.blocks for each in conditions) else "ready"
    number, url = (pull.number, pull.url or None) if pull else (None, None)
    command = next_of(settings, work, cases)
    if not merged and status != "blocked":
        command = merge_command(work)
    elif not merged and work.finished and REVIEWER in work.roles and reviewed(work, head).blocks:
        # A commit that no role has made. `merge` hands one from the forge to a worker.
        review = f"overseer handoff --task {shlex.quote(work.task)} --role reviewer --reason TEXT"
        command = review if head == branch_tip(settings, work) else merge_command(work)
    return Gate(status, work.task, head, str(work.base), number, url, conditions, unseen, command)


def merge_command(work: Work) -> str:
    return f"overseer merge --task {shlex.quote(work.task)}"


def branch_tip(settings: Settings, work: Work) -> str:
    if not (tip := git.commit_of(settings.root, f"refs/heads/{work.branch}")):
        raise OverseerError(f"the branch {work.branch} does not exist", "Restore it, or run `overseer work-on`")
    return tip


def pushed_by_another(settings: Settings, work: Work, commit: str) -> bool:
    """Whether the remote's `commit` holds something that never was on our branch."""
    if commit in (*(work.shipment.pull.heads if work.shipment.pull else ()), *(each.head for each in work.assignments)):
        return False
    root = settings.root
    return not (git.commit_of(root, commit) and git.is_ancestor(root, commit, branch_tip(settings, work)))


def _head(settings: Settings, work: Work, seen: Details | str) -> str:
    """The newest commit, whether it was made here or pushed from elsewhere."""
    if isinstance(seen, Details) and (seen.pull.state == "merged" or pushed_by_another(settings, work, seen.pull.head)):
        return seen.pull.head
    return branch_tip(settings, work)


def _conditions(
    settings: Settings, work: Work, cases: Sequence[Case], head: str, seen: Details | str
) -> Iterator[Condition]:
    ship = settings.config.ship
    yield _worktree(settings, work, head)
    yield verified(settings, work, head)
    yield reviewed(work, head)
    if ship.approval == "captain":
        yield _by_captain(work, head, cases)
    if not (ship.forge or pull_id(work)):
        yield local.conflicts(settings.root, work, head)
    elif not pull_id(work):
        yield Condition("pull_request", "missing", "it has not been published")
        if ship.approval == "forge":
            yield Condition("approval", "missing", "there is no pull request to approve")
    elif isinstance(seen, str):
        if ship.approval == "forge":
            yield Condition("approval", "unknown", seen)
        yield Condition("pull_request", "unknown", seen)
        yield Condition("objections", "unknown", seen)
        yield Condition("checks", "unknown", seen, ship.require_checks)
        yield Condition("conflicts", "unknown", seen, required=False)
    else:
        if ship.approval == "forge":
            yield _on_forge(work, head, seen)
        yield _pull_request(work, head, seen)
        yield _objections(seen)
        yield _checks(head, seen, ship.require_checks)
        yield _conflicts(head, seen)


def at_work(settings: Settings, work: Work) -> str:
    """Who may still change the worktree; empty if nobody."""
    if not (now := work.current):
        return ""
    if now.state == "reported" or (now.state == "reserved" and report_of(now, load_cases(settings.root).items)):
        return f"the report of {now.id} has yet to be processed"
    return f"{now.id} is at work" if holds_slot(settings.root, now) else ""


def _worktree(settings: Settings, work: Work, head: str) -> Condition:
    if busy := at_work(settings, work):
        return Condition("worktree", "missing", busy)
    if not is_git_top(work.worktree):
        return Condition("worktree", "met", "it is gone, and no agent is at work")
    if (here := head_of(work)) != head:
        return Condition("worktree", "missing", f"it is at {here}, but the head is {head}")
    if files := changed_files(work):
        return Condition("worktree", "missing", f"it has uncommitted changes: {one_line(', '.join(files), 300)}")
    return Condition("worktree", "met", "no agent is at work, and all is committed")


def verified(settings: Settings, work: Work, head: str) -> Condition:
    if not settings.config.work.verify:
        return Condition("verify", "met", "nothing ran: work.verify is empty")
    if not (job := verify_job(settings, work, head)):
        return Condition("verify", "missing", f"it has not run on {head}")
    passed = job.status == "passed"
    if passed:
        evidence = f"passed on {head}: " + ", ".join(f"`{shlex.join(argv)}`" for argv in job.commands)
    else:
        evidence = f"it is running on {head}" if job.status == "running" else f"on {head}, {job.cause}"
    return Condition("verify", "met" if passed else "missing", evidence, source=str(job.log))


def reviewed(work: Work, head: str) -> Condition:
    """Every assignment is a run of its own, so a reviewer is never the worker."""
    if REVIEWER not in work.roles:
        return Condition("review", "missing", "the task has no reviewer (work.roles), so a person must merge it")
    if not (last := next((each for each in reversed(work.verdicts) if each.head == head), None)):
        accepted = next((each for each in reversed(work.verdicts) if each.state == "succeeded"), None)
        stale = accepted and f"{accepted.id} accepted {accepted.head}, but the head is {head}"
        return Condition("review", "missing", stale or f"no reviewer has accepted {head}")
    if last.state != "succeeded":
        return Condition("review", "missing", f"{last.id} rejected {head}: {one_line(last.summary, 300)}")
    for role in work.roles[work.roles.index(REVIEWER) + 1 :]:
        since = work.assignments[work.assignments.index(last) :]
        if not any((each.role, each.state, each.head) == (role, "succeeded", head) for each in since):
            return Condition("review", "missing", f"the {role} has not succeeded on {head}")
    return Condition("review", "met", f"{last.id} accepted {head}", by=last.id, source=last.report_id)


def _by_captain(work: Work, head: str, cases: Sequence[Case]) -> Condition:
    if not (case := approval_case(work, head, cases)):
        old = next((case for case in reversed(approval_cases(work, cases)) if decision(case) == "yes"), None)
        if old and old.page.text("head") != head:
            return Condition("approval", "missing", f"the Captain approved {old.page.text('head')}, not {head}")
        return Condition("approval", "missing", f"the Captain has not been asked about {head}")
    if (said := decision(case)) == "yes":
        return Condition("approval", "met", f"the Captain approved {head} in {case.id}", by="Captain", source=case.id)
    evidence = {
        None: f"the case {case.id} awaits the Captain",
        "no": f"the Captain declined {head} in {case.id}: {one_line(case.answer, 300)}",
        "unclear": f"the answer to {case.id} is neither yes nor no: {one_line(case.answer, 300)}",
    }
    return Condition("approval", "missing", evidence[said], source=case.id)


def _on_forge(work: Work, head: str, seen: Details) -> Condition:
    makers = {each.account for each in work.assignments if each.role != REVIEWER} | {seen.pull.author}
    approvals = sorted((each for each in seen.remarks if each.kind == "approval"), key=lambda each: (each.at, each.id))
    last, why_not = {each.author: each for each in approvals}, []
    for author, review in last.items():
        who = one_line(author, 100)
        if author in makers:
            why_not.append(f"{who} cannot approve their own work")
        elif review.commit != head:
            why_not.append(f"{who} approved {review.commit}, but the head is {head}")
        elif not review.can_write:
            why_not.append(f"{who} has no write access, or was asked to review again")
        elif author in seen.approvers:
            return Condition("approval", "met", f"{who} approved {head}", by=who, source=review.url or None)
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


def _checks(head: str, seen: Details, required: bool) -> Condition:
    if isinstance(seen.checks, ForgeError):
        return Condition("checks", "unknown", str(seen.checks), required)
    checks = seen.checks if seen.pull.head == head else "none"
    evidence = {
        "success": f"the forge's checks passed on {head}",
        "none": f"the forge has no checks for {head}",
        "pending": f"the forge's checks are running on {head}",
        "failure": f"the forge's checks failed on {head}: {one_line(', '.join(seen.failed_checks), 300) or 'unnamed'}",
    }
    return Condition("checks", "met" if checks == "success" else "missing", evidence[checks], required)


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
