"""A digest as one HTML page, with no script and nothing from outside."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from lab.errors import OverseerError, describe
from lab.hosts.calls import anywhere
from lab.lifecycle.plans import heads_in
from lab.plans import part_task
from lab.plans.reach import part_root
from lab.plans.records import load_plan
from lab.repository.diffs import ChangedFile, Patch
from lab.settings import load_settings
from lab.text import one_line, printable, revealed
from lab.work import ASSEMBLY, load_work
from lab.work.findings import for_approval
from lab.work.notes import load_notes
from overseer.changes import change_of, note_shown
from overseer.digest import wording
from overseer.digest.model import Digest, Entry
from overseer.questions.finding import find_case

MOST_FILES, MOST_LINES, LONGEST_LINE = 100, 3000, 1000
"""For each approval. What is left out is said."""
_OPEN_LINES = 60
_KINDS = {"added": ("add", "+"), "removed": ("del", "-"), "context": ("", " "), "hunk": ("hunk", "")}


@dataclass(frozen=True)
class _File:
    stat: ChangedFile
    lines: list[tuple[str, str]]
    """Each with its kind."""
    note: str
    flagged: bool = False


@dataclass(frozen=True)
class _Review:
    reports: list[tuple[str, str]]
    """Each with its heading: the findings and each role's last summary, or the tasks of a proposed plan."""
    files: list[_File]
    unfolded: bool
    note: str


def as_html(digest: Digest) -> str:
    loader = PackageLoader("overseer.digest", ".")
    pages = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    pages.filters |= {"line": one_line, "revealed": revealed, "clock": partial(wording.clock, now=digest.at)}
    began = min(
        (lane.spans[0].began if lane.spans else lane.merged_at or digest.at for lane in digest.timeline), default=0
    )
    length = max(digest.at - began, 1)
    return pages.get_template("page.html").render(
        digest=digest,
        wording=wording,
        reviews={entry: _reviews(entry) for entry in digest.needs if entry.kind == "approval"},
        ticks=[began, began + length / 2, digest.at],
        percent=lambda moment: round(100 * min(max((moment - began) / length, 0), 1), 2),
    )


def _reviews(entry: Entry) -> dict[str, _Review]:
    """Return what an approval is about, by project for a plan in a lab."""
    try:
        if entry.is_plan:
            return _read_plan(entry.root, str(entry.plan), str(entry.case))
        return {"": _read_review(entry.root, str(entry.task), entry.head)} if entry.head else {}
    except (OverseerError, OSError) as error:
        return {"": _Review([], [], False, f"Its diff cannot be read: {describe(error)}")}


@anywhere
def _read_plan(root: Path, plan_id: str, case_id: str) -> dict[str, _Review]:
    heads, plan = heads_in(find_case(root, case_id).case), load_plan(root, plan_id)
    if heads or not plan:
        return {name: _read_review(part_root(root, name), part_task(plan_id), head) for name, head in heads.items()}
    return {"": _Review([("The plan", printable(plan.text))], [], False, " ".join(plan.warnings))}


@anywhere
def _read_review(root: Path, task: str, head: str | None) -> _Review:
    work = load_work(root, task)
    if not work:
        raise OverseerError("its record is gone")
    change = change_of(load_settings(root), work)
    note_shown(root, work, change.head)
    files, left, more = list[_File](), MOST_LINES, 0
    for patch in change.patches(root):
        if len(files) == MOST_FILES:
            more += 1
            continue
        files.append(replace(_file(patch, left), flagged=patch.file.path in change.flagged))
        left -= len(files[-1].lines)
    notes = [f"{more} more files are not shown."] * bool(more)
    notes += ["Its branch has moved since you were asked. This is its newest commit."] * (change.head != head)
    reports = {_heading(each.role): printable(each.summary) for each in work.assignments if each.summary}
    found = for_approval(work, load_notes(root, task).findings, change.head)
    findings = [("More findings" if label == "more" else f"A {label} finding", text) for label, text in found]
    return _Review([*findings, *reports.items()], files, MOST_LINES - left <= _OPEN_LINES, " ".join(notes))


def _heading(role: str) -> str:
    return "Its tasks" if role == ASSEMBLY else f"The {role}'s report"


def _file(patch: Patch, room: int) -> _File:
    _, *lines = patch.lines()
    notes = [each.text for each in lines if each.kind == "note" and not each.text.startswith(("rename ", "\\"))]
    note = revealed("; ".join(text for text in notes if text != "new file mode 100644"))
    if (patch.file.added or 0) + (patch.file.removed or 0) > room:
        return _File(patch.file, [], "It is too long for this page.")
    shown = ((*_KINDS[each.kind], each.text) for each in lines if each.kind in _KINDS)
    return _File(patch.file, [(style, revealed(sign + _cut(text))) for style, sign, text in shown], note)


def _cut(line: str) -> str:
    return line if len(line) <= LONGEST_LINE else f"{line[:LONGEST_LINE]}… (cut)"
