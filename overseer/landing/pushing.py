"""Push a task's branch, open its pull request once, and post each verdict once. The caller holds the work."""

import os
import re
import shlex
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Literal

from lab.errors import OverseerError
from lab.forges.markers import find_post, markers
from lab.forges.model import Checks, Details, Forge, LostReply, PullId, Refused, Seen
from lab.lifecycle import feedback, gate
from lab.lifecycle.assignments import verify_job
from lab.lifecycle.heads import pushed_by_another
from lab.lifecycle.look import look
from lab.lifecycle.scene import Scene
from lab.repository.remotes import Remote
from lab.settings import Settings
from lab.system import git
from lab.text import one_line, printable
from lab.verifying.results import evidence_of
from lab.work import REVIEWER, Assignment, Work
from lab.work.findings import is_refuter
from lab.work.notes import change_notes, load_notes
from lab.work.secrets import masked
from lab.work.shipment import Publication
from overseer.landing import note
from overseer.landing.approval import close_cases
from overseer.landing.forge import Target, note_own, pull_id, target_of
from overseer.work.base import fetch_branch, hold_git
from overseer.work.inspecting import inspect

_NOTHING_NEW: tuple[Checks, ...] = ("none", "pending")


def publish_head(settings: Settings, work: Work) -> tuple[Work, Literal["Opened", "Updated", "Found", "Merged"]]:
    """Bring the pull request up to the branch's tip, and say what that took. The caller holds the work."""
    root, target, head = settings.root, target_of(settings, work), branch_tip(settings, work)
    assert target
    work, head = _cleared(settings, work, head)
    change_notes(root, work.task, forge=None)  # The autopilot reads the pull request again, whatever comes of this.
    work, id = recovered(work, target)
    state = target.ask(lambda forge: forge.inspect(id)).pull.state if id else "open"
    if state == "closed":
        raise OverseerError(f"{id} is closed", "Reopen it, or cancel the task")
    if state == "merged":
        return note(root, work), "Merged"
    work, pushed = _push(settings, work, target, head)
    if not id:
        work = _open(settings, work, target, head)
    work = _tell(settings, work, target, head, fresh=pushed or not id)
    close_cases(root, work, keep=head)
    return work, "Opened" if not id else "Updated" if pushed else "Found"


def _cleared(settings: Settings, work: Work, head: str) -> tuple[Work, str]:
    """Return the head to push, or raise if it holds what only the Captain can let out."""
    work, found = inspect(settings, work, head)
    flagged = "; ".join(flag.summary for flag in found.flags if flag.sends_back)
    if flagged and gate.holds_back(look(Scene(settings), work.task, work, holding=True, gate=True)):
        cause = f"nothing is pushed until the Captain has approved it: {one_line(flagged, 500)}"
        raise OverseerError(cause, f"Once it is reviewed, `overseer merge --task {work.task}` asks")
    return work, found.head


def recovered(work: Work, target: Target) -> tuple[Work, PullId | None]:
    """The pull request, also if the reply that named it was lost. It is not saved."""
    pull = work.shipment.pull
    if not pull or pull.number or (pull.server, pull.repo) != (target.name, target.repo):
        return work, pull_id(work)
    fork = target.fork()
    id = target.ask(lambda forge: forge.find_pull(pull.repo, str(work.branch), pull.marker, fork))
    return replace(work, shipment=replace(work.shipment, pull=replace(pull, number=id.number if id else None))), id


def _push(settings: Settings, work: Work, target: Target, head: str) -> tuple[Work, bool]:
    """Push the head. It replaces only what we pushed ourselves, as after a worker's rebase."""
    root, remote, ref, pull = settings.root, target.remote, f"refs/heads/{work.branch}", work.shipment.pull
    there = fetch_branch(root, str(work.branch), Remote(remote))
    if there and pushed_by_another(root, work, there, branch_tip(settings, work)):
        cause = f"{remote} has {there} on {work.branch}, which someone else pushed, and it would be lost"
        reason = shlex.quote(f"Merge {there} into your branch")
        raise OverseerError(cause, f"Run `overseer handoff --task {work.task} --role worker --reason {reason}`")
    if not pull or (pull.server, pull.repo) != (target.name, target.repo):
        pull = Publication(target.name, target.repo, os.urandom(8).hex())
    work = note(root, work, pull=replace(pull, heads=tuple(dict.fromkeys((*pull.heads, head)))))
    if there != head:
        only = ("--no-follow-tags", "--recurse-submodules=check", f"--force-with-lease={ref}:{there or ''}")
        with hold_git(root):
            git.git(root, "push", "--quiet", *only, "--", remote, f"{head}:{ref}", timeout=600)
            git.git(
                root, "update-ref", Remote(remote).ref(str(work.branch)), head
            )  # A single-branch clone's push does not.
    return work, there != head


def _open(settings: Settings, work: Work, target: Target, head: str) -> Work:
    pull = work.shipment.pull
    assert pull
    makers = (each for each in reversed(work.assignments) if each.role != REVIEWER and not is_refuter(work, each))
    report = next((each for each in makers if each.summary), None)
    parts = [f"Task {_code(work.task)}, published by Overseer."]
    parts += [f"The {report.role} reported:", _block(settings, report.summary)] if report else []
    text = "\n\n".join([*parts, _checks(settings, work, head)])
    title = one_line(masked(settings, work.title), 200) or work.task
    where = {"branch": str(work.branch), "base": str(work.base), "title": title}
    fork = target.fork()
    try:
        id = target.ask(lambda forge: forge.create_pull(pull.repo, **where, text=text, marker=pull.marker, fork=fork))
    except (LostReply, Refused):  # Refused too: an earlier request may have arrived late.
        if not (found := recovered(work, target)[1]):
            raise
        id = found
    return note(settings.root, work, pull=replace(pull, number=id.number))


