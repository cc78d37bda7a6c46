"""Questions to the Captain: asking, suggesting, answering, applying and cancelling.

`root` is the root that the case belongs to; `finding` says which that is. Each change is made under the root's lock.
"""

import random
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple

from lab import state
from lab.callers import calling_run, current_caller
from lab.cases import Case, escape, with_secret_run
from lab.cases.defaults import ASSUMED, local_time, timestamp
from lab.cases.files import hold_cases, update_case, write_case
from lab.cases.secret_runs import secret_dir
from lab.errors import OverseerError
from lab.formats import editing
from lab.system.files import write_record
from lab.text import one_line, utc_time
from observe.rows import revision
from overseer.permissions import require, require_asker
from overseer.questions.callers import author, note_own
from overseer.questions.finding import cases_in, find_case
from overseer.questions.wording import KINDS, MAX_QUESTIONS, as_line, as_text

_OWN_KEYS = frozenset(
    ("id", "title", "type", "kind", "status", "questions", "context", "asked_by", "request", "created_at")
) | {"answered", "answered_at", "answered_via", "answer", "applied_answer", "suggestion", "result"}
DEFAULT_WAIT = 30 * 60
MAX_DEFAULT = 2000
_SECRET_NOTE = "Never type the value into this file. `overseer hitl answer {id}` takes it unseen."

_RECEIPTS = state.fact("applied", dict)


class Asked(NamedTuple):
    case: Case
    new: bool
    """False if the same thing had been asked before and is not closed."""


def ask(
    root: Path,
    title: str,
    *,
    kind: str = "clarification",
    questions: Sequence[str] = (),
    context: str = "",
    fields: Mapping[str, object] | None = None,
    default: str | None = None,
    wait: float = DEFAULT_WAIT,
    dry_run: bool = False,
) -> Asked:
    """Open a case. `fields` go into its front matter, and a request with other `fields` is another case.

    With no answer after `wait` seconds, the case closes with `default` as its assumption.
    """
    if default is not None:
        if kind == "approval":
            raise OverseerError("an approval takes no default: silence is never a yes", "Ask without --default")
        fields = {**(fields or {}), "default": as_text(default, "default", MAX_DEFAULT), "default_wait": wait}
    if current_caller().kind in ("coworker", "job"):  # Its words go into briefs, notices and the record.
        from lab.settings.last_good import known_settings
        from lab.work.secrets import masked

        title, context, *questions = (masked(known_settings(root), text) for text in (title, context, *questions))
    request = make_request(root, title, kind, questions, context, fields or {})
    with nullcontext() if dry_run else hold_cases(root):
        case_id, earlier = place_request(root, request)
        return Asked(earlier or write_request(root, case_id, request, dry_run), not earlier)


def make_request(
    root: Path, title: str, kind: str, questions: Sequence[str], context: str, fields: Mapping[str, object]
) -> dict[str, object]:
    """Check and tidy all that a case is to ask, and add who asks it."""
    if kind not in KINDS:
        raise OverseerError(f"'{one_line(kind, 80)}' is not a kind of case", f"Choose from: {', '.join(KINDS)}")
    if len(questions) > MAX_QUESTIONS:
        raise OverseerError(f"a case holds at most {MAX_QUESTIONS} questions", "Ask fewer")
    if taken := sorted(_OWN_KEYS & fields.keys()):
        raise OverseerError(f"a case sets '{taken[0]}' itself", "Use another key")
    editing.compose(fields, "")  # It refuses a bad key.
    title = as_line(title, "title", 300)
    return {
        "title": title,
        "kind": kind,
        "questions": [as_line(question, "question", 2000) for question in questions] or [title],
        **author(root),
        **fields,
        "context": as_text(context, "context") if context.strip() else "",
    }


