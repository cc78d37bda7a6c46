"""What the notice of a need says, and which buttons it has."""

import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from lab.cases import Case, load_cases
from lab.errors import OverseerError
from lab.remote_roots import host_of
from lab.settings.last_good import known_settings
from lab.settings.sections import Notify
from lab.tasks import load_tasks
from lab.tasks.outside import digest
from lab.tasks.task import Task
from lab.text import one_line, revealed
from lab.work.secrets import masked
from observe.ledger.database import storable
from observe.model import KINDS, Need

MAX_TEXT_BYTES = 2000
"""ntfy takes a message of 4,095 bytes, and the push services behind it 4,000 with the buttons."""
_CUT = "…\n(cut short)"
_CASE_KINDS = ("question", "approval")
_NOT_BOUND = frozenset(("status", "answered", "answer", "answered_via", "suggestion", "suggested_by"))

Choice = Literal["approve", "reject", "suggestion"]
LABELS: dict[Choice, str] = {"approve": "Approve", "reject": "Reject", "suggestion": "Take suggestion"}


class Button(BaseModel, frozen=True):
    choice: Choice
    bound_to: str
    """The `case_digest` of the case, or the digest of the task, as it stood when the notice was written."""


class Notice(BaseModel, frozen=True):
    key: str
    project: str
    kind: str
    subject: str
    """As in the need. It is never sent."""
    text: str = ""
    """What `notify.detail` allows beyond the headline."""
    buttons: tuple[Button, ...] = ()

    @property
    def headline(self) -> str:
        return one_line(f"{self.project}: {KINDS[self.kind][1]}", 200)


def compose(root: Path, needs: Sequence[Need], config: Notify) -> Iterator[Notice]:
    """Return one notice for each need, except those whose case or task has gone since the need was read."""
    answerable, full = bool(config.ntfy and config.ntfy.has_buttons), config.detail == "full"
    kinds = {need.kind for need in needs}
    read_cases = (answerable or full) and not kinds.isdisjoint(_CASE_KINDS)
    cases = _cases(root) if read_cases else {}
    tasks = load_tasks(root).by_id if full and "intake" in kinds else {}
    for need in needs:
        text = "" if config.detail == "kind" else one_line(need.summary, 300)
        buttons: list[Button] = []
        if host_of(need.root):
            pass  # Buttons come only from the machine that has the case.
        elif read_cases and need.kind in _CASE_KINDS:
            if need.subject not in cases:
                continue
            whole_text, buttons = _of_case(cases[need.subject], full)
            text = whole_text or text
        elif full and need.kind == "intake":
            if need.subject.lower() not in tasks:
                continue
            text, buttons = _of_outside_task(tasks[need.subject.lower()])
        text = text and masked(known_settings(root), text)
        shown = tuple(buttons) if answerable else ()
        project, subject = one_line(need.project), storable(need.subject)
        yield Notice(key=need.key, project=project, kind=need.kind, subject=subject, text=text, buttons=shown)


def _cases(root: Path) -> dict[str, Case]:
    try:
        scan = load_cases(root)
    except (OverseerError, OSError):
        scan = load_cases(root, ())  # The root's own cases can be read without git.
    return {case.id: case for case in scan.items}


def case_digest(case: Case, choice: Choice) -> str:
    """Hash all that the case asks, with its head, and the suggestion if that is what the button takes."""
    fields = sorted((name, repr(value)) for name, value in case.page.fields.items() if name not in _NOT_BOUND)
    suggestion = case.suggestion if choice == "suggestion" else ""
    bound = (case.id, case.title, case.questions, case.context, case.other_text, fields, suggestion)
    return hashlib.sha256(ascii(bound).encode()).hexdigest()


def _of_case(case: Case, full: bool) -> tuple[str, list[Button]]:
    if case.secret:
        return "", []
    choices: list[Choice] = ["approve", "reject"] if case.kind == "approval" else []
    text = ""
    if full:
        questions = [f"- {one_line(question)}" for question in case.questions if question != case.title]
        asked = revealed("\n".join([one_line(case.title), *questions]))
        if case.suggestion:
            asked += f"\n\nSuggestion:\n{_quoted(case.suggestion)}"
        context = case.context or case.other_text
        text = _fitted(asked + (f"\n\nContext:\n{_quoted(context)}" if context else ""))
        if case.suggestion and text.startswith(asked):
            choices.append("suggestion")
    return text, [Button(choice=choice, bound_to=case_digest(case, choice)) for choice in choices]


def _of_outside_task(task: Task) -> tuple[str, list[Button]]:
    """Return the text and buttons for a task that came from an issue.

    Approving such a task says that its text was read, so there are buttons only if all of it is shown.
    """
    whole = _quoted(task.whole_text())
    if _fitted(whole) != whole:
        return _fitted(whole), []
    return whole, [Button(choice="approve", bound_to=digest(task)), Button(choice="reject", bound_to=digest(task))]


def _quoted(text: str) -> str:
    """Every line is marked, so that none can pass for one of our headings."""
    return "\n".join(f"> {line}".rstrip() for line in revealed(text.strip()).split("\n"))


def _fitted(text: str) -> str:
    data = text.encode()
    if len(data) <= MAX_TEXT_BYTES:
        return text
    return data[: MAX_TEXT_BYTES - len(_CUT.encode())].decode(errors="ignore") + _CUT
