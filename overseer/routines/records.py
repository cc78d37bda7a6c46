"""What `learn` reads: lessons, rejections, red checks and the Captain's words."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Literal

from lab.cases import Case, load_cases
from lab.system.stamps import modified_at
from lab.text import one_line
from lab.work import Assignment, Work, all_work
from lab.work.approvals import decision
from lab.work.errands import Errand, all_errands
from lab.work.findings import Finding, blocking
from lab.work.lessons import all_lessons
from lab.work.notes import load_notes

_TEXT = 2000
_RED_COMPLAINTS = ("checks ", "red ", "red-merge ")


@dataclass(frozen=True)
class Record:
    """The field names are public."""

    key: str
    kind: Literal["lesson", "rejection", "red check", "captain"]
    task: str
    text: str
    at: float


def new_records(root: Path) -> list[Record]:
    """Return the records that no learner has read, newest first, without those of `learn`'s own tasks."""
    errands, works = all_errands(root, "learn"), {work.task: work for work in all_work(root)}
    read = {key for errand in errands if _was_read(errand, works) for key in _keys_of(errand)}
    own = {errand.task for errand in errands}
    found = [Record(f"lesson {each.id}", "lesson", each.task, each.text, each.at) for each in all_lessons(root)]
    found += [record for work in works.values() for record in _of_work(root, work)]
    found += filter(None, map(_of_case, load_cases(root).items))
    return sorted((each for each in found if each.key not in read and each.task not in own), key=lambda each: -each.at)


def _keys_of(errand: Errand) -> list[str]:
    keys = errand.options.get("records")
    return list(map(str, keys)) if isinstance(keys, list) else []


def _was_read(errand: Errand, works: Mapping[str, Work]) -> bool:
    """The records of a run that was cancelled before its learner had succeeded are new again."""
    work = works.get(errand.task)
    return work is not None and any(each.state == "succeeded" for each in work.assignments)


def _of_work(root: Path, work: Work) -> Iterator[Record]:
    rejections = {each.id for each in work.verdicts if each.state != "succeeded"}
    notes = load_notes(root, work.task)
    red_on_forge = {each.id for key, each in work.complaints.items() if key.startswith(_RED_COMPLAINTS)}
    for each, following in zip_longest(work.assignments, work.assignments[1:]):
        at = each.ended_at or each.reserved_at or 0
        if each.id in rejections:
            if text := _objection(each, notes.findings):
                yield Record(f"rejection {each.id}", "rejection", work.task, one_line(text, _TEXT), at)
        elif each.state == "failed" and each.verify_log:  # The next attempt's reason ends with the log's last lines.
            text = following.reason if following and following.reason else each.failure
            yield Record(f"verify {each.id}", "red check", work.task, _ends(text), at)
        if each.id in red_on_forge:
            yield Record(f"checks {each.id}", "red check", work.task, _ends(each.reason), at)


def _objection(review: Assignment, findings: Sequence[Finding]) -> str:
    """What a review held against the work, without the claims that were refuted: no note may rest on those."""
    found = blocking(findings, review)
    if not any(each.refutation for each in found):
        return review.summary
    return " ".join(f"{each.place}: {each.claim}" for each in found if not each.refutation)


def _ends(text: str) -> str:
    """Shorten a log to its start and its end, where it says what failed."""
    return text if len(text) <= _TEXT else f"{text[: _TEXT // 4]}\n…\n{text[-_TEXT * 3 // 4 :]}"


def _of_case(case: Case) -> Record | None:
    """A bare yes or no to an approval teaches nothing."""
    if not case.answer or case.type == "report" or case.status == "cancelled":
        return None
    if case.kind == "approval" and (decision(case) == "yes" or len(case.answer.split()) < 2):
        return None
    text = f"Asked: {one_line(case.title, 300)}\nThe Captain: {one_line(case.answer, _TEXT)}"
    return Record(f"case {case.id}", "captain", case.task, text, modified_at(case.path) or 0)