def place_request(root: Path, request: Mapping[str, object]) -> tuple[str, Case | None]:
    """The id for `request`, and its case if it has one already. Hold the lock."""
    cases, digest = cases_in(root).items, _digest(request)
    for case in cases:
        if case.page.fields.get("request") == digest and not case.closed:
            return case.id, case
    taken = {case.id.lower() for case in cases}
    while (case_id := "".join(random.SystemRandom().choices("bcdfghjkmnpqrstvwxz23456789", k=6))) in taken:
        continue
    return case_id, None


def write_request(root: Path, case_id: str, request: Mapping[str, Any], dry_run: bool) -> Case:
    title, context = request["title"], request["context"]
    parts = [f"# {title}", "## Questions", "\n".join(f"- {question}" for question in request["questions"])]
    parts += ["## Context", escape(context)] if context else []
    parts += ["## Secret", _SECRET_NOTE.format(id=case_id)] if "secret_variable" in request else ["## Answer"]
    stamps = {"status": "pending", "answered": False, "created_at": utc_time(), "request": _digest(request)}
    if "default_wait" in request:
        stamps |= {"default_wait": None, "default_at": timestamp(time.time() + request["default_wait"])}
    case = write_case(root, case_id, title, {**request, "context": None, **stamps}, "\n\n".join(parts), dry_run)
    return _written(root, case, dry_run)


def suggest(root: Path, name: str, text: str, dry_run: bool = False) -> Case:
    """Offer an answer for the Captain to weigh, in place of any earlier offer. It releases nothing."""
    text = as_text(text, "suggestion")
    with _editing(root, name, dry_run) as case:
        _refuse_closed(root, case)
        if case.secret:
            raise OverseerError(f"{case.id} asks for a secret, and takes no suggestion")
        if case.answer:
            raise OverseerError(f"{case.id} is already answered", f"See `overseer hitl show {case.id}`")
        run = calling_run()
        by = run and (run.seat if run.root == root else f"{run.seat} of {run.root.name}")
        return _update(root, case, {"suggested_by": by}, dry_run, suggestion=text)


def answer(
    root: Path,
    name: str,
    text: str,
    dry_run: bool = False,
    *,
    via: str | None = None,
    check: Callable[[Case], None] | None = None,
) -> Case:
    """Give the Captain's answer, in place of any that has not been applied.

    `via` is recorded for one that was not given at a terminal. `check` sees the case under the lock, and may refuse.
    """
    require("hitl answer")
    with _editing(root, name, dry_run) as case:
        if check:
            check(case)
        check_answerable(root, case)
        if case.secret:
            remedy = f"Run `overseer hitl answer {case.id}` and type it unseen. Your shell's history may hold this one"
            raise OverseerError(f"{case.id} asks for a secret, which is never given as text", remedy)
        at = utc_time() if "request" in case.page.fields else None  # Another tool's file gets no more than it needs.
        fields = {"status": "answered", "answered": True, "answered_at": at, "answered_via": via}
        return update_case(case, fields, answer=as_text(text, "answer"), dry_run=dry_run)


def check_answerable(root: Path, case: Case) -> None:
    """Refuse what no answer could get past, so that nobody types one in vain."""
    require("hitl answer")
    _refuse_reports(case)
    if not (run := case.secret_run):
        _refuse_closed(root, case)
    elif run.state == "never_started" or (run.state == "waiting" and case.closed):
        cause = f"nobody waits for the secret of {case.id}, and its command never started. {run.detail}"
        raise OverseerError(cause.strip(), "Have it asked again with `overseer hitl ask --secret`")
    elif run.state != "waiting":
        remedy = f"See `overseer hitl show {case.id}`; another run needs a new `overseer hitl ask --secret`"
        raise OverseerError(f"nobody waits for the secret of {case.id}: it was already answered", remedy)


