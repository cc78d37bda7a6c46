"""The cases that a plan puts to the Captain: its questions, its text, and its merge."""

import re
from dataclasses import replace

from lab.cases import Case
from lab.errors import OverseerError, describe
from lab.lifecycle.plans import PlanView, heads_in
from lab.plans import branch_of, part_task
from lab.plans.costs import plan_cost
from lab.plans.parts import Report
from lab.plans.records import Answer, Declined, Plan
from lab.plans.text import changed_lines, differences, digest_of
from lab.settings import Settings
from lab.text import count, one_line, printable
from lab.work.approvals import decision, flags_in, way_of
from overseer import questions
from overseer.questions.wording import MAX_TEXT

_ROOM = MAX_TEXT - 4000


def ask_captain(settings: Settings, view: PlanView) -> None:
    plan, draft = view.plan, view.draft
    assert draft
    fields: dict[str, object] = {"task": part_task(plan.id), "plan": plan.id, "round": plan.round}
    name = one_line(f"the plan {plan.id}: {draft.title}", 250)
    unclear = plan.unclear and f"Your last answer was neither a plain yes nor a no: {one_line(plan.unclear, 1000)}"
    if plan.draft and not view.amendment:
        first = next(iter(view.heads))
        report = view.unmerged[first]
        fields |= {"heads": [f"{view.unmerged[each].fork}..{head} {each}".strip() for each, head in view.heads.items()]}
        fields |= {"head": report.head, "base": report.fork, "base_branch": report.base}
        fields |= {"unreviewed": any(view.unmerged[each].unreviewed for each in view.heads) or None}
        fields |= view.evidence.case_fields
        title, kind, asked, notes = f"Merge {name}?", "approval", [_merge_question(view)], _merge_notes(view)
    elif view.open_questions:
        fields["digest"] = digest_of(plan.text)
        title, kind, asked, notes = f"Questions on {name}", "clarification", view.open_questions, [draft.goal]
    elif view.amendment:
        fields["digest"] = digest_of(plan.text)
        listed = "\n".join(f"- {key} is {how}" for key, how in differences(draft, view.amendment).items())
        asked = ["Change the running plan so? Answer `yes`, or `no` to go on as approved."]
        title, kind, notes = f"Change {name}?", "approval", [listed, *_text_notes(plan, plan.amended_from)]
    else:
        fields["digest"] = digest_of(plan.text)
        asked = [f"Make and run its {count(len(draft.tasks), 'task')}? Answer `yes`, or `no` and what must change."]
        title, kind, notes = f"Approve {name}?", "approval", _text_notes(plan, plan.previous)
    context = printable("\n\n".join(filter(None, [unclear, _cost_note(settings, plan), *notes])))
    if len(context) > _ROOM:
        context = f"{context[:_ROOM]}\n\nThis is cut short. `overseer plan show {plan.id}` has the rest."
    questions.ask(settings.root, title, kind=kind, questions=asked, context=context, fields=fields)


def _cost_note(settings: Settings, plan: Plan) -> str:
    try:
        cost = plan_cost(settings, plan)
    except (OverseerError, OSError) as error:
        return f"Its cost cannot be read: {describe(error)}"
    return f"Its cost so far: {cost} at list prices." if cost.calls else ""


def _text_notes(plan: Plan, earlier: str) -> list[str]:
    notes = ["\n".join(f"Warning: {warning}" for warning in plan.warnings), plan.answers_text]
    if earlier:
        lines = changed_lines(earlier, plan.text)
        notes.append("\n".join(["What has changed since the last revision:", *lines]) if lines else "It is unchanged.")
    return [*notes, f"The plan, from {plan.file}. An edit there voids this approval.", plan.text]


def _merge_question(view: PlanView) -> str:
    def part(project: str, report: Report) -> str:
        return f"{report.head} into {report.base}" + (f" of {project}" if project else "")

    merges = ", then ".join(part(project, view.unmerged[project]) for project in view.heads)
    which = ", with the project that it concerns" * (len(view.unmerged) > 1)
    return one_line(f"Merge {merges}", 1800) + f"? Answer `yes`, or `no` and what must change{which}."