def _tell(settings: Settings, work: Work, target: Target, head: str, fresh: bool) -> Work:
    """Post what the pull request lacks: the checks of a head that its description does not cover, and the verdicts."""
    root, pull, id = settings.root, work.shipment.pull, pull_id(work)
    assert pull and id and work.current
    details = target.ask(lambda forge: forge.inspect(id))
    if fresh or not pull.url:
        for checks in _NOTHING_NEW:
            ours = Seen(replace(details.pull, head=head, state="open"), (), checks)
            note_own(root, target, id, ours, "pr", "pr-checks", *["pr-activity"] * (not pull.url))
    posted = {marker for remark in details.remarks for marker in markers(remark.text)}

    def post(suffix: str, send: Callable[[Forge, str], Awaitable[None]]) -> None:
        if (marker := f"{pull.marker}.{suffix}") in posted:
            return
        try:
            target.ask(lambda forge: send(forge, marker))
        except LostReply:
            if not target.ask(lambda forge: find_post(forge, id, marker)):
                raise

    def verdict(review: Assignment, forge: Forge, marker: str) -> Awaitable[None]:
        word = "accepted" if review.state == "succeeded" else "did not accept"
        heading = f"The reviewing agent {_code(review.id)} **{word}** {review.head}."
        if is_refuter(work, review):
            heading = f"The agent {_code(review.id)} tried to **refute** those findings."
        text = f"{heading}\n\n{_block(settings, review.summary)}"
        return forge.review(id, str(review.head), "review", text, marker)

    if head != pull.heads[0]:
        post(head, lambda forge, marker: forge.comment(id, _checks(settings, work, head), marker))
    refuters = [each for each in work.assignments if is_refuter(work, each) and each.summary]
    for review in sorted([*work.verdicts, *refuters], key=work.assignments.index):
        if review.head and git.commit_of(root, review.head) and git.is_ancestor(root, review.head, head):
            post(review.report_id, partial(verdict, review))
    for key, text in _replies(settings, work, head):
        with suppress(Refused):  # As in a locked conversation. That must not hold the work up.
            post("re." + key.replace(" ", "-"), partial(_reply, id, details, key, text))
    up_to = work.current.id if work.current.state == "succeeded" else pull.up_to
    return note(root, work, pull=replace(pull, url=details.pull.url, up_to=up_to))


def _replies(settings: Settings, work: Work, head: str) -> Iterator[tuple[str, str]]:
    """What came of each review thread and each `/overseer fix` that a worker had, by the key of its complaint."""
    root, made = settings.root, [each for each in work.assignments if each.state == "succeeded" and each.head]
    for key, sent in work.complaints.items():
        if not key.startswith(("thread ", "fix ")):
            continue
        before = work.assignments[: work.assignments.index(sent)]
        done = next((each for each in reversed(made) if each.role == sent.role and each not in before), None)
        if done and git.commit_of(root, str(done.head)) and git.is_ancestor(root, str(done.head), head):
            unchanged = done.head in (*load_notes(root, work.task).updates, *(each.head for each in before))
            outcome = f"Nothing was changed, so it stays at {done.head}." if unchanged else f"Reworked in {done.head}."
            yield key, f"{outcome} The {done.role} reported:\n\n{_block(settings, done.summary)}"


async def _reply(id: PullId, details: Details, key: str, text: str, forge: Forge, marker: str) -> None:
    if thread := feedback.thread_of(details, key):
        await forge.reply(id, thread, text, marker)
    elif request := feedback.request_of(details, key):
        await forge.comment(id, f"About {request.url or 'the request for rework'}\n\n{text}", marker)


def _checks(settings: Settings, work: Work, head: str) -> str:
    """Describe the checks that passed, from the job's record and never from an agent's word."""
    job = verify_job(settings, work, head) if settings.config.work.verify else None
    lines = evidence_of(settings.root, load_notes(settings.root, work.task), head).lines
    found = "\n\nOverseer found:\n\n" + _block(settings, "\n".join(lines)) if lines else ""
    if not job or job.status != "passed":
        return (
            f"No checks are known to have passed on {head}." if job else f"Overseer ran no checks on {head}."
        ) + found
    return f"These checks passed on {head}:\n\n" + _block(settings, "\n".join(map(shlex.join, job.commands))) + found


def _block(settings: Settings, text: str) -> str:
    """Fence text as code, where `@name` calls nobody and `fixes #1` closes nothing."""
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", text)))
    return f"{fence}\n{printable(masked(settings, text))}\n{fence}"


def _code(text: str) -> str:
    return f"`{one_line(text, 100).replace('`', ' ')}`"


def branch_tip(settings: Settings, work: Work) -> str:
    tip = git.commit_of(settings.root, f"refs/heads/{work.branch}")
    if not tip:
        raise OverseerError(f"the branch {work.branch} does not exist", "Restore it, or run `overseer work-on`")
    return tip
