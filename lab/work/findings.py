"""A review's findings as data, and which of them the Captain is shown. Nothing here reads or writes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from lab.work import REVIEWER, Assignment, Work

REFUTER = "refuter"
_MOST_SHOWN = 20
"""With the longest claims and proofs, that many still fit in a case."""


@dataclass(frozen=True)
class Finding:
    review: str
    """The assignment that reported it."""
    number: int
    """Its place in that report, from 1."""
    severity: Literal["blocking", "minor"]
    file: str
    first: int
    last: int
    claim: str
    commit: str
    """The commit whose lines it cites: the reviewed one or, for a file that the change deletes, the merge base."""
    refutation: str = ""
    """Why a refuter holds the claim to be false. Empty if it stands."""

    @property
    def place(self) -> str:
        return f"{self.file}:{self.first}" + (f"-{self.last}" if self.last != self.first else "")


def in_order(roles: Sequence[str]) -> tuple[str, ...]:
    """The roles that every task goes through. A refuter is called in only by a reviewer's blocking findings."""
    return tuple(role for role in roles if role != REFUTER or REVIEWER not in roles)


def is_refuter(work: Work, assignment: Assignment) -> bool:
    """Say whether an assignment is the built-in refuter, and not an ordinary role of that name."""
    return assignment.role == REFUTER and REFUTER not in work.roles


def blocking(findings: Sequence[Finding], review: Assignment) -> list[Finding]:
    return [each for each in findings if (each.review, each.severity) == (review.id, "blocking")]


def overruled_by(work: Work, review: Assignment) -> Assignment | None:
    """The refuter that refuted every blocking finding of this review. No other refuter ends as `succeeded`."""
    for later in work.assignments[work.assignments.index(review) + 1 :]:
        if not is_refuter(work, later):
            break
        if later.state == "succeeded":
            return later
    return None


def refuted(findings: Sequence[Finding]) -> list[Finding]:
    """Return the refuted findings of every review, since nobody has mended any of them."""
    return [each for each in findings if each.refutation]


def for_approval(work: Work, findings: Sequence[Finding], head: str) -> list[tuple[str, str]]:
    """List each refuted finding and then each minor one, as a label and a text.

    One that was repeated is listed once.
    """
    heads = {review.id: review.head for review in work.verdicts}
    minor = {(each.file, each.claim): each for each in findings if each.severity == "minor" and each.review in heads}
    listed = []
    shown = [*refuted(findings), *sorted(minor.values(), key=lambda each: heads[each.review] != head)][:_MOST_SHOWN]
    for each in shown:
        earlier = "" if heads.get(each.review) == head else f" (as of {each.commit[:7]})"
        why = f" The refuter: {each.refutation}" if each.refutation else ""
        listed.append(("refuted" if each.refutation else "minor", f"{each.place}{earlier}: {each.claim}{why}"))
    left = len(refuted(findings)) + len(minor) - len(shown)
    return listed + [("more", f"{left} further findings are in the reports: see `overseer record`")] * bool(left)
