"""Acting on a button that was tapped on a phone."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from lab.cases import Case
from lab.errors import OverseerError
from lab.system import git
from lab.tasks import load_tasks
from lab.tasks.changes import set_status
from lab.tasks.outside import digest
from lab.work import load_work
from overseer import questions
from overseer.approving import approve_task
from overseer.notify import outbox
from overseer.notify.notice import LABELS, Button, case_digest
from overseer.permissions import require
from overseer.questions.finding import cases_in

VIA = "phone"


@dataclass(frozen=True)
class Reply:
    status: Literal["answered", "ignored"]
    message: str


class _Outdated(OverseerError):
    """What the button was bound to is no longer so."""


def take_reply(root: Path, value: str) -> Reply:
    """Give the answer that the button with this value stands for, unless it is unknown, used or outdated.

    The value is spent after the answer is written. If a kill comes between, a repeat finds it answered.
    """
    require("notify reply")
    found = outbox.load(root).offered(value)
    if not found:
        return Reply("ignored", "A reply by phone was ignored: it is no button that can still be used.")
    entry, button = found
    subject, label = entry.notice.subject, LABELS[button.choice]
    try:
        (_decide_task if entry.notice.kind == "intake" else _answer_case)(root, subject, button)
    except _Outdated as error:
        reply = Reply("ignored", f"A reply by phone to {subject} ({label}) was ignored: {error}")
    else:
        reply = Reply("answered", f"The Captain answered {subject} by phone: {label}.")
    with outbox.editing(root) as box:
        if spent := box.entries.get(entry.notice.key):
            others = {hashed: each for hashed, each in spent.offers.items() if each.bound_to != button.bound_to}
            spent.offers = others if reply.status == "ignored" else {}
    return reply


def _answer_case(root: Path, name: str, button: Button) -> None:
    scan = cases_in(root)
    case = next((each for each in scan.items if each.id == name), None)
    if not case:
        if scan.unseen or any(name in bad.ids for bad in scan.invalid):
            raise OverseerError(f"the case {name} cannot be read", "See `overseer hitl list`")
        raise _Outdated("the case is gone")
    text = {"approve": "yes", "reject": "no", "suggestion": case.suggestion}[button.choice]
    questions.answer(root, case.id, text, dry_run=False, via=VIA, check=partial(_check_current, root, button, text))


def _check_current(root: Path, button: Button, text: str, case: Case) -> None:
    """Raise unless the button still applies to its case.

    It runs under the cases' lock, so a reply never replaces an answer given at the terminal meanwhile.
    """
    if case.answer or not case.open:
        raise _Outdated("it is already answered" if case.answer else "the case is closed")
    other_suggestion = button.choice == "suggestion" and text != case.suggestion
    if case.secret or other_suggestion or case_digest(case, button.choice) != button.bound_to:
        raise _Outdated("the case has changed since its notice")
    head = case.page.text("head")
    work = load_work(root, case.task) if head and case.task else None
    if work and work.branch:
        tip = git.run(root, "rev-parse", "--verify", "--quiet", f"refs/heads/{work.branch}").stdout.strip()
        if tip != head:
            raise _Outdated("its branch has moved on from the commit that was asked about")


def _decide_task(root: Path, name: str, button: Button) -> None:
    task = load_tasks(root).get(name)
    if not task or task.finished or not task.unapproved:
        raise _Outdated("the task no longer awaits approval")
    if digest(task) != button.bound_to:
        raise _Outdated("the task's text has changed since its notice")
    if button.choice == "approve":
        approve_task(root, task.id, button.bound_to, dry_run=False)
    else:
        set_status(root, task, "cancelled")
