"""The Captain's approval of one head, as the cases have it."""

import re
from collections.abc import Sequence
from typing import Literal

from lab.cases import Case
from lab.work import Work
from lab.work.flags import Flag

_YES = {"yes", "y", "approve", "approved", "ok", "okay", "lgtm", "merge", "ship"}
_FILLING = {"i", "it", "go", "ahead", "please", "thanks"}
_NO = {"no", "n", "reject", "rejected", "deny", "denied", "decline", "declined"}
# "No objections, merge it" and "No, that's fine" begin with a no, but may well mean yes.
_NO_AS_YES = re.compile(
    r"^\W*no\s+(?:(?:more|further|other|major|big|real|serious)\s+)?"
    r"(?:objections?|problems?|probs?|issues?|concerns?|complaints?|comments?|notes?|remarks?|findings?|blockers?"
    r"|changes?|worries|doubts?|questions?|reasons?|idea)\b"
    r"|^\W*no\b(?!.*\b(?:not|never|don.?t|but|until|unless|before|after|once|when|then|first)\b)"
    r".*\b(?:lgtm|looks (?:good|fine)|(?:that|it).?s (?:fine|ok|okay)|all good|go ahead|(?:merge|ship) it\W*$)",
    re.IGNORECASE | re.DOTALL,
)


def approval_cases(work: Work, cases: Sequence[Case]) -> list[Case]:
    """List a task's approval cases in the order of asking.

    The clock cannot give that: two may share a second, and it may be set back.
    """
    ours = (case for case in cases if (case.kind, case.task) == ("approval", work.task) and case.page.text("head"))
    return sorted(ours, key=lambda case: (round_of(case), not case.closed))


def round_of(case: Case) -> int:
    """Return a case's place among its task's approvals, from 1, or 0 if Overseer did not number it."""
    number = str(case.page.fields.get("round"))
    return int(number) if re.fullmatch("[0-9]{1,9}", number) else 0


def approval_case(work: Work, head: str, cases: Sequence[Case]) -> Case | None:
    """The newest case for this head, unless it was withdrawn or closed unanswered."""
    case = next((case for case in reversed(approval_cases(work, cases)) if case.page.text("head") == head), None)
    return case if case and (not case.closed or (case.answer and case.status == "applied")) else None


def decision(case: Case) -> Literal["yes", "no", "unclear"] | None:
    """Read an answer as yes, no or unclear; None if there is none.

    "Yes, but…" is no approval, so a yes may hold no unknown word.
    """
    return verdict(case.answer, case.page.text("head")) if case.answer else None


def verdict(answer: str, head: str = "") -> Literal["yes", "no", "unclear"]:
    """Read an answer to a yes-or-no question. A yes may also name the commit `head`."""
    words = re.findall(r"[^\s.,;:!]+", answer.lower())
    if words and words[0] in _NO:
        return "unclear" if _NO_AS_YES.search(answer) else "no"
    rest = {word for word in words if len(word) < 7 or not head.startswith(word)}
    return "yes" if rest & _YES and rest <= _YES | _FILLING else "unclear"


def way_of(case: Case) -> str:
    """Say how a case's answer came. Only Overseer's own commands date it."""
    return case.page.text("answered_via") or ("command" if case.page.text("answered_at") else "file")


def flags_in(case: Case) -> list[str]:
    """The keys of the flags that a case has shown."""
    listed = case.page.fields.get("flags")
    found = (each for each in listed if isinstance(each, dict)) if isinstance(listed, list) else ()
    return [Flag(each.get("kind", ""), each.get("path") or None, "").key for each in found]
