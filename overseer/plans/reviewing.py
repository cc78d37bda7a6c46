"""`why`, `approve` and `reject`, when they name a plan."""

from contextlib import nullcontext
from pathlib import Path

from lab.cases import load_cases
from lab.errors import OverseerError
from lab.hosts.calls import anywhere
from lab.lifecycle.look_at_plan import look_at_plan
from lab.lifecycle.plans import course, heads_in, takes_verdict
from lab.lifecycle.scene import Scene
from lab.plans import part_task
from lab.plans.reach import part_root
from lab.plans.records import Plan, hold_plans, load_plan
from lab.settings import Settings, load_settings
from lab.text import one_line, utc_time
from lab.work import load_work
from observe.model import Event, PlanStatus, Why
from observe.status.needs import asked_at
from overseer import questions
from overseer.changes import unseen
from overseer.permissions import require
from overseer.verdicts import Verdict, check_head, refuse_unseen


def why(root: Path, plan: Plan, status: PlanStatus) -> Why:
    events = [(plan.at, f"begun by the {'overseer' if plan.by == 'overseer' else 'Captain'}")]
    for case in load_cases(root).items:
        if case.page.text("plan") == plan.id:
            events.append((asked_at(case) or plan.at, f"{case.id} asks: {case.title} {case.answer}".strip()))
    events += [(plan.ended_at, status.status)] if plan.ended_at else []
    timeline = tuple(
        Event(utc_time(at), one_line(text, 300))
        for at, text in (events[0], *sorted(events[1:], key=lambda event: event[0]))
    )
    name, waits_for = part_task(plan.id), status.waits_for
    return Why(
        name,
        status.title,
        not plan.ended_at,
        status.status,
        status.reason,
        waits_for,
        None,
        status.command,
        timeline,
        **status.evidence.fields,
    )


def give_verdict(settings: Settings, plan: Plan, reason: str | None, seen: str | None, dry_run: bool) -> Verdict:
    """Approve, or with a `reason` reject. `seen` has the starts of one or more of its heads, joined by commas."""
    require("approve" if reason is None else "reject")
    root, name = settings.root, part_task(plan.id)
    with nullcontext() if dry_run else hold_plans(root):
        view = look_at_plan(Scene(settings), load_plan(root, plan.id) or plan)
        case, now = view.case, course(view)
        if not case or case.kind != "approval" or not takes_verdict(view):
            remedy = (
                f"Answer its questions with `overseer hitl answer {case.id}`"
                if case and case.kind != "approval"
                else ""
            )
            cause = f"the plan {plan.id} awaits no approval. {now.reason.rstrip('.')}"
            raise OverseerError(cause, remedy or f"See `overseer plan show {plan.id}`")
        heads = list(heads_in(case).values())
        for start in () if seen is None else seen.split(","):
            matching = [head for head in heads if head.startswith(start.strip().lower())]
            check_head(name, next(iter(matching or heads), None), start)
        for project, commit in heads_in(case).items() if reason is None and seen is None else ():
            if news := _unseen(part_root(root, project), name, commit):
                refuse_unseen(name, news, ",".join(each[:12] for each in heads))
        questions.answer(root, case.id, "yes" if reason is None else f"Rejected: {reason.strip()}", dry_run)
    what = f"the {'merge of the ' if heads else 'change to the ' if view.amendment else ''}plan {plan.id}."
    what += " It goes on as approved; `overseer plan amend` asks for another." * bool(view.amendment and reason)
    obstacles = [each.in_the_way for each in view.unmerged.values() if each.in_the_way and heads and reason is None]
    what += "".join(f" Nothing is merged anywhere while {each}." for each in obstacles)
    head = next(iter(heads), None)
    if dry_run:
        return Verdict(
            "dry_run", name, case.id, head, f"Would {'approve' if reason is None else 'reject'} {what}", None
        )
    if reason is None:
        return Verdict("approved", name, case.id, head, f"Approved {what}", None)
    return Verdict("rejected", name, case.id, head, f"Rejected {what}", None)


@anywhere
def _unseen(root: Path, task: str, head: str) -> str:
    work = load_work(root, task)
    return unseen(load_settings(root), work, head) if work else ""
