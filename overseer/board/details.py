"""What the panels say of the chosen row. These read files and panes, so they run in a thread."""

import os
import re
import time
from collections import deque
from pathlib import Path

from rich.text import Text

from lab import runs
from lab.agents.receipts import pane_of
from lab.cases import Case
from lab.errors import OverseerError
from lab.hosts.calls import anywhere
from lab.lifecycle.plans import spans_in
from lab.plans.reach import part_root
from lab.settings import load_settings
from lab.terminal import terminal
from lab.work import load_work, work_of_seat
from lab.work.shipment import Condition
from observe.logs import as_lines, read_page
from observe.model import KINDS, LabStatus, ProjectStatus
from observe.status import wording
from overseer.board import rows
from overseer.board.rows import Part, Target
from overseer.board.text import BAD, FAINT, GOOD, KEY, ODD, SEVERITIES, WARN, Styled, block, line, output_lines, state
from overseer.changes import as_stat, change_asked
from overseer.questions.finding import find_case
from overseer.work import named_task

LOG_BYTES = 2_000_000
PANE_HISTORY = 2000
_TAIL_BYTES = 20_000
_MOST_FILES = 200
_LOG_LINES = 50_000


def stack(*texts: Text | None) -> Text:
    return Text("\n").join(text for text in texts if text is not None)


@anywhere
def pane_lines(root: Path, seat: str, history: int = 0) -> list[str]:
    if not (run := runs.latest(root, seat)):
        return ["This agent has not been started."]
    if run.foreground:
        return ["This agent runs in the terminal that started it."]
    # A live process keeps its pane. After its death the saved id may have passed to another.
    if run.process.alive():
        pane = run.pane
    else:
        found = pane_of(run)
        pane = found.id if found else ""
    if pane:
        return output_lines(terminal(run.server).screen(pane, history))
    found_work = work_of_seat(root, seat)
    return task_log(root, found_work[0].task, seat) if found_work else ["This agent's pane is closed."]


def task_log(root: Path, task: str, only: str = "") -> list[str]:
    """The end of what `overseer logs` prints."""
    lines, page, last = deque[str](maxlen=_LOG_LINES), None, ""
    while not page or page.has_more:
        page = read_page(root, task, page.seen if page else {}, only)
        lines.extend(text for _, text in as_lines(page.entries, last))
        last = page.entries[-1].source if page.entries else last
    return list(lines) or ["Nothing is on record."]


@anywhere
def log_lines(log: Path, most: int = LOG_BYTES) -> list[str]:
    with log.open("rb") as file:
        skipped = file.seek(max(0, file.seek(0, os.SEEK_END) - most))
        lines = output_lines(file.read(most).decode(errors="replace"))
    return [f"[{skipped:,} earlier bytes are only in {log}]", *lines] if skipped else lines


def pane(root: Path, target: Target, seat: str) -> Part:
    text = re.sub(r"\n{3,}", "\n\n", "\n".join(pane_lines(root, seat)))  # A panel has few lines to spare.
    return Part(f"Pane of {target.agent}", Text(text), tail=True)


@anywhere
def read_case(root: Path, case_id: str) -> Case:
    return find_case(root, case_id).case


@anywhere
def of_case(root: Path, case: Case) -> list[Part]:
    """Return the case's panels, and for the approval of a commit also the summary of its diff."""
    base, head, parts = case.page.text("base"), case.page.text("head"), of_request(case)
    if spans := spans_in(case):
        changes = (
            stack(line(project, "bold") if project else None, changes_in(part_root(root, project), case.task, *commits))
            for project, commits in spans.items()
        )
        return [*parts, Part("Changes", Text("\n\n").join(changes))]
    return (
        [*parts, Part("Changes", changes_in(root, case.task, base, head))]
        if case.kind == "approval" and base and head
        else parts
    )


def of_request(case: Case) -> list[Part]:
    """The question, and beside it whatever the case itself offers towards an answer."""
    about = (f"case {case.id}", case.asked_by and f"from {case.asked_by}", case.task and f"task {case.task}")
    asked = [line(f"• {question}") for question in case.questions if question != case.title]
    paragraphs = [stack(*asked), block(case.context), block(case.other_text)]
    paragraphs.append(block(f"Already answered: {case.answer}" if case.answer else "", WARN))
    if case.default_at is not None:
        moment = time.strftime("%a %H:%M", time.localtime(case.default_at))
        paragraphs.insert(1, block(f"With no answer by {moment}, the asker assumes: {case.default}", WARN))
    heading = stack(line(case.title, "bold"), line(", ".join(filter(None, about)), FAINT))
    title = "Secret" if case.secret else "Approval" if case.kind == "approval" else "Question"
    parts = [Part(title, Text("\n\n").join([heading, *filter(None, paragraphs)]))]
    if run := case.secret_run:
        text = stack(block(run.shown, KEY), block(f"in {run.cwd}", FAINT), block(f"with the value in ${case.secret}"))
        parts.append(Part("Command, run once", text))
    if case.suggestion:
        by = case.page.text("suggested_by")
        parts.append(Part("Suggestion, not an answer", stack(block(case.suggestion), line(by and f"by {by}", FAINT))))
    return parts


