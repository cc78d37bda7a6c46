"""What a coworker is told: its first prompt, and the news that the life cycle sends it."""

import shlex
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from lab.cases import Case
from lab.lifecycle.heads import fork_point
from lab.lifecycle.siblings import describe_tasks
from lab.runs import seat_dir
from lab.settings import Settings
from lab.system import git
from lab.system.files import write_whole
from lab.tasks.elsewhere import lab_around
from lab.tasks.lookup import approval_needed
from lab.tasks.siblings import known_siblings
from lab.tasks.task import Task
from lab.text import one_line, printable
from lab.text import quoted as quotation
from lab.verifying.results import evidence_of
from lab.work import WORKER, Assignment, Work
from lab.work.approvals import decision
from lab.work.errands import errand_of
from lab.work.findings import is_refuter
from lab.work.finished import cases_for
from lab.work.notes import Message, load_notes
from lab.work.secrets import masked
from overseer.work import Refusal, knowledge, refuting
from overseer.work.errands.kinds import Context, kind_of
from overseer.work.plan_briefs import about_plan

_INLINE = 20_000  # A longer text goes in a file: some harnesses take the prompt as one argument.
_HOW_TO_REPORT = (
    'Finish with `overseer report --result success --summary "TEXT"`, or `--result error` and what is wrong. '
    "Then end your turn. Nothing else counts as a report."
)
_MESSAGES_COUNT = "Messages are part of the task, and the newest counts most."
REMINDER = f"Overseer: your turn has ended with no report. Carry on with your task, if any is left. {_HOW_TO_REPORT}"
RESUMED = "You were interrupted, and this conversation was resumed. Look at your worktree, and carry on."


def brief(settings: Settings, work: Work, assignment: Assignment, task: Task) -> str:
    """The task's text as it is now, so that it need not be committed. The caller holds the seat."""
    if task.unapproved:
        raise Refusal(f"{task.id} cannot start", [approval_needed(task)])
    quoted = partial(_quoted, settings, assignment)
    parts = [
        f"You are the {assignment.role} for the task {one_line(work.task)}. Your assignment is {assignment.id}.",
        f"{_place(settings, work)} Your standing instructions are your guide.",
        "## The task",
        quoted("task", task.whole_text()),
    ]
    notes_of_task = load_notes(settings.root, work.task)
    if kept := notes_of_task.messages:
        parts += ["## Messages", _MESSAGES_COUNT, quoted("messages", "\n\n".join(map(str, kept)))]
    if decisions := _decisions(work, cases_for(settings.root, work.task)):
        parts += ["## Questions and answers so far", quoted("decisions", decisions)]
    if notes := knowledge.notes(settings.root, work, assignment.role):
        parts += ["## The project's notes for you", quoted("notes", notes)]
    if is_refuter(work, assignment):
        claims = quoted("claims", refuting.claims(settings.root, work))
        return "\n\n".join([*parts, "## The claims to refute", claims, "## How to report", refuting.HOW_TO_REFUTE])
    plan = about_plan(settings, work)
    if plan:
        parts += ["## Its plan", quoted("plan", plan)]
    if followed := "\n".join(_merged_elsewhere(settings.root, task)):
        parts += ["## What it follows in other projects", quoted("followed", followed)]
    errand = errand_of(settings.root, work)
    if errand and (more := kind_of(errand).brief(Context(settings, errand, work), assignment)):
        parts.append(more)
    if lessons := knowledge.lessons(settings.root, work):
        parts += ["## Lessons from this task so far", quoted("lessons", lessons)]
    if assignment.reason:
        parts += ["## Why it has come to you again", quoted("reason", assignment.reason)]
    if earlier := [f"{each.id} ({each.state}): {each.summary}" for each in work.assignments if each.summary]:
        parts += ["## Earlier reports", quoted("reports", "\n\n".join(earlier))]
    if (found := notes_of_task.inspection) and found.head == assignment.start_head and assignment.role != WORKER:
        lines = evidence_of(settings.root, notes_of_task).lines
        parts += ["## What would land", f"It is `git diff {found.start} {found.tree}`: your branch on {work.base}."]
        parts += ["Overseer's own code has found this. Weigh each line.", quoted("flags", "\n".join(lines))] * bool(
            lines
        )
    if work.branch and (verify := settings.config.work.verify):
        parts += [
            "## These must pass on the last commit, in a clean checkout",
            "\n".join(f"- `{shlex.join(argv)}`" for argv in verify),
        ]
    return "\n\n".join([*parts, "## How to report", (errand and kind_of(errand).how_to_report) or _HOW_TO_REPORT])


def message_notice(kept: Sequence[Message]) -> str:
    texts = (quotation(printable(str(each))) for each in kept)
    return "\n\n".join([f"Overseer: a message about your task. {_MESSAGES_COUNT}", *texts, "Act on it, and carry on."])


def edit_notice(settings: Settings, assignment: Assignment, task: Task) -> str:
    text = _quoted(settings, assignment, "task", task.whole_text())
    return (
        f"Overseer: your task has been edited. This text replaces the one in your brief.\n\n{text}\n\n{_HOW_TO_REPORT}"
    )


def _quoted(settings: Settings, assignment: Assignment, name: str, text: str) -> str:
    text = masked(settings, text)
    if len(text) <= _INLINE:
        return "\n".join(f"> {line}".rstrip() for line in printable(text.expandtabs(4)).strip().split("\n"))
    path = seat_dir(settings.root, assignment.id) / f"{name}.md"
    write_whole(path, text)
    return f"It is long. Read all of it in {path}."


def _merged_elsewhere(root: Path, task: Task) -> Iterator[str]:
    names = [name.lower() for name in task.dependencies if "/" in name]
    lab = lab_around(root) if names else None
    if lab:
        known = known_siblings(lab) | describe_tasks(lab, names)
        for each in filter(None, map(known.get, names)):
            if each.commit:
                yield one_line(f"{each.id} was merged into {each.branch} as {each.commit}.", 500)


def _place(settings: Settings, work: Work) -> str:
    where = f"Work only in {work.worktree}"
    if not work.branch:
        return f"{where}."
    root, start = settings.root, str(work.base_commit)
    fork = fork_point(settings, work, f"refs/heads/{work.branch}")
    if fork == start or not git.commit_of(root, fork):
        return f"{where}, on the branch {work.branch}, which began at {start} of {work.base}."
    merged = f"which has merged {work.base} up to {fork}. That is its merge base"
    return f"{where}, on the branch {work.branch}, {merged}: the task's own change is `git diff {fork}`."


def _decisions(work: Work, cases: Sequence[Case]) -> str:
    """List a task's questions with their answers, whoever asked them. A plain yes to a merge decides nothing here."""
    entries = []
    for case in sorted(cases, key=lambda case: (case.page.text("created_at"), case.id)):
        if case.page.text("plan"):  # The plan's own section has what counts of those.
            continue
        if case.task.lower() != work.task.lower() or case.type == "report" or case.secret or case.permission:
            continue
        if case.page.text("head"):
            if decision(case) == "no":
                entries.append(f"The Captain declined an earlier commit: {case.answer}")
            continue
        asked = "\n".join(f"Question ({case.id}): {text}" for text in dict.fromkeys([case.title, *case.questions]))
        if case.answer and case.status != "cancelled":
            entries.append(f"{asked}\nThe Captain's answer: {case.answer}")
        elif case.assumption:
            entries.append(f"{asked}\nNobody answered in time, so this is assumed: {case.assumption}")
        elif case.open:
            entries.append(f"{asked}\nIt has no answer yet.")
    return "\n\n".join(entries)
