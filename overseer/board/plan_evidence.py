"""Gather what the Captain needs for a plan's two approvals. This reads files and calls git, so run it in a thread."""

from functools import partial
from pathlib import Path

from rich.text import Text

from lab.cases import Case, load_cases
from lab.errors import OverseerError, describe
from lab.hosts.calls import anywhere
from lab.lifecycle.plans import PlanView, heads_in, spans_in
from lab.lifecycle.scene import Scene
from lab.plans import part_task
from lab.plans.costs import plan_cost
from lab.plans.reach import part_root
from lab.plans.text import digest_of
from lab.settings import Settings, load_settings
from lab.text import count
from lab.work.approvals import round_of
from observe.status.plans import plan_status, tree
from overseer.board import details, diffs, evidence, plan_details
from overseer.board.evidence import Evidence, Fact, warns
from overseer.board.rows import Part, or_fault
from overseer.board.text import FAINT, WARN, block, line


@anywhere
def gather(root: Path, case_id: str, last_shown: str | None = None, note: bool = True) -> Evidence:
    """Collect the evidence for a plan's text, or for its merge.

    The `head` of a merge names one commit for each project, and so does `last_shown`.
    """
    case, settings = details.read_case(root, case_id), load_settings(root)
    view = plan_details.view_of(settings, case.page.text("plan"))
    if heads_in(case):
        return _of_merge(settings, view, case, last_shown, note)
    if not view.draft or case.page.text("digest") != digest_of(view.plan.text):  # Show only what a yes would approve.
        return Evidence(case, details.of_case(root, case))
    facts: list[Fact] = [(line("! warning", WARN), line(warning)) for warning in view.plan.warnings]
    facts += [("You said", block(said)) for said in view.plan.objections[-1:]]
    facts += [("If you reject", line("The plan goes on as approved."))] if view.amendment else []
    status = plan_status(Scene(settings), view.plan)
    branches = (Text.assemble((lines, FAINT), line(task.label)) for lines, task in tree(status))
    draft = view.amendment or view.draft
    heading = "Change the running plan so?" if view.amendment else f"Make and run {count(len(draft.tasks), 'task')}?"
    asked = Part(heading, details.stack(*branches), [*facts, ("To edit", line(view.plan.file))])
    parts = [plan_details.goal_panel(view), asked]
    was_shown = view.amendment or view.plan.objections or last_shown
    lines, revised = plan_details.as_lines(draft), plan_details.revision(settings, view) if was_shown else None
    return Evidence(case, parts, case.page.text("digest"), lines, revised)


def _of_merge(settings: Settings, view: PlanView, case: Case, last_shown: str | None, note: bool) -> Evidence:
    root, heads = settings.root, heads_in(case)
    head = "\n".join(f"{commit} {project}" for project, commit in heads.items())
    own = (each for each in load_cases(root).items if each.page.text("plan") == view.plan.id and each.id != case.id)
    last_answer = max((each for each in own if each.answer and heads_in(each)), key=round_of, default=None)
    earlier = heads_in(last_answer) if last_answer else {}
    if last_shown and last_shown != head and " " in last_shown:  # Without a space it is the digest of the text.
        earlier = {project: commit for commit, _, project in (x.partition(" ") for x in last_shown.split("\n"))}
    parts = [plan_details.goal_panel(view), *or_fault(partial(_findings, settings, view, case, last_answer))]
    try:
        found = {
            project: evidence.changes(
                part_root(root, project), part_task(view.plan.id), *commits, earlier.get(project), note
            )
            for project, commits in spans_in(case).items()
        }
    except (OverseerError, OSError) as error:
        return Evidence(case, parts, head, diff_error=describe(error))
    whole = diffs.joined({project: each[0] for project, each in found.items()})
    since = {project: each[1] for project, each in found.items() if each[1]}
    known = len(since) == len(found) and earlier != heads
    return Evidence(case, parts, head, whole, diffs.joined(since) if known else None)


def _findings(settings: Settings, view: PlanView, case: Case, last_answer: Case | None) -> list[Part]:
    """List what is amiss in any project first, since a small panel shows only the first few facts."""
    root, plan, heads = settings.root, view.plan.id, heads_in(case)
    found = {project: _part_facts(part_root(root, project), plan, head) for project, head in heads.items()}
    warnings = [_with_project(project, fact) for project, facts in found.items() for fact in facts if warns(fact)]
    facts: list[Fact] = [*warnings, ("You said", block(last_answer.answer if last_answer else ""))]
    cost = plan_cost(settings, view.plan)
    facts += [("Cost", line(f"{cost} at list prices" if cost.calls else "")), ("Merged", line(", ".join(view.merged)))]
    for project, own in found.items():
        report = view.reports.get(project)
        facts.append((line(project or "Merge", "bold"), line(f"{heads[project][:7]} into {report and report.base}")))
        facts += [fact for fact in own if not warns(fact)]
    return [Part(f"Merge {', then '.join(heads) or 'it'}?", Text(), facts)]


def _with_project(project: str, fact: Fact) -> Fact:
    return fact[0], Text.assemble(line(project and f"{project}:", "bold"), " " * bool(project), fact[1])


@anywhere
def _part_facts(root: Path, plan: str, head: str) -> list[Fact]:
    return evidence.facts_of(root, part_task(plan), head, load_cases(root).items)