def _merge_notes(view: PlanView) -> list[str]:
    plan = view.plan
    assert plan.draft
    notes = [
        *(f"Nothing is merged anywhere while {each.in_the_way}." for each in view.unmerged.values() if each.in_the_way),
        "\n".join(f"- {line}" for line in view.evidence.lines),
        f"The goal: {one_line(plan.draft.goal, 2000)}",
        plan.answers_text,
    ]
    notes += [f"Merged already: {', '.join(view.merged)}."] if view.merged else []
    for project, report in view.unmerged.items():
        where = f"In {project}, on" if project else "On"
        notes += [f"{where} {branch_of(plan.id)}:" + f" {report.url}" * bool(report.url), report.evidence]
    return [*notes, f"`overseer diff {plan.id}` shows it, and `overseer plan try {plan.id}` gives you a checkout."]


def take_answer(settings: Settings, view: PlanView) -> Plan:
    """Return the plan once it has taken the answer to the case that stands."""
    case = view.case
    assert case
    plan, said = replace(view.plan, round=view.plan.round + 1, taken=case.id, unclear=""), decision(case)
    if case.kind != "approval":
        plan = replace(plan, answers=(*plan.answers, Answer(tuple(view.open_questions), case.answer)))
        return _with_planner(plan) if plan.planners else plan  # One that was written by hand has no planner to ask.
    if said == "unclear":
        return replace(plan, unclear=case.answer)
    if plan.draft and not heads_in(case):
        return _amended(view, plan, case)
    if not plan.draft and said == "yes":
        return replace(plan, draft=view.draft)
    if not plan.draft:
        return _with_planner(replace(plan, objections=(*plan.objections, case.answer)))
    if said == "yes":
        return replace(plan, heads=heads_in(case), flags=tuple(flags_in(case)), approval=case.id, via=way_of(case))
    return replace(plan, heads={}, declined=_declined(view, case))


def _amended(view: PlanView, plan: Plan, case: Case) -> Plan:
    assert plan.draft
    if not (decision(case) == "yes" and view.amendment):
        said = (*plan.objections, f"The change that was last proposed is not wanted. {case.answer}")
        text, refused = plan.amended_from or plan.text, plan.refused_text or plan.text
        return replace(plan, text=text, refused_text=refused, amended_from="", objections=said)
    left = (project for project in plan.draft.projects if project not in view.amendment.projects)
    return replace(plan, draft=view.amendment, amended_from="", heads={}, left=(*plan.left, *left))


def _with_planner(plan: Plan) -> Plan:
    return replace(plan, planners=plan.planners + 1, awaits_planner=True)


def _declined(view: PlanView, case: Case) -> Declined:
    """Divide the Captain's no among the projects.

    A line that begins with `PROJECT: ` addresses that one, as the board's comments do.
    """
    names = "|".join(re.escape(project) for project in view.unmerged if project)
    general, *rest = (
        re.split(rf"(?m)(?:^|(?<=\Ano: )|(?<=\ARejected: ))({names}): ", case.answer) if names else [case.answer]
    )
    shares: dict[str, str] = {}
    for project, text in zip(rest[::2], rest[1::2], strict=True):
        shares[project] = f"{shares.get(project, general.strip())}\n\n{text.strip()}"
    first = _concerned(view, general)
    if first is None:
        first = next(iter(shares or view.unmerged))
    return Declined(case.id, first, shares.pop(first, general), shares)


def _concerned(view: PlanView, answer: str) -> str | None:
    """The project that a no names first, by its id or by a file of its tasks."""
    assert view.draft
    names = {project: project for project in view.unmerged if project}
    names |= {file: task.project for task in view.draft.tasks if task.project in view.unmerged for file in task.files}
    found = {name: re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", answer, re.IGNORECASE) for name in names}
    places = {name: match.start() for name, match in found.items() if match}
    return names[min(places, key=places.__getitem__)] if places else None
