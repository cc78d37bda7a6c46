"""`approve` and `reject`: the Captain's answer to the open approval of a task or a plan."""

import re
import time
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Literal, NoReturn

from lab.cases import Case
from lab.errors import OverseerError
from lab.lifecycle import gate
from lab.lifecycle.decide import decide, next_command
from lab.lifecycle.scene import Scene
from lab.lifecycle.view import View
from lab.settings import Settings
from lab.text import one_line, short_hashes
from lab.work import hold_work, load_work
from lab.work.approvals import approval_cases, decision
from observe.reports import report_on, view_of
from overseer import questions
from overseer.changes import unseen
from overseer.permissions import require
from overseer.work import named_task


@dataclass(frozen=True)
class Verdict:
    """The field names are public."""

    status: Literal["approved", "rejected", "dry_run"]
    task: str
    case: str
    head: str | None
    """None if the approval is not about a commit, as for a plan that is only proposed."""
    message: str
    next: str | None


def give_verdict(settings: Settings, name: str, reason: str | None, seen: str | None, dry_run: bool) -> Verdict:
    """Approve, or with a `reason` reject. `seen` is the start of the commit id that the Captain has read."""
    require("approve" if reason is None else "reject")
    work = load_work(settings.root, name)
    task = work.task if work else named_task(settings.root, name).id
    # Under the task's lock, a rejection cannot replace a yes on which a merge is just acting.
    with nullcontext() if dry_run else hold_work(settings.root, task):
        return _answer(settings, task, reason, seen, dry_run)


def _answer(settings: Settings, task: str, reason: str | None, seen: str | None, dry_run: bool) -> Verdict:
    root, scene = settings.root, Scene(settings)
    view = view_of(scene, task, holding=not dry_run)
    case = _approval(scene, view)
    head = case.page.text("head") or None
    if seen is not None:
        check_head(view.task, head, seen)

    # A reason that followed a bare "no" could read as a yes, as in "no problems, but rename it".
    text = "yes" if reason is None else f"Rejected: {reason.strip()}"
    status: Literal["approved", "rejected"] = "approved" if reason is None else "rejected"
    what = f"{view.task} at {short_hashes(head)}" if head else view.task
    if decision(case) == "yes" if reason is None else case.answer == text:
        return Verdict("dry_run" if dry_run else status, view.task, case.id, head, f"{what} is already {status}.", None)
    if view.work and view.work.shipment.merged:
        raise OverseerError(f"{view.task} is already merged", "Make a new task for any further change")
    if reason is None and seen is None and head and view.work and (news := unseen(settings, view.work, head)):
        refuse_unseen(view.task, news, head[:12])
    questions.answer(root, case.id, text, dry_run)
    replaced = " That replaces your earlier answer." if case.answer else ""
    if dry_run:
        message = f"Would {'approve' if reason is None else 'reject'} {what}.{replaced}"
        return Verdict("dry_run", view.task, case.id, head, message, None)
    after = report_on(Scene(settings), view.task, holding=True)
    command = None if after.autopilot else after.next
    follows = " Overseer merges it in the background." * bool(after.autopilot and head and reason is None)
    return Verdict(status, view.task, case.id, head, f"{status.capitalize()} {what}.{replaced}{follows}", command)


def _approval(scene: Scene, view: View) -> Case:
    """The case about the task as it is now. What a coworker asks leave for is no approval of its task."""
    work, task = view.work, view.task
    own = [case for case in scene.cases_for(task) if case.task.lower() == task.lower() and case.kind == "approval"]
    if work and view.heads and (standing := gate.standing_approval(view)):
        return standing
    asked = approval_cases(work, own) if work else []
    if work and work.shipment.merged and asked and asked[-1].page.text("head") == work.shipment.merged.head:
        return asked[-1]
    others = [case for case in own if not (case.closed or case.secret or case.page.text("head"))]
    if proposal := next((case for case in others if not case.assignment), None):
        return proposal

    now = decide(view, scene.settings.config, time.time())
    command = next_command(view, now)
    remedy = f"Next: `{command}`" if command else f"See `overseer why {task}`"
    outdated = next((case for case in reversed(asked) if not case.closed), None)
    if outdated and view.heads:
        old = outdated.page.text("head")
        moved = (
            f"its branch has moved from {old} to {view.heads.head}"
            if old != view.heads.head
            else "it was edited, or has a new flag"
        )
        raise OverseerError(short_hashes(f"the approval of {task} is out of date: {moved}"), remedy)
    if others:
        remedy = f"Its coworker asks for something else: see `overseer hitl show {others[0].id}`"
    elif view.facts and (view.facts.unapproved or view.facts.status == "draft"):
        remedy = f"To let work on it begin, run `overseer approve {task}`"
    raise OverseerError(short_hashes(f"{task} awaits no approval. {now.reason.rstrip('.')}"), remedy)


def check_head(task: str, head: str | None, seen: str) -> None:
    seen = seen.strip().lower()
    if not re.fullmatch("[0-9a-f]{7,64}", seen):
        raise OverseerError(f"'{one_line(seen, 80)}' is not a commit id", "Give at least its first 7 characters")
    if not head:
        raise OverseerError(f"the approval of {task} is not about a commit", "Leave out --head")
    if not head.startswith(seen):
        cause = f"the approval of {task} is about {head[: max(len(seen), 12)]}, not {seen}"
        raise OverseerError(cause, f"Nothing was answered. Read `overseer diff {task}` first")


class Unseen(OverseerError):
    """A plain `approve` would cover a commit that the Captain has not been shown, although an earlier one was."""

    news = ""


def refuse_unseen(task: str, news: str, head: str) -> NoReturn:
    remedy = f"Read `overseer diff {task} --since-review`, or approve with `--head {head}`"
    error = Unseen(f"{task} has changed since you were shown it, so nothing was answered", remedy)
    error.news = news
    raise error