@anywhere
def changes_in(root: Path, task: str, base: str, head: str) -> Styled:
    """The diff's summary, from git and not from what the case says of it."""
    try:
        work = load_work(root, task) if task else None
        change = change_asked(load_settings(root), work, base, head)
        *files, total = as_stat(change.patches(root), _MOST_FILES)
    except OverseerError as error:
        return block(f"Unknown: {error}", ODD)
    span = line(f"{change.base[:7]}..{change.head[:7]}", FAINT)
    return stack(line(total, "bold"), span, Text(), *map(block, files))


def of_need(status: LabStatus, target: Target) -> list[Part]:
    need = target.need
    assert need
    if target.case:
        return of_case(need.root, read_case(need.root, target.case))
    command = Text.assemble(("$ ", FAINT), block(wording.command_from(status.root, need), KEY))
    part = Part(KINDS[need.kind][1].capitalize(), stack(block(rows.summary_of(need)), Text(), command))
    return [part, pane(need.root, target, target.seat)] if target.seat else [part]


def of_project(project: ProjectStatus) -> Part:
    if project.problem:
        return Part(project.id, block(project.problem, BAD))
    profile = f"{project.agent.profile} ({project.agent.harness})" if project.agent and project.agent.run else ""
    paused = "" if project.paused is None else project.paused or "yes"
    notes = wording.spending_notes([project], time.time())
    pairs = [("Profile", line(profile)), ("Watched", state(wording.eyes_words(project)))]
    pairs += [("Tasks", state(wording.task_words(project.tasks))), ("Paused", line(paused, WARN))]
    pairs += [("Context", line(wording.context_words(project.agent)))]
    pairs += [("Cost/24h", line(wording.cost_words(project.cost)))]
    pairs += [("Budget", line(note, WARN if warns else "")) for note, warns in notes]
    pairs += [("Held", line(hold, WARN)) for hold in project.holds if project.paused is None]
    for need in project.needs:
        mark, style = SEVERITIES[need.severity]
        pairs.append(("Needs", line(f"{mark} {rows.summary_of(need)}", style)))
    pairs += [("Plan", line(f"{plan.id} {plan.title}: {plan.reason}")) for plan in project.plans]
    pairs += [("Work", line(f"{work.task}: {wording.work_words(work)}")) for work in project.work or ()]
    pulls = project.pull_requests
    stale = "" if pulls.freshness == "fresh" else f" (stale, {wording.age(pulls.as_of, time.time())})"
    pairs += [("PR", line(f"#{pull.number} {pull.state}{stale}: {pull.title}")) for pull in pulls.items]
    return Part(project.id, Text(), pairs)


@anywhere
def of_task(root: Path, task_id: str) -> Part:
    task = named_task(root, task_id)
    pairs = [("Priority", line(task.priority)), ("After", line(", ".join(task.dependencies)))]
    return Part(f"Task {task.id}", block(task.page.body.strip() or task.title), pairs)


@anywhere
def of_role(root: Path, target: Target, seat: str) -> Part:
    """Return a coworker's panel: its pane while it works, and afterwards its report."""
    work = load_work(root, target.task or "")
    each = work and work.assignment(seat)
    if not each or each.state == "reserved":
        return pane(root, target, seat)
    pairs = [("Profile", line(each.profile or "")), ("Commit", line((each.head or "")[:12]))]
    pairs += [("Rework", block(each.reason)), ("Failure", block(each.failure, BAD))]
    report = block(each.summary) or Text("It has made no report.", FAINT)
    return Part(f"Report of {seat}", report, pairs)


def condition_mark(condition: Condition) -> Text:
    """Return the name of a gate's condition, marked as met, missing, not required or unknown."""
    marks = {"met": ("✓", GOOD), "missing": ("✗", BAD) if condition.required else ("-", FAINT), "unknown": ("?", ODD)}
    mark, style = (marks | {"untested": ("!", WARN)})[condition.status]
    return line(f"{mark} {condition.name.replace('_', ' ')}", style)


def of_log(log: Path) -> Part:
    return Part(f"Log of {rows.log_name(log)}", Text("\n".join(log_lines(log, _TAIL_BYTES))), tail=True)


def of_pull(target: Target) -> Part:
    pull = target.pull
    assert pull
    pairs = [("State", state(pull.state)), ("Checks", state(pull.checks)), ("Latest", line(pull.activity or ""))]
    return Part(f"{pull.repo}#{pull.number}", stack(line(pull.title, "bold"), line(pull.url, KEY)), pairs)
