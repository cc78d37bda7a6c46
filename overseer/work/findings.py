"""Filing the findings of a reviewer, and the refutations of a refuter, with their report."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace

from lab.errors import OverseerError
from lab.runs import seat_dir
from lab.settings import Settings
from lab.system.brokered import open_named
from lab.system.files import read_bytes
from lab.text import one_line
from lab.work import REVIEWER, Assignment, Work
from lab.work.findings import Finding, blocking, is_refuter
from lab.work.notes import change_notes, load_notes
from lab.work.secrets import masked
from overseer.work.errands.kinds import Malformed

_LARGEST_TEXT = 128 * 1024
_ASKED_AGAIN = "asked-again"
"""A marker file in the seat of a coworker whose first try was malformed."""


@dataclass(frozen=True)
class Evidence:
    """What a report holds besides its result and summary, unchecked."""

    findings: Sequence[Sequence[str]] = ()
    """The severity, `FILE:LINES` and claim of each."""
    findings_text: str | None = None
    """More of them, as YAML or JSON."""
    refutations: Sequence[Sequence[str]] = ()
    """The number of each refuted finding, and why."""
    file_text: str | None = None
    """The file that a role of an errand hands in."""

    @property
    def has_findings(self) -> bool:
        return bool(self.findings) or self.findings_text is not None


@dataclass(frozen=True)
class Checked:
    result: str
    summary: str
    """With the findings or refutations in words, for all who read only that."""
    malformed: str = ""
    """What was wrong with a second try. The report is then no verdict."""


def read_handed_in(name: str) -> str:
    """The text of a file, or of standard input for `-`."""
    data = sys.stdin.buffer.read(_LARGEST_TEXT + 1) if name == "-" else read_bytes(name, _LARGEST_TEXT, open_named)
    if len(data) > _LARGEST_TEXT:
        raise OverseerError(f"the input is longer than {_LARGEST_TEXT:,} bytes", "Report only what matters most")
    return data.decode("utf-8-sig", "replace")


def file_evidence(
    settings: Settings, work: Work, assignment: Assignment, said: Checked, evidence: Evidence, dry_run: bool
) -> Checked:
    """Check the evidence and note it, in place of this assignment's earlier report's. The caller holds the work."""
    root, refutes = settings.root, is_refuter(work, assignment)
    if evidence.has_findings and not (assignment.role == REVIEWER and assignment.start_head):
        raise OverseerError("only a reviewer reports findings", "Say it in the summary")
    if evidence.refutations and not refutes:
        raise OverseerError("only a refuter refutes findings", "Say it in the summary")
    if not (refutes or assignment.role == REVIEWER):
        return said
    noted = load_notes(root, work.task).findings
    review = work.verdicts[-1].id if refutes else assignment.id
    own = [replace(each, refutation="") for each in noted if refutes and each.review == review]
    try:
        own, said = (
            _refuted(settings, work, own, said, evidence)
            if refutes
            else _found(settings, work, assignment, said, evidence)
        )
    except Malformed as error:
        marker = seat_dir(root, assignment.id) / _ASKED_AGAIN
        if dry_run or not marker.exists():
            if not dry_run:
                marker.touch()
            remedy = "Correct that and report once more. `--dry-run` checks a report without filing it"
            raise OverseerError(f"the report was not filed: {error.cause}", remedy) from None
        said = Checked("error", said.summary, f"Its report was malformed twice: {one_line(error.cause, 2000)}")
    if not dry_run:
        change_notes(root, work.task, findings=(*(each for each in noted if each.review != review), *own))
    return said


def _found(
    settings: Settings, work: Work, review: Assignment, said: Checked, evidence: Evidence
) -> tuple[list[Finding], Checked]:
    if not evidence.has_findings:
        return [], said
    from overseer.work import citations  # It would add a fifth to the time of every report.

    items = [*citations.from_options(evidence.findings), *citations.from_text(evidence.findings_text or "")]
    if not items:
        return [], said
    found = citations.checked(settings, work, review, str(review.start_head), items)
    found = [replace(each, claim=masked(settings, each.claim)) for each in found]
    result = "error" if blocking(found, review) else "success"
    if (said.result, result) == ("error", "success"):  # Its real objection may be in the summary alone.
        raise Malformed("no finding is blocking, so either the result is `success` or a blocking one is missing")
    lines = [f"{each.number}. {each.severity}, {each.place}: {each.claim}" for each in found]
    return found, Checked(result, "\n".join([said.summary.strip(), "", "Findings:", *lines]))


def _refuted(
    settings: Settings, work: Work, own: list[Finding], said: Checked, evidence: Evidence
) -> tuple[list[Finding], Checked]:
    from overseer.work import citations

    known, reasons = [str(each.number) for each in blocking(own, work.verdicts[-1])], {}
    for number, reason in evidence.refutations:
        if number not in known:
            raise Malformed(f"there is no claim '{one_line(number, 20)}', only {', '.join(known)}")
        try:
            reasons[int(number)] = masked(settings, citations.as_sentence(reason))
        except ValueError as error:
            raise Malformed(f"for why claim {number} is false, {error}") from None
    if reasons and said.result == "error":
        raise Malformed("a report with refutations has `--result success`")
    own = [replace(each, refutation=reasons.get(each.number, "")) for each in own]
    lines = [
        f"{each.number}. {each.place} " + (f"is refuted: {each.refutation}" if each.refutation else "stands.")
        for each in blocking(own, work.verdicts[-1])
    ]
    return own, Checked(said.result, "\n".join([said.summary.strip(), "", "Findings:", *lines]))