def apply(root: Path, name: str, dry_run: bool = False) -> Case:
    """Take the answer, and close the case. Only one call ever succeeds. An assumption can be taken at any time."""
    with _editing(root, name, dry_run) as case:
        _refuse_reports(case)
        require_asker(root, case, "apply")
        if case.secret:
            remedy = f"See `overseer hitl show {case.id}`"
            raise OverseerError(f"{case.id} asks for a secret, which goes to its command alone", remedy)
        if case.assumption:
            return _update(root, case, {"status": ASSUMED}, dry_run)  # It now stays so, whatever the clock does.
        if not (dry_run or case.closed) and (receipt := _RECEIPTS.load(root, _receipt_key(case))):
            _update(root, case, _applied(**receipt), dry_run)  # A kill, or an editor's old copy, undid this.
        _refuse_closed(root, case)
        if not case.answer:
            cause = f"{case.id} has no answer yet" + (", only a suggestion" if case.suggestion else "")
            raise OverseerError(cause, "Wait for the Captain's answer")
        receipt = {"answer": case.answer, "at": utc_time()}
        if not dry_run:
            update_case(case, _applied(**receipt), dry_run=True)  # A file that can't take it spends nothing.
            _RECEIPTS.save(root, _receipt_key(case), receipt)
        return _update(root, case, _applied(**receipt), dry_run)


def cancel(root: Path, name: str, reason: str = "", dry_run: bool = False) -> Case:
    """Withdraw a case. A secret's command then never starts."""
    reason = reason.strip() and as_line(reason, "reason", 2000)
    with _editing(root, name, dry_run) as case:
        _refuse_reports(case)
        require_asker(root, case, "cancel")
        if case.status == "cancelled":
            return case
        _refuse_closed(root, case)
        if case.secret_run and case.secret_run.state != "waiting":
            raise OverseerError(f"the command of {case.id} is already running", "Wait for its end")
        if case.secret and not dry_run:
            outcome = {"state": "never_started", "detail": "The case was cancelled."}
            write_record(secret_dir(root, case.id) / "outcome.json", outcome, durable=True)
        return _update(root, case, {"status": "cancelled", "cancel_reason": reason or None}, dry_run)


@contextmanager
def _editing(root: Path, name: str, dry_run: bool) -> Iterator[Case]:
    with nullcontext() if dry_run else hold_cases(root):
        yield find_case(root, name).case


def _update(root: Path, case: Case, fields: Mapping[str, object], dry_run: bool, suggestion: str = "") -> Case:
    return _written(root, update_case(case, fields, suggestion=suggestion, dry_run=dry_run), dry_run)


def _written(root: Path, case: Case, dry_run: bool) -> Case:
    """Complete a case that the caller has just written, and keep it from waking the caller."""
    if not dry_run:
        case = with_secret_run(root, case)
        note_own(root, case)
    return case


def _refuse_reports(case: Case) -> None:
    if case.type == "report":
        raise OverseerError(f"{case.id} is a report, not a question", "`overseer process-reports` takes reports")


def _refuse_closed(root: Path, case: Case) -> None:
    _refuse_reports(case)
    if case.secret_run and case.secret_run.closing:
        raise OverseerError(f"{case.id} is over. {case.secret_run.detail}", f"See `overseer hitl show {case.id}`")
    if case.assumption and case.default_at:
        default = one_line(case.assumption, 200)
        cause = f"it is too late for {case.id}: since {local_time(case.default_at)} its asker goes on with '{default}'"
        change = f"`overseer task update {case.task} --text`" if case.task else "`overseer send`"
        raise OverseerError(cause, f"That stands as an assumption. To change course, use {change}")
    if case.status == "applied" or _RECEIPTS.load(root, _receipt_key(case)):
        remedy = f"`overseer hitl show {case.id}` has the answer. For another, ask anew"
        raise OverseerError(f"{case.id} was already applied", remedy)
    if case.closed:
        raise OverseerError(f"{case.id} is {'archived' if case.archived else case.status}", "Ask anew if need be")


def _receipt_key(case: Case) -> str:
    """It covers the question too, since other tools may reuse an id."""
    return revision([case.id.lower(), case.title, case.questions])


def _applied(answer: str, at: str) -> dict[str, object]:
    return {"status": "applied", "answered": True, "applied_at": at, "applied_answer": answer}


def _digest(request: Mapping[str, object]) -> str:
    return revision({key: editing.render(value) for key, value in request.items()})
