"""What comes next for a plan in its home: the Captain's two approvals, and the orders for its parts.

Nothing here reads or writes. The work itself is done by tasks, on their own life cycle.
"""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from lab.cases import Case
from lab.lifecycle import steps
from lab.lifecycle.decisions import Ask, Decision, Do, Over, Phase, Wait
from lab.lifecycle.retrying import backed_off
from lab.plans.parts import Member, Order, Report
from lab.plans.records import Plan
from lab.plans.text import Draft, differences, digest_of
from lab.text import count
from lab.work.approvals import decision as said
from lab.work.approvals import flags_in, round_of
from lab.work.flags import Evidence, added, covers, in_order


@dataclass(frozen=True)
class PlanView:
    plan: Plan
    draft: Draft | None = None
    """The approved text, else the newest revision."""
    amendment: Draft | None = None
    """For a plan that runs: the change to it that awaits the Captain."""
    edit: str | None = None
    """What its file holds, if that has been edited since the last revision."""
    problem: str = ""
    """Why that edit, or the revision itself, is not a valid plan."""
    cases: tuple[Case, ...] = ()
    planner: str = ""
    """The status of the task of the planner that it awaits; empty if that has yet to be made."""
    orders: Mapping[str, Order | None] = field(default_factory=dict)
    """The last that each project took."""
    reports: Mapping[str, Report | None] = field(default_factory=dict)
    halted_at: float | None = None
    cut_off: Mapping[str, str] = field(default_factory=dict)
    """The host of each project whose link is down. Its report is the last that was heard, and its order waits."""
    folders: tuple[Path, ...] = ()
    """Where its orders and reports change."""

    @property
    def case(self) -> Case | None:
        """The one that stands."""
        return next((case for case in self.cases if round_of(case) == self.plan.round), None)

    @property
    def stale_cases(self) -> list[Case]:
        return [case for case in self.cases if not case.closed and (self.plan.cancelled or case != self.case)]

    @property
    def open_questions(self) -> list[str]:
        answered = {question for answer in self.plan.answers for question in answer.questions}
        draft = self.amendment or self.draft
        return [question for question in draft.questions if question not in answered] if draft else []

    @property
    def is_amending(self) -> bool:
        """Whether a change to the running plan is on its way, until which it is not merged."""
        pending = self.plan.awaits_planner or self.plan.amended_from or self.edit is not None or self.problem
        return bool(self.plan.draft and pending and not self.merged)

    @property
    def landed(self) -> list[str]:
        return [each.key for each in all_members(self) if each.state == "landed"]

    def why_not(self, amendment: Draft) -> str:
        """Say why the running plan cannot be changed to this, or return an empty string."""
        assert self.plan.draft
        if late := [key for key in differences(self.plan.draft, amendment) if key in self.landed]:
            return f"{', '.join(late)} has landed, and can no longer be changed or dropped. Add a task that alters it"
        if again := set(self.plan.left) & set(amendment.projects):
            return f"{', '.join(sorted(again))} was taken out of this plan. Make another plan for it"
        return ""

    @property
    def unmerged(self) -> dict[str, Report]:
        return {name: report for name, report in self.reports.items() if report and not report.is_merged}

    @property
    def merged(self) -> list[str]:
        return [name for name, report in self.reports.items() if report and report.is_merged]

    @property
    def heads(self) -> dict[str, str]:
        """What the Captain's approval must cover."""
        return {name: report.head for name, report in self.unmerged.items() if report.asks}

    @property
    def evidence(self) -> Evidence:
        """The flags of all its parts, and the sums of their test counts."""
        parts = {name: report.found for name, report in self.reports.items() if report}
        named = (
            replace(flag, summary=f"{name}: {flag.summary}") if name else flag
            for name, found in parts.items()
            for flag in found.flags
        )
        counted = [found for found in parts.values() if found.tests]
        return Evidence(in_order(named), added([x.tests for x in counted]), added([x.base_tests for x in counted]))

    def is_covered(self, heads: Mapping[str, str], flags: Collection[str]) -> bool:
        """Whether an approval of these heads, which showed these flags, holds for what is left to merge."""
        shown = all(covers(flags, self.unmerged[name].found.flags) for name in self.heads)
        return bool(self.heads) and shown and all(head and heads.get(name) == head for name, head in self.heads.items())

    @property
    def is_approved(self) -> bool:
        return self.is_covered(self.plan.heads, self.plan.flags)


