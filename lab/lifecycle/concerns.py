"""What makes a change the Captain's to approve, although `ship.approval` is `auto`."""

import posixpath
from collections.abc import Iterator, Sequence

from lab.cases import Case
from lab.formats.patterns import matching
from lab.lifecycle.view import View
from lab.work.approvals import approval_cases, decision
from lab.work.findings import overruled_by, refuted


def critical_match(files: Sequence[str], patterns: Sequence[str]) -> str:
    """Which file is on which of `work.critical_paths`; empty if none is."""
    for file in files:
        path = posixpath.normpath(file)  # It may name a folder, and so all that is in it.
        if pattern := matching(path, patterns, guard=True) or matching(f"{path}/\0", patterns, guard=True):
            return f"{file} matches the critical path {pattern}"
    return ""


def assumptions(cases: Sequence[Case]) -> list[Case]:
    """The questions whose default was taken because nobody answered in time."""
    return [case for case in cases if case.assumption]


def concerns(view: View) -> Iterator[str]:
    assert view.work and view.heads
    if view.untrusted:
        yield "the project's settings await your trust"
    if not view.facts:
        yield "its task cannot be read"
    elif view.facts.reverts:
        yield f"it reverts {view.facts.reverts}"
    elif view.facts.critical:
        yield f"it is critical: {view.facts.critical}"
    if any(decision(case) in ("no", "unclear") for case in approval_cases(view.work, view.cases)):
        yield "you declined it before"
    if refuted(view.notes.findings) or any(overruled_by(view.work, review) for review in view.work.verdicts):
        yield "a blocking finding was refuted, and not mended"
    if assumptions(view.cases):
        yield "it rests on an assumption"
    if any(case.asked_by and case.type != "report" and case.open and not case.answer for case in view.cases):
        yield "a question about it has no answer"
    if view.heads.error:
        yield "its diff cannot be read"
    if view.heads.inspection == "none":
        yield "it has yet to be inspected"
    yield from (flag.summary for flag in view.evidence.flags if flag.asks)
