"""Gather what the Captain needs to decide on an approval. This reads files and calls git, so run it in a thread."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from rich.text import Text

from lab.cases import Case, load_cases
from lab.errors import OverseerError, describe
from lab.hosts.calls import anywhere
from lab.lifecycle.gate import by_hand, reasons_to_ask
from lab.lifecycle.look import look
from lab.lifecycle.obstacles import in_the_way
from lab.lifecycle.scene import Scene
from lab.lifecycle.view import NOT_ASKED, View
from lab.settings import Settings, load_settings
from lab.system import git
from lab.usage.spending import task_summary
from lab.work import ASSEMBLY, Work, load_work
from lab.work.approvals import approval_cases
from lab.work.findings import for_approval
from lab.work.notes import load_notes
from overseer.board import details, diffs
from overseer.board.diffs import Diff
from overseer.board.rows import Part, or_fault
from overseer.board.text import BAD, FAINT, ODD, WARN, Label, Styled, block, line
from overseer.changes import change_asked, note_shown, since
from overseer.plans.unseen import refuted_findings
from overseer.shipping.gating import gate_of

Fact = tuple[Label, Styled]
TESTS = "Tests"


def warns(fact: tuple[object, object]) -> bool:
    return str(fact[0]).startswith(("!", "✗"))


@dataclass(frozen=True)
class Evidence:
    case: Case
    parts: Sequence[Part]
    head: str = ""
    """Identifies what is approved: a commit, or a plan's text or commits. It is empty for an agent's own request."""
    whole: Diff | None = None
    since: Diff | None = None
    """The changes since the commit that the Captain last looked at, if that was another."""
    diff_error: str = ""


@anywhere
def gather(root: Path, case_id: str, last_shown: str | None = None, note: bool = True) -> Evidence:
    """Collect an approval's evidence.

    `last_shown` is the commit of the same task that this board showed last, if any. `note` records that the Captain
    has now been shown this one.
    """
    case = details.read_case(root, case_id)
    head, base = case.page.text("head"), case.page.text("base")
    if not (head and base):
        return Evidence(case, details.of_case(root, case))

    cases = load_cases(root).items
    work = load_work(root, case.task) if case.task else None
    answered = [each for each in approval_cases(work, cases) if each.answer and each.id != case.id] if work else []
    last_answer = answered[-1] if answered else None
    if work:
        parts = or_fault(lambda: [details.of_task(root, case.task)])
        parts += or_fault(partial(_findings, root, case, cases, last_answer))
    else:
        parts = details.of_request(case)

    earlier = last_shown if last_shown not in (None, head) else last_answer and last_answer.page.text("head")
    try:
        return Evidence(case, parts, head, *changes(root, case.task, base, head, earlier or None, note))
    except (OverseerError, OSError) as error:
        return Evidence(case, parts, head, diff_error=describe(error))


@anywhere
def changes(
    root: Path, task: str, base: str, head: str, earlier: str | None, note: bool = True
) -> tuple[Diff, Diff | None]:
    """Return the whole diff, and the one since the `earlier` commit if that can be read."""
    work = load_work(root, task) if task else None
    change = change_asked(load_settings(root), work, base, head)
    if work and note:
        note_shown(root, work, change.head)
    earlier = earlier and git.commit_of(root, earlier)  # Git may have pruned a commit that was rebased away.
    news = diffs.read_diff(since(root, change, earlier).patches(root)) if earlier else None
    return diffs.read_diff(change.patches(root)), news


def _findings(root: Path, case: Case, cases: Sequence[Case], last_answer: Case | None) -> list[Part]:
    head = case.page.text("head")
    facts = facts_of(root, case.task, head, cases, last_answer.answer if last_answer else "")
    facts += [("Suggestion", block(case.suggestion))]
    return [Part(f"Merge {head[:7]} into {case.page.text('base_branch') or 'its base'}?", Text(), facts)]


def facts_of(root: Path, task: str, head: str, cases: Sequence[Case], last_answer: str = "") -> list[Fact]:
    """List what is known of a commit, most important first, since a small panel shows only the first few."""
    work = load_work(root, task)
    if not work:
        raise OverseerError(f"the record of {task} is gone")
    facts = _facts(load_settings(root), work, head, cases, last_answer)
    return [(name, _short_hashes(text)) for name, text in facts if text]


def _facts(settings: Settings, work: Work, head: str, cases: Sequence[Case], last_answer: str) -> Iterator[Fact]:
    root, view = settings.root, look(Scene(settings), work.task, work, forge=NOT_ASKED, gate=True)
    judged = gate_of(settings, view)
    if judged.head != head:
        yield line("! outdated", BAD), line(f"the branch has moved on to {judged.head}", BAD)
    else:
        skipped = ["approval"]
        for flag in view.evidence.flags:
            yield line(f"! {flag.kind}", WARN) if flag.asks else line(flag.kind, FAINT), line(flag.summary)
        yield TESTS, line(view.evidence.counts)
        if by_hand(view):
            skipped.append("review")
            yield line("! unreviewed", WARN), line("it has a commit that was made by hand after the last review")
        if settings.config.ship.approval == "auto" and not view.part:
            yield "Asks because", line("; ".join(reasons_to_ask(view)), WARN)
        shown = [each for each in judged.conditions if each.name not in skipped and each.status != "unknown"]
        for condition in sorted(shown, key=lambda each: each.status == "met"):
            if condition.blocks or condition.name in ("verify", "review"):
                yield details.condition_mark(condition), line(condition.evidence)
    members = [each.task for each in view.part.members] if view.part else []
    yield from _plan_warnings(settings, view, members) if view.part else ()
    for asked in cases:
        if asked.task in (work.task, *members) and asked.assumption:
            yield line("! assumed", WARN), line(f"{asked.title} → {asked.assumption}")
    for label, text in for_approval(work, load_notes(root, work.task).findings, head):
        yield line("! refuted", WARN) if label == "refuted" else label.capitalize(), line(text)
    for task in (work.task, *filter(None, members)):
        yield from (("Message", block(str(each))) for each in load_notes(root, task).messages)
    yield line("! in the way", WARN), line(in_the_way(settings, work, view.heads) if view.heads else "")
    yield "You said", block(last_answer)
    reports = {each.role: each for each in work.assignments if each.summary}
    for role, report in reports.items():
        name = line("Tasks" if role == ASSEMBLY else role.capitalize(), FAINT)
        yield name, block(report.summary).append("" if report.head in (None, head) else f" (on {report.head})", ODD)
    yield "Then runs", line(", ".join(step.name for step in settings.config.ship.steps))
    yield "Pull request", line(judged.url or "")
    yield "Cost", line("" if view.part else task_summary(settings, work))


def _plan_warnings(settings: Settings, view: View, members: Sequence[str]) -> Iterator[Fact]:
    """Yield what no person has seen yet of a plan's tasks: which are critical, and findings that were refuted."""
    assert view.work and view.part
    marked = [f"the task {task.key}" for task in view.part.order.tasks if task.critical]
    yield line("! critical", WARN), line(", ".join(marked))
    for text in refuted_findings(settings.root, members):
        yield line("! refuted", WARN), line(text)


def _short_hashes(text: Text) -> Text:
    text = text.copy()
    for match in reversed(list(re.finditer(r"\b[0-9a-f]{40}\b", text.plain))):
        text = text[: match.start() + 7] + text[match.end() :]
    return text
