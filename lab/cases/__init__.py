"""Read cases: the questions and reports between agents and the Captain, in `.ace-local/hitl/**/*.hitl.s.md`."""

import os
import re
from collections.abc import Container, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from lab.cases.defaults import ASSUMED, default_time, is_assumed
from lab.cases.secret_runs import SecretRun, read_secret_run
from lab.errors import OverseerError
from lab.formats import frontmatter
from lab.formats.frontmatter import Page
from lab.formats.scanning import Invalid, Scan, duplicates, scan
from lab.repository.worktrees import Worktree, worktree_folders
from lab.state import recovery
from lab.system.git_guard import guard_of

FOLDER = ".ace-local/hitl"
SUFFIX = ".hitl.s.md"
CLOSED = frozenset(("applied", "closed", "done", "resolved", "cancelled", "canceled", "archived", ASSUMED))
_SECTIONS = ("questions", "context", "suggestion", "answer")
_BULLET = re.compile(r"^(?:[-*+]|\d+[.)]) +", re.MULTILINE)
_MARKUP = r"(?=\\*(?:#|```|~~~|<!--))"
_TO_ESCAPE = re.compile(rf"^([ \t]*){_MARKUP}", re.MULTILINE)
_ESCAPED = re.compile(rf"^([ \t]*)\\{_MARKUP}", re.MULTILINE)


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
    context: str = ""
    secret: str = ""
    """The name of the variable whose value the case asks for, if any. Such a case never has an answer."""
    secret_run: SecretRun | None = None
    """The state of a secret's command. Only `load_cases` and `with_secret_run` fill it in."""
    default: str = ""
    default_at: float | None = None
    """When the asker goes on with `default`, if no answer has come."""
    late_answer: str = ""
    """What was typed into the file after that. It is not used."""

    @property
    def assumption(self) -> str:
        """The default, once it is in force."""
        return self.default if self.status == ASSUMED else ""

    @property
    def permission(self) -> str:
        """Return the id of the run that waits for this permission request's answer, or an empty string."""
        return self.page.text("permission_for_run") if self.asked_by else ""

    @property
    def path(self) -> str:
        return self.page.path

    @property
    def open(self) -> bool:
        """Whether the case still needs action. An answer typed into the file leaves it open until it is applied."""
        return not self.archived and self.status != "answered" and self.status not in CLOSED

    @property
    def closed(self) -> bool:
        """Whether the case is finished. One that is answered but not yet applied is not."""
        return self.archived or self.status in CLOSED

    @property
    def state(self) -> str:
        """The status, counting a pending case with an answer typed into its file as `answered`."""
        return "answered" if self.answer and self.status == "pending" else self.status

    @property
    def other_text(self) -> str:
        """The body without its title and the sections that have their own field. Empty for a secret's case."""
        lines, known = [], False
        for level, text in frontmatter.outline("" if self.secret else self.page.body):
            if level in (1, 2):
                known = level == 2 and frontmatter.section_name(text) in _SECTIONS
            if not known and (level, text) != (1, self.title):
                lines.append(f"{'#' * level} {text}" if level else text)
        return "\n".join(lines).strip()

    @property
    def meaning(self) -> tuple[object, ...]:
        """The content that makes the case's revision: everything but its path and delivery stamps."""
        asked = (self.title, self.type, self.kind, self.questions, self.task, self.assignment, self.asked_by)
        if self.assumption:  # A late answer is no news for the asker.
            return (*asked, self.status, self.assumption)
        return (*asked, self.status, self.suggestion, self.answer, self.result, self.page.body)


def read_case(path: str) -> Case:
    return case_of(frontmatter.read(path))


def case_of(page: Page) -> Case:
    path, secret = page.path, page.text("secret_variable")
    name, sections = page.text("id") or _id_of(path), frontmatter.sections(page.body)
    answer = page.text("applied_answer") or _section_text(sections.get("answer", "")) or page.text("answer")
    listed = (" ".join(question.split()) for question in _BULLET.split(sections.get("questions", "")))
    case = Case(
        id=name,
        title=page.text("title") or frontmatter.first_heading(page.body) or name,
        type=page.word("type") or "question",
        kind=page.word("kind"),
        status=page.word("status") or "pending",
        questions=_questions(page) or tuple(filter(None, listed)),
        suggestion=_section_text(sections.get("suggestion", "")) or page.text("suggestion"),
        answer="" if secret else answer,  # A secret typed into the file by mistake must go no further.
        result=page.word("result"),
        task=page.text("task"),
        assignment=page.text("assignment"),
        asked_by=page.text("asked_by"),
        archived="/_archive/" in path.rpartition(FOLDER)[2],
        page=page,
        context=_section_text(sections.get("context", "")),
        secret=secret,
    )
    return _with_default(case)


def _with_default(case: Case) -> Case:
    """The case as it stands at this moment."""
    default_at = default_time(case.page)
    if default_at is None:
        return case
    case = case._replace(default=case.page.text("default"), default_at=default_at)
    if is_assumed(case.page, case.status, case.answer, default_at):
        return case._replace(status=ASSUMED, answer="", late_answer=case.answer)
    return case


