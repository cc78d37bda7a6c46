"""An approval as a page shows it: the board's evidence, as plain text."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from lab.cases import Case
from lab.repository.diffs import Line
from overseer.board import details, evidence, plan_evidence
from overseer.board.deciding import as_shown
from overseer.board.diffs import Diff
from overseer.board.evidence import TESTS, warns

Facts = list[tuple[str, str]]
_USUAL_MODE = "note", "new file mode 100644"


class Panel(NamedTuple):
    title: str
    text: str
    facts: Facts


class File(NamedTuple):
    path: str
    added: int | None
    removed: int | None
    lines: list[Line]
    is_left_out: bool


@dataclass(frozen=True)
class Review:
    case: Case
    shown: str
    """Tells this version of the case from any other."""
    head: str
    warnings: Facts
    tests: Facts
    panels: list[Panel]
    files: list[File]
    news: list[File]
    """What has changed since the Captain last looked."""
    note: str
    unit: str


def read_review(root: Path, case_id: str, note: bool = True, room: int | None = None) -> Review:
    """`note` records that the Captain was shown it. With `room`, files that take it past so many lines are left out."""
    gather = plan_evidence.gather if details.read_case(root, case_id).page.text("plan") else evidence.gather
    found = gather(root, case_id, None, note)
    facts = [[(str(name), str(value)) for name, value in part.facts if str(value)] for part in found.parts]
    warnings = [fact for each in facts for fact in each if warns(fact)]
    tests = [fact for each in facts for fact in each if fact[0] == TESTS]
    panels = [
        Panel(part.title, str(part.text), [fact for fact in own if fact not in warnings + tests])
        for part, own in zip(found.parts, facts, strict=True)
    ]
    whole = found.whole or Diff()
    trouble = found.diff_error and f"Its diff cannot be read: {found.diff_error}"
    trouble = trouble or "The rest is too large to show: see `overseer diff`." * whole.truncated
    files, news = list(_files(whole, room)), list(_files(found.since, None)) if found.since and room is None else []
    return Review(
        found.case, as_shown(found.case), found.head, warnings, tests, panels, files, news, trouble, whole.unit
    )


def _files(diff: Diff, room: int | None) -> Iterator[File]:
    counts = {each.path: each for each in diff.files}
    for path, group in groupby(diff.lines, lambda line: line.path):
        lines: Sequence[Line] = [line for line in group if line.kind != "file" and line[:2] != _USUAL_MODE]
        _, added, removed = counts.get(path, (path, None, None))
        fits = room is None or len(lines) <= room
        room = room if room is None or not fits else room - len(lines)
        yield File(path, added, removed, list(lines) if fits else [], not fits)
