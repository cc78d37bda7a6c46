"""A plan's goal as a panel, and its tasks as lines to review. These read files, so run them in a thread."""

import difflib
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path

from lab.errors import OverseerError
from lab.hosts.calls import anywhere
from lab.lifecycle.look_at_plan import look_at_plan, read_draft
from lab.lifecycle.plans import PlanView
from lab.lifecycle.scene import Scene
from lab.plans.records import load_plan
from lab.plans.text import Draft, PlannedTask
from lab.repository.diffs import Kind, Line
from lab.settings import Settings, load_settings
from overseer.board.details import stack
from overseer.board.diffs import Diff
from overseer.board.rows import Part
from overseer.board.text import block, line

_COLUMNS = 68
"""What fits beside the gutter on the smallest terminal."""
_KINDS: dict[str, Kind] = {"+": "added", "-": "removed", " ": "context"}


def view_of(settings: Settings, plan_id: str) -> PlanView:
    plan = load_plan(settings.root, plan_id)
    if not plan:
        raise OverseerError(f"the record of the plan {plan_id} is gone")
    return look_at_plan(Scene(settings), plan)


@anywhere
def of_goal(root: Path, plan_id: str | None) -> Part:
    return goal_panel(view_of(load_settings(root), plan_id or ""))


def goal_panel(view: PlanView) -> Part:
    plan, draft = view.plan, view.draft
    text = stack(line(draft.title, "bold"), block(draft.goal)) if draft else block(plan.goal)
    return Part(f"Plan {plan.id}", stack(text, block(f"\n{plan.answers_text}") if plan.answers else None))


def as_lines(draft: Draft) -> Diff:
    """Lay the tasks out as a diff does its files, so that they are moved through and commented on alike."""
    sections = {_name(task): _lines(task) for task in draft.tasks}
    return _document((name, [("context", text) for text in lines]) for name, lines in sections.items())


def revision(settings: Settings, view: PlanView) -> Diff | None:
    """Return the sections that differ from the plan's previous text, or None if there is none to compare with."""
    if not (view.draft and view.plan.previous):
        return None
    try:
        earlier = view.plan.draft or read_draft(settings, view.plan.previous, Path(view.plan.file))
    except OverseerError:  # The lab's projects or limits have changed since.
        return None
    old, new = _sections(earlier), _sections(view.amendment or view.draft)
    changed = [name for name in new | old if old.get(name) != new.get(name)]
    return _document((name, _compared(old.get(name, []), new.get(name, []))) for name in changed) if changed else None


def _sections(draft: Draft) -> dict[str, list[str]]:
    return {"the goal": _wrapped(f"{draft.title}\n{draft.goal}")} | {_name(task): _lines(task) for task in draft.tasks}


def _name(task: PlannedTask) -> str:
    return f"{task.project}/{task.key}" if task.project else task.key


def _lines(task: PlannedTask) -> list[str]:
    facts = [f"after {', '.join(task.after)}"] if task.after else []
    facts += [f"reverts {task.reverts}, by code and with no reviewer"] if task.reverts else []
    facts += ["critical"] if task.critical else []
    facts += [f"files: {', '.join(task.files)}"] if task.files else []
    return _wrapped("\n".join(filter(None, (task.title, f"({'; '.join(facts)})" if facts else "", task.text.strip()))))


def _wrapped(text: str) -> list[str]:
    paragraphs = (textwrap.wrap(each, _COLUMNS, replace_whitespace=False) or [""] for each in text.split("\n"))
    return [part for paragraph in paragraphs for part in paragraph]


def _compared(old: list[str], new: list[str]) -> list[tuple[Kind, str]]:
    hunk = list(difflib.unified_diff(old, new, n=len(old) + len(new), lineterm=""))[3:]
    return [(_KINDS[text[0]], text[1:]) for text in hunk]


def _document(sections: Iterator[tuple[str, Sequence[tuple[Kind, str]]]]) -> Diff:
    lines: list[Line] = []
    for name, body in sections:
        lines += [Line("file", name, name), *(Line(kind, text, name) for kind, text in body)]
    return Diff(lines=lines, unit="task")
