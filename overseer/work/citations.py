"""Reading the findings that a reviewer reports, and checking what they cite against the commit."""

import posixpath
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from lab.errors import OverseerError
from lab.formats import yamltext
from lab.lifecycle.heads import fork_point
from lab.settings import Settings
from lab.settings.schema import lower
from lab.system import git
from lab.text import one_line
from lab.work import Assignment, Work
from lab.work.findings import Finding
from overseer.work.errands.kinds import Malformed

MOST_FINDINGS = 20
MOST_LINES = 100
LONGEST_CLAIM = 1000
_LARGEST_FILE = 20 * 1024 * 1024


def _as_lines(lines: object) -> object:
    """Parse a range of lines, written as `12`, `12-20`, `L12-L20` or `[12, 20]`."""
    text = "-".join(map(str, lines)) if isinstance(lines, list) else str(lines)
    found = re.fullmatch(r"L?(\d{1,9})(?:\s*[-\N{EN DASH}]\s*L?(\d{1,9}))?", text.strip(), re.ASCII | re.IGNORECASE)
    if not found:
        raise ValueError("write a line or a range, such as 12 or 12-20")
    return int(found[1]), int(found[2] or found[1])


def as_sentence(text: str) -> str:
    if len(text) > LONGEST_CLAIM or not one_line(text):
        raise ValueError(f"write between 1 and {LONGEST_CLAIM:,} characters")
    return one_line(text)


class _Reported(BaseModel):
    model_config = ConfigDict(extra="forbid")

    severity: Annotated[Literal["blocking", "minor"], BeforeValidator(lower)]
    file: Annotated[str, Field(pattern=r"^[^\x00-\x1f\x7f]+$", max_length=1000)]
    lines: Annotated[tuple[int, int], BeforeValidator(_as_lines)]
    claim: Annotated[str, AfterValidator(as_sentence)]


def from_options(options: Sequence[Sequence[str]]) -> list[object]:
    """Build findings from the three values of each `--finding`."""
    places = (place.rpartition(":") for _, place, _ in options)
    return [
        {"severity": severity, "file": file or lines, "lines": lines, "claim": claim}
        for (severity, _, claim), (file, _, lines) in zip(options, places, strict=True)
    ]


def from_text(text: str) -> list[object]:
    """Parse findings from a YAML or JSON list, which may stand under the key `findings`."""
    try:
        data = yamltext.parse(text, "the findings")
    except OverseerError as error:
        raise Malformed(str(error)) from None
    data = data["findings"] if isinstance(data, Mapping) and data.keys() == {"findings"} else data
    if not isinstance(data, list | None):
        raise Malformed("the findings must be a list, each with `severity`, `file`, `lines` and `claim`")
    return data or []


def checked(settings: Settings, work: Work, review: Assignment, head: str, items: Sequence[object]) -> list[Finding]:
    """Check findings against the commit.

    `Malformed` names every fault at once, since the reviewer gets only one more try.
    """
    if len(items) > MOST_FINDINGS:
        raise Malformed(f"there are {len(items)} findings, and a review holds at most {MOST_FINDINGS}")
    root, findings, faults = settings.root, [], []
    fork = fork_point(settings, work, head)
    for number, item in enumerate(items, 1):
        try:
            given = _Reported.model_validate(item)
        except ValidationError as error:
            faults += [f"finding {number}: {_fault(each['loc'], each['msg'])}" for each in error.errors()[:4]]
            continue
        file = posixpath.normpath(given.file.removeprefix(f"{work.worktree}/"))
        commit = next((each for each in (head, fork) if _is_file(root, each, file)), None)
        first, last = given.lines
        length = len(lines_of(root, commit, file)) if commit else 0
        if not commit:
            faults.append(f"finding {number}: the commit has no file '{one_line(file, 200)}', from the project's top")
        elif not 1 <= first <= last <= length:
            faults.append(f"finding {number}: {file} has the lines 1-{length}, not {first}-{last}")
        elif last - first >= MOST_LINES:
            faults.append(f"finding {number}: cite at most {MOST_LINES} lines")
        else:
            findings.append(Finding(review.id, number, given.severity, file, first, last, given.claim, commit))
    if faults:
        raise Malformed(*faults)
    return findings


def _fault(place: Sequence[object], message: str) -> str:
    if not place:
        return "it must have `severity`, `file`, `lines` and `claim`"
    return one_line(f"{place[0]}: {message.removeprefix('Value error, ')}", 200)


def _is_file(root: Path, commit: str, file: str) -> bool:
    return git.run(root, "cat-file", "-t", f"{commit}:{file}").stdout.strip() == "blob"


def lines_of(root: Path, commit: str, file: str) -> list[str]:
    """Counted as git and editors count them. An empty, binary or huge file has one line, so that it can be cited."""
    name = f"{commit}:{file}"
    if int(git.git(root, "cat-file", "-s", name)) > _LARGEST_FILE:
        return ["(too large to show)"]
    data = git.blob(root, name)
    if b"\0" in data[:8000]:
        return ["(binary)"]
    return [line.removesuffix("\r") for line in data.decode("utf-8-sig", "replace").removesuffix("\n").split("\n")]
