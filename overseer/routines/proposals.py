"""What a scout and a screener report, and the checks on it."""

import posixpath
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from lab.settings.schema import lower
from lab.system import git
from lab.system.files import decode_input
from lab.text import one_line, revealed

MOST_PROPOSALS = 3
_PLACE = re.compile(r"(.+):([1-9]\d{0,8})(?:-([1-9]\d{0,8}))?", re.ASCII)
_MOST_LINES = 50


def _as_line(text: str) -> str:
    line = revealed(one_line(text))
    if not line:
        raise ValueError("it is empty")
    return line


Short = Annotated[str, Field(max_length=200), AfterValidator(_as_line)]
Long = Annotated[str, Field(max_length=2000), AfterValidator(_as_line)]


class _Shape(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, defer_build=True)


class Evidence(_Shape):
    at: Short
    """`FILE:LINE` or `FILE:FIRST-LAST`."""
    quote: Long


class Proposal(_Shape):
    title: Short
    problem: Long
    scope: Long
    acceptance: Annotated[list[Long], Field(min_length=1, max_length=8)]
    evidence: Annotated[list[Evidence], Field(min_length=1, max_length=8)]


class Proposals(_Shape):
    proposals: Annotated[list[Proposal], Field(max_length=MOST_PROPOSALS)]


class Ruling(_Shape):
    proposal: int
    verdict: Annotated[Literal["new", "duplicate", "doubt"], BeforeValidator(lower)]
    reason: Long


class Screening(_Shape):
    read_whole_history: bool
    verdicts: Annotated[list[Ruling], Field(max_length=MOST_PROPOSALS)]


def false_evidence(root: Path, commit: str, proposals: Proposals) -> Iterator[str]:
    """Describe each citation that the commit does not bear out."""
    for number, proposal in enumerate(proposals.proposals, 1):
        for evidence in proposal.evidence:
            if fault := _fault(root, commit, evidence):
                yield f"proposal {number} cites {evidence.at}, but {fault}"


def _fault(root: Path, commit: str, evidence: Evidence) -> str:
    place = _PLACE.fullmatch(evidence.at)
    if not place:
        return "that is not FILE:LINE or FILE:FIRST-LAST"
    name, first, last = f"{commit}:{posixpath.normpath(place[1])}", int(place[2]), int(place[3] or place[2])
    if git.run(root, "cat-file", "-t", name).stdout.strip() != "blob":
        return "the commit has no such file. Name it from the project's top"
    lines = decode_input(git.blob(root, name)).removesuffix("\n").split("\n")
    if last > len(lines):
        return f"the file ends at line {len(lines)}"
    if not 0 <= last - first < _MOST_LINES:
        return f"a range holds 1 to {_MOST_LINES} lines"
    return "" if evidence.quote in revealed(one_line(" ".join(lines[first - 1 : last]))) else "its quote is not there"


def as_markdown(proposal: Proposal) -> str:
    """Render a proposal without its title. No line begins with the agent's own text."""
    parts = [
        f"**Problem.** {proposal.problem}",
        f"**Scope.** {proposal.scope}",
        "**Acceptance criteria.**\n" + "\n".join(f"- [ ] {each}" for each in proposal.acceptance),
        "**Evidence.**\n" + "\n".join(f"- {each.at}: {each.quote}" for each in proposal.evidence),
    ]
    return "\n\n".join(parts)
