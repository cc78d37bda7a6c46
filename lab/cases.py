"""Cases, the questions and reports that pass between agents and the Captain: `.ace-local/hitl/**/*.hitl.s.md`."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from lab import frontmatter
from lab.frontmatter import Page
from lab.scanning import Scan, duplicates, scan
from lab.worktrees import Worktree, list_worktrees

FOLDER = ".ace-local/hitl"
SUFFIX = ".hitl.s.md"
CLOSED = frozenset(("applied", "closed", "done", "resolved", "cancelled", "canceled", "archived"))
_BULLET = re.compile(r"^(?:[-*+]|\d+[.)]) +", re.MULTILINE)


class Case(NamedTuple):
    id: str
    title: str
    type: str
    """`question` or `report`."""
    kind: str
    status: str
    questions: tuple[str, ...]
    suggestion: str
    answer: str
    result: str
    task: str
    assignment: str
    asked_by: str
    """The seat of the agent that wrote it; empty for a person."""
    archived: bool
    page: Page

    @property
    def path(self) -> str:
        return self.page.path

    @property
    def open(self) -> bool:
        """An answer typed into the file leaves the case open, since nobody has acted on it yet."""
        return not self.archived and self.status != "answered" and self.status not in CLOSED

    @property
    def meaning(self) -> tuple[object, ...]:
        """All that it says, without where it lies and when it was delivered."""
        asked = (self.title, self.type, self.kind, self.questions, self.task, self.assignment, self.asked_by)
        return (*asked, self.status, self.suggestion, self.answer, self.result, self.page.body)


def read_case(path: str) -> Case:
    page = frontmatter.read(path)
    name, sections = page.text("id") or _id_of(path), frontmatter.sections(page.body)
    listed = (" ".join(question.split()) for question in _BULLET.split(sections.get("questions", "")))
    return Case(
        id=name,
        title=page.text("title") or frontmatter.first_heading(page.body) or name,
        type=page.word("type") or "question",
        kind=page.word("kind"),
        status=page.word("status") or "pending",
        questions=_questions(page) or tuple(filter(None, listed)),
        suggestion=_written(sections.get("suggestion", "")) or page.text("suggestion"),
        answer=_written(sections.get("answer", "")) or page.text("answer"),
        result=page.word("result"),
        task=page.text("task"),
        assignment=page.text("assignment"),
        asked_by=page.text("asked_by"),
        archived="/_archive/" in path.rpartition(FOLDER)[2],
        page=page,
    )


def load_cases(root: Path, worktrees: Sequence[Worktree] | None = None) -> Scan[Case]:
    """One case for each id, from the root and all its worktrees."""
    worktrees = list_worktrees(root) if worktrees is None else worktrees
    found: Scan[Case] = Scan()
    for folder in case_folders(root, worktrees):
        found.add(scan(str(folder), lambda name: name.endswith(SUFFIX), read_case, _id_of))
    # People lock a worktree that lives on a disk which is not always there.
    found.unseen += [
        f"{tree.path}: this locked worktree is away." for tree in worktrees if tree.locked and tree.missing
    ]
    by_id: dict[str, list[Case]] = {}
    for case in found.items:
        by_id.setdefault(case.id.lower(), []).append(case)
    found.items = []
    for copies in by_id.values():
        if len(versions := _latest(copies)) == 1:
            found.items += versions
        else:
            found.invalid += duplicates({case.path: case.id for case in versions})
    return found


def case_folders(root: Path, worktrees: Sequence[Worktree]) -> list[Path]:
    return [top / FOLDER for top in dict.fromkeys([root, *(tree.path for tree in worktrees)])]


def _latest(copies: list[Case]) -> list[Case]:
    """The versions that disagree. A copy that has merely fallen behind another does not."""
    asked = {(case.title, case.questions, case.task, case.assignment, case.result) for case in copies}
    if len(asked) == 1 and len({case.answer for case in copies} - {""}) <= 1:
        furthest = max(map(_progress, copies))
        copies = [case for case in copies if _progress(case) == furthest]
    versions: dict[object, Case] = {}
    for case in copies:
        versions.setdefault(case.meaning, case)
    return list(versions.values())


def _progress(case: Case) -> tuple[bool, ...]:
    return bool(case.answer), case.status in CLOSED, case.status == "answered", bool(case.suggestion)


def _questions(page: Page) -> tuple[str, ...]:
    """To YAML, an unquoted `- Store: Redis or not?` is a mapping. Its writer meant a sentence."""
    items = page.fields.get("questions")
    if isinstance(items, list):
        items = [
            ", ".join(f"{key}: {value or ''}" for key, value in item.items()) if isinstance(item, dict) else item
            for item in items
        ]
    return page._replace(fields={"questions": items}).texts("questions")


def _written(section: str) -> str:
    """A section that holds only a template's comment is empty."""
    return "" if section.startswith("<!--") and section.find("-->") == len(section) - 3 else section


def _id_of(path: str) -> str:
    return os.path.basename(path)[: -len(SUFFIX)].partition("-")[0]