def decide_plan(view: PlanView, now: float) -> Decision:
    """Decide what comes next for a plan. The decision's phase is the plan's status."""
    decision, failure = course(view), view.plan.failure
    if not isinstance(decision, Do):
        return decision
    if view.halted_at:
        return Ask(decision.phase, "`stop --all` halted the autopilot.", "captain", steps.CarryOn(), "halted")
    if not failure or failure.step != decision.step.name:
        return decision
    as_outage = replace(failure, outage=True)  # Nothing else would try a plan's step again.
    return backed_off(decision, as_outage, now, phase=decision.phase, need="work_failed", remedy=steps.Advance())


def course(view: PlanView) -> Decision:
    plan = view.plan
    if plan.ended_at:
        return Over("cancelled", "It was cancelled.") if plan.cancelled else Over("done", "It is merged and done.")
    if plan.cancelled:
        if unreached(view) and not (view.stale_cases or unsent(view)):
            return Wait("cancelled", f"It is being cancelled. {_outage(view)}", "dependency", until=math.inf)
        step = steps.CloseCases() if view.stale_cases else steps.SendOrders() if unsent(view) else steps.EndPlan()
        return Do("cancelled", "It is being cancelled.", step)
    decision = _amending(view) if view.is_amending else _running(view) if plan.draft else _proposing(view)
    if view.stale_cases:
        return Do(decision.phase, "One of its cases no longer stands.", steps.CloseCases())
    return decision


def takes_verdict(view: PlanView) -> bool:
    """Whether its case can be answered now. An order that is due holds up no answer to an amendment."""
    now = _proposing(view) if view.is_amending else course(view)
    return isinstance(now.step, steps.Answer | steps.TakeAnswer)


def _amending(view: PlanView) -> Decision:
    if unsent(view):
        return Do("running", _progress(view), steps.SendOrders())
    decision = _proposing(view)
    if view.plan.awaits_planner:
        return replace(decision, phase="running", reason=f"{_progress(view)} A planner is working on your change.")
    return decision


def _proposing(view: PlanView) -> Decision:
    plan, case = view.plan, view.case
    if plan.awaits_planner:
        if not view.planner:
            return Do("planning", "A planner is to be asked.", steps.AskPlanner())
        if view.planner not in ("pending", "in-progress", "blocked"):
            return Do("planning", f"Its planner's task is {view.planner}.", steps.DropPlanner())
        return Wait("planning", "A planner is reading the code.", "agent")
    if case and case.answer and not (case.kind == "approval" and said(case) == "yes") and not _withdrawn(case):
        return Do("proposed", f"The Captain has answered {case.id}.", steps.TakeAnswer())
    outdated = view.edit is not None or view.problem or (case and case.page.text("digest") != digest_of(plan.text))
    if case and (outdated or _withdrawn(case)):
        return Do("proposed", f"{case.id} no longer stands.", steps.VoidCase())
    if view.problem:
        return Ask("proposed", view.problem, "captain", steps.EditPlan(plan.file), "invalid")
    if view.edit is not None:
        return Do("proposed", "Its file has been edited.", steps.TakeEdit())
    return _with_the_captain(view, "proposed")


def _withdrawn(case: Case) -> bool:
    return case.closed and not (case.answer and case.status == "applied")


def _with_the_captain(view: PlanView, phase: Phase) -> Decision:
    case = view.case
    if not case:
        return Do(phase, "The Captain is to be asked.", steps.AskCaptain())
    if case.answer:
        return Do(phase, f"The Captain has answered {case.id}.", steps.TakeAnswer())
    if case.kind != "approval":
        return Ask(phase, "It has questions for the Captain.", "captain", steps.Answer(case.id), None)
    what = "Its merge" if heads_in(case) else "A change to it" if view.plan.draft else "It"
    obstacles = (f" But {each.in_the_way}." for each in view.unmerged.values() if each.in_the_way and heads_in(case))
    reason = f"{what} awaits the Captain's approval.{''.join(obstacles)}"
    return Ask(phase, reason, "captain", steps.Approve(case.id, view.plan.id), None)


def _running(view: PlanView) -> Decision:
    case, reports = view.case, list(view.reports.values())
    if any(report and report.stage == "cancelled" for report in reports):
        return Do("running", "One of its parts was cancelled.", steps.CancelPlan())
    if case and said(case) == "no" and view.unmerged and not _withdrawn(case):
        return _with_the_captain(view, "running")
    if case and (_withdrawn(case) or not view.is_covered(heads_in(case), flags_in(case))):
        return Do("running", f"{case.id} no longer stands.", steps.VoidCase())
    if case:
        return _with_the_captain(view, "running" if case.answer else "awaiting_approval")
    if unsent(view):
        return Do("running", _progress(view), steps.SendOrders())
    if all(report and report.stage == "done" for report in reports):
        return Do("running", "All of it is merged.", steps.EndPlan())
    if not _is_whole(view):
        return Wait("running", f"{_progress(view)} {_outage(view)}".strip(), "dependency", until=math.inf)
    if view.heads and not view.is_approved:
        return _with_the_captain(view, "running")
    if any(report.stage == "ready" and not report.asks for report in view.unmerged.values()):
        return Wait("awaiting_approval", "It waits for its pull requests to be approved.", "forge")
    return Wait("running", f"{_progress(view)} {_outage(view)}".strip(), "dependency")


