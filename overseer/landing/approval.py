"""Asking the Captain to approve one head, and closing the cases that have had their day."""

from contextlib import suppress
from pathlib import Path

from lab.cases import Case
from lab.errors import OverseerError
from lab.forges.model import Details
from lab.lifecycle import gate
from lab.lifecycle.concerns import assumptions
from lab.lifecycle.landing import why_ask_again
from lab.lifecycle.obstacles import in_the_way
from lab.lifecycle.view import View
from lab.settings import Settings
from lab.settings.sections import Config
from lab.text import one_line
from lab.usage.spending import task_summary
from lab.work import Work
from lab.work.approvals import approval_cases, round_of
from lab.work.findings import for_approval
from lab.work.finished import cases_for
from overseer import questions
from overseer.changes import as_stat, change_of


def ask_approval(settings: Settings, view: View) -> Case:
    """The case for the view's head. It is asked anew after an unclear answer, or a no that rework left standing."""
    root, work, config = settings.root, view.work, settings.config
    assert work and view.heads
    if work.is_plan:
        raise OverseerError(f"{work.task} is approved with its whole plan", f"See `overseer plan show {work.task}`")
    head, earlier, again = view.heads.head, gate.standing_approval(view), why_ask_again(view)
    if earlier and not again:
        return earlier
    number = max(map(round_of, approval_cases(work, view.cases)), default=0) + 1
    close_cases(root, work)
    change = change_of(settings, work, head)
    proofs = [each for each in gate.conditions(view, config) if each.name in ("verify", "review")]
    lines = [*view.evidence.lines, *(f"{each.name}: {each.evidence}" for each in proofs)]
    lines += [
        f"in the way of the merge: {obstacle}" for obstacle in [in_the_way(settings, work, view.heads)] if obstacle
    ]
    lines += [f"message: {one_line(str(each), 1000)}" for each in view.notes.messages]
    lines += _on_the_forge(view, config)
    lines += [f"assumed: {case.title} {one_line(case.assumption, 1000)}" for case in assumptions(view.cases)]
    lines += [f"cost: {spent}" for spent in [task_summary(settings, work)] if spent]
    lines += [f"{label}: {text}" for label, text in for_approval(work, view.notes.findings, head)]
    if config.ship.approval == "auto":
        lines += [f"asked because {why}" for why in gate.reasons_to_ask(view)]
    if gate.holds_back(view) and config.ship.forge:
        lines.append("nothing has been pushed, and a yes lets it be")
    link = f", or at {work.shipment.pull.url}" if work.shipment.pull else ""
    notes = [again, "\n".join(f"- {line}" for line in lines), "\n".join(as_stat(change.patches(root), 40))]
    notes.append(f"See it with `overseer diff {work.task}`{link}")
    if config.ship.steps:
        notes.append(f"After the merge these steps run: {', '.join(step.name for step in config.ship.steps)}.")
    fields: dict[str, object] = {
        "task": work.task,
        "base": change.base,
        "base_branch": work.base,
        "head": head,
        "round": number,
    }
    fields |= {"asked": view.facts.spec_hash if view.facts else None, "unreviewed": gate.by_hand(view) or None}
    fields |= view.evidence.case_fields
    return questions.ask(
        root,
        one_line(f"Merge {work.task}: {work.title}", 250) + "?",
        kind="approval",
        questions=[f"Merge {head} into {work.base}? Answer `yes`, or `no` and what must change."],
        context="\n\n".join(filter(None, notes)),
        fields=fields,
    ).case


def _on_the_forge(view: View, config: Config) -> list[str]:
    found = {each.name: each for each in gate.conditions(view, config)}
    if "checks" not in found:
        return []
    if not isinstance(view.forge, Details):
        return [f"CI: not read yet. `overseer gate --task {view.task}` says how it stands"]
    rule = [f"the forge's rules: {found['rules'].evidence}"] * found["rules"].blocks
    return [f"CI, as this is asked: {found['checks'].evidence}", *rule]


def close_cases(root: Path, work: Work, keep: str | None = None) -> None:
    """Apply the task's answered approvals and withdraw its unanswered ones, except those about the head `keep`."""
    for case in approval_cases(work, cases_for(root, work.task)):
        if not case.closed and case.page.text("head") != keep:
            close_case(root, case, "This commit is no longer waiting to be merged.")


def close_case(root: Path, case: Case, why: str) -> None:
    """Apply a case's answer, or withdraw it if it has none."""
    with suppress(OverseerError):  # Someone else closed it just now.
        if case.answer:
            questions.apply(root, case.id)
        else:
            questions.cancel(root, case.id, why)