def with_secret_run(root: Path, case: Case) -> Case:
    """Fill in a secret case's state from our records. Its file is out of date if the waiting process was killed."""
    if not case.secret:
        return case
    run = read_secret_run(root, case.id)
    status, result = run.closing or (case.status, case.result)
    return case._replace(secret_run=run, status=status, result=result)


def _unless_abandoned(root: Path, case: Case) -> Case:
    """Read a permission request as cancelled once its agent is dead, since no answer could reach it."""
    if case.closed or not case.permission:
        return case
    return case if live_asker(root, case) == case.permission else case._replace(status="cancelled")


def live_asker(root: Path, case: Case) -> str | None:
    """Return the id of the latest run in the seat that asked, unless that is known to be dead."""
    from lab import runs

    run = runs.latest(root, case.asked_by) if case.asked_by in runs.seats(root) else None
    return run.id if run and run.process.alive() is not False else None


def escape(text: str) -> str:
    """Escape `text` so that it cannot open a heading, fence or comment in a section. Reading the case undoes it."""
    return _TO_ESCAPE.sub(r"\1\\", text)


def load_cases(root: Path, worktrees: Sequence[Worktree] | None = None) -> Scan[Case]:
    """Load the cases of the root and all its worktrees, merging copies that have the same id."""
    worktrees = worktree_folders(root) if worktrees is None else worktrees
    found: Scan[Case] = Scan()
    for folder in case_folders(root, worktrees):
        found.add(scan_folder(str(folder)))
    return merge_copies(root, worktrees, found)


def is_case(name: str) -> bool:
    return name.endswith(SUFFIX)


def scan_folder(folder: str, known: Container[str] = ()) -> Scan[Case]:
    return scan(folder, is_case, read_case, _id_of, known=known)


def merge_copies(root: Path, worktrees: Sequence[Worktree], found: Scan[Case]) -> Scan[Case]:
    """Reduce the files that were `found` to one case for each id, as it is now."""
    # People lock a worktree that lives on a disk which is not always there.
    found.unseen += [
        f"{tree.path}: this locked worktree is away." for tree in worktrees if tree.locked and tree.missing
    ]
    by_id: dict[str, list[Case]] = {}
    for case in _without_forgeries(root, worktrees, found.items):
        by_id.setdefault(case.id.lower(), []).append(case)
    found.items = []
    for copies in by_id.values():
        versions = _latest(copies)
        if len(versions) > 1:
            found.invalid += duplicates({case.path: case.id for case in versions})
            continue
        try:
            found.items.append(_unless_abandoned(root, with_secret_run(root, versions[0])))
        except OverseerError as error:
            found.invalid.append(Invalid(str(error.path), error, frozenset([versions[0].id])))
    return found


def _without_forgeries(root: Path, worktrees: Sequence[Worktree], cases: Sequence[Case]) -> list[Case]:
    """Agents write their worktrees. A case there approves no merge and, from a sandbox, answers none of the root's."""
    own = {case.id.lower() for case in cases if case.path.startswith(f"{root}/{FOLDER}/")}

    def is_forged(case: Case) -> bool:
        top = case.path.rpartition(f"/{FOLDER}/")[0]
        if not any(str(tree.path) == top != str(root) for tree in worktrees):
            return False
        for_the_gate = any(name in case.page.fields for name in ("head", "plan"))
        return (for_the_gate and case.kind == "approval") or (case.id.lower() in own and bool(guard_of(Path(top))))

    return [case for case in cases if case.path.startswith(f"{root}/{FOLDER}/") or not is_forged(case)]


def case_folders(root: Path, worktrees: Sequence[Worktree]) -> list[Path]:
    if not os.path.exists(root / FOLDER):
        with suppress(OverseerError, OSError):  # Whoever reads the store reports it.
            recovery.put_back_files(root)
    return [top / FOLDER for top in dict.fromkeys([root, *(tree.path for tree in worktrees)])]


def _latest(copies: list[Case]) -> list[Case]:
    """Reduce copies of one case to its distinct versions, dropping those that are only less far along."""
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
    """Read the `questions` list. YAML parses an unquoted `- Store: Redis or not?` as a mapping, so rejoin those."""
    items = page.fields.get("questions")
    if isinstance(items, list):
        items = [
            ", ".join(f"{key}: {value or ''}" for key, value in item.items()) if isinstance(item, dict) else item
            for item in items
        ]
    return page._replace(fields={"questions": items}).texts("questions")


def _section_text(section: str) -> str:
    """Return a section's unescaped text, or "" if it holds only a template's comment."""
    only_comment = section.startswith("<!--") and section.find("-->") == len(section) - 3
    return "" if only_comment else _ESCAPED.sub(r"\1", section)


def _id_of(path: str) -> str:
    return os.path.basename(path)[: -len(SUFFIX)].partition("-")[0]