def _outage(view: PlanView) -> str:
    return " ".join(f"The link to {host} is down." for host in dict.fromkeys(view.cut_off.values()))


def _is_whole(view: PlanView) -> bool:
    """Whether every part that is not merged lacks nothing but its approval."""
    declined = view.plan.declined
    if declined and any(declined.share(name) and each.heard != declined.case for name, each in view.unmerged.items()):
        return False
    if any(each.state == "waiting" for each in all_members(view)):  # A report may predate a change.
        return False
    return all(report and report.stage != "working" for report in view.reports.values())


def heads_in(case: Case) -> dict[str, str]:
    """The commit of each project that a plan's approval names."""
    return {project: head for project, (_, head) in spans_in(case).items()}


def spans_in(case: Case) -> dict[str, tuple[str, str]]:
    """The merge base and the head of each project. The case has them as `FORK..HEAD PROJECT`."""
    entries = (entry.partition(" ") for entry in case.page.texts("heads"))
    return {project: (commits.partition("..")[0], commits.partition("..")[2]) for commits, _, project in entries}


def _progress(view: PlanView) -> str:
    members = all_members(view)
    landed = sum(each.state == "landed" for each in members)
    if view.merged:
        if view.unmerged:
            return f"Merged: {', '.join(view.merged)}. Not yet: {', '.join(view.unmerged)}."
        return "It is merged. Its ship steps and clean-up are under way."
    if any(each.state == "waiting" for each in members):
        return f"{landed} of its {count(len(members), 'task')} {'has' if landed == 1 else 'have'} landed."
    return "It is approved, and is being merged." if view.is_approved else "All has landed. The whole is being checked."


def all_members(view: PlanView) -> list[Member]:
    """List a plan's tasks in its own order, and then its fix tasks."""
    heard = {(name, each.key): each for name, report in view.reports.items() if report for each in report.members}
    planned = {
        (task.project, task.key): Member(task.key, task.title, task.project, after=task.after)
        for task in (view.draft.tasks if view.draft else ())
    }
    keys = {key for _, key in planned}
    moved = {place for place in heard if place not in planned and place[1] in keys}
    return [each for place, each in (planned | heard).items() if place not in moved]


def unsent(view: PlanView) -> list[Order]:
    """The orders that differ from what their part last took, and can be sent."""
    return [order for order in _news(view) if order.project not in view.cut_off]


def unreached(view: PlanView) -> list[str]:
    """The hosts for which an order waits."""
    return list(dict.fromkeys(view.cut_off[order.project] for order in _news(view) if order.project in view.cut_off))


def _news(view: PlanView) -> list[Order]:
    if not view.plan.draft:
        return []
    orders = [_order(view, view.plan.draft, project) for project in view.plan.draft.projects]
    orders += [
        Order(view.plan.id, project, view.plan.draft.title, "", "", (), cancelled=True) for project in view.plan.left
    ]
    return [order for order in orders if order != view.orders.get(order.project)]


def _order(view: PlanView, draft: Draft, project: str) -> Order:
    plan = view.plan
    approved = project in view.heads and view.is_approved
    planned = {task.key for task in draft.tasks}
    order = Order(
        plan=plan.id,
        project=project,
        title=draft.title,
        goal=draft.goal,
        answers=plan.answers_text,
        tasks=tuple(task for task in draft.tasks if task.project == project),
        elsewhere=tuple(each for each in all_members(view) if each.project != project and each.key in planned),
        declined=plan.declined.share(project) if plan.declined else None,
        waits=_waits(view, draft, project),
        merged=tuple(name for name in view.merged if name != project),
        cancelled=plan.cancelled,
        held=tuple(differences(draft, view.amendment)) if view.amendment else (),
    )
    if not approved:
        return order
    return replace(order, head=plan.heads[project], approval=plan.approval, via=plan.via, flags=plan.flags)


def _waits(view: PlanView, draft: Draft, project: str) -> str:
    """Parts merge in order, and none before all can."""
    if view.is_amending:
        return "a change to its plan is on its way."
    place = draft.projects.index(project)
    for index, other in enumerate(draft.projects):
        report = view.reports.get(other)
        if other == project or (report and report.is_merged):
            continue
        if index < place:
            return f"{other} is merged first."
        if not report or report.stage != "approved":
            return f"{other} cannot be merged yet."
    return ""
