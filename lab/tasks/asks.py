"""What a task asks for, as opposed to the notes and ticks that gather in its file as work goes on."""

import re
from collections.abc import Collection
from hashlib import sha256

from lab.formats import editing, frontmatter
from lab.system.files import unix_lines
from lab.tasks.notes import as_read, split_notes
from lab.tasks.task import Task

_NOTE_SECTIONS = ("notes", "implementation-notes")
# In an ACE task, a plan is part of the commission. In Backlog.md, whoever does the work writes it.
_BACKLOG_NOTE_SECTIONS = (*_NOTE_SECTIONS, "implementation-plan", "final-summary", "comments")
_BEGIN, _END = "<!-- SECTION:DESCRIPTION:BEGIN -->", "<!-- SECTION:DESCRIPTION:END -->"
_MARKER = re.compile(r"<!-- ([A-Z_:]+):(BEGIN|END) -->")
_BACKLOG_HEADING = re.compile(r"## (description|acceptance criteria|definition of done)( \(optional\))?", re.IGNORECASE)
_CHECKBOX = re.compile(r"^(\s*(?:[-*+]|\d+[.)])\s+)\[[ xX]\](?: #\d+\b)?")


def ask_digest(task: Task) -> str:
    """Return a digest of the task's title, description and criteria. Notes, ticks and blank lines don't count."""
    note_sections = _BACKLOG_NOTE_SECTIONS if task.store == "backlog" else _NOTE_SECTIONS
    asked, _ = _split_sections(split_notes(task)[0], note_sections)
    lines = [_CHECKBOX.sub(r"\1[ ]", line) for line in asked if line and not _MARKER.fullmatch(line)]
    if task.store == "backlog":  # Its tool adds these headings, also with nothing under them.
        lines = [line for line in lines if not _BACKLOG_HEADING.fullmatch(line)]
    return sha256("\n".join([as_read(task.title), *lines]).encode()).hexdigest()[:32]


def with_text(task: Task, content: str, text: str) -> str:
    """The task's file `content` with `text` as its description. Notes stay, and so do Backlog.md's other sections."""
    body, notes = split_notes(task)
    text = unix_lines(text).strip()
    if task.store == "backlog":
        parts = [_with_description(body, text), *notes]
    else:
        first_line = body.partition("\n")[0]
        # The opening heading is the title, also where the front matter has none.
        is_title = first_line.startswith("#") and first_line.lstrip("#").strip() == task.title
        heading = first_line if is_title else "" if task.page.text("title") else f"# {task.title}"
        repeated = text.partition("\n")[0].rstrip() == heading
        parts = ["" if repeated else heading, text, "\n".join(_split_sections(body, _NOTE_SECTIONS)[1]), *notes]
    new_body = "\n\n".join(part.strip() for part in parts if part.strip())
    if as_read(new_body) == task.page.body:
        return content
    header = content[: frontmatter.locate(content, task.path)[2]]
    return editing.append(header, new_body) if new_body else header


def description_section(text: str) -> str:
    """Wrap `text` in the markers of a Backlog.md description."""
    return f"## Description\n\n{_BEGIN}\n{text.strip()}\n{_END}"


def _with_description(body: str, text: str) -> str:
    start, end = body.find(_BEGIN), body.rfind(_END)
    if 0 <= start < end:
        return f"{body[:start]}{_BEGIN}\n{text}\n{body[end:]}"
    # With no markers, the description is what stands under its heading, or before any heading.
    others, _ = _split_sections(body, ("description", ""))
    return "\n\n".join([description_section(text), "\n".join(others).strip()])


def _split_sections(body: str, names: Collection[str]) -> tuple[list[str], list[str]]:
    """The lines outside the `##` sections with these names, and those inside. The text before any is named "".

    A heading between a pair of Backlog.md's markers is part of that section's text.
    """
    outside: list[str] = []
    inside: list[str] = []
    section, open_marker = "", ""
    for line, (level, heading) in zip(body.split("\n"), frontmatter.outline(body), strict=True):
        marker = _MARKER.fullmatch(line)
        if marker and not open_marker and marker[2] == "BEGIN":
            open_marker = marker[1]
        elif marker and (marker[1], marker[2]) == (open_marker, "END"):
            open_marker = ""
        elif level in (1, 2) and not open_marker:
            section = frontmatter.section_name(heading) if level == 2 else ""
        (inside if section in names else outside).append(line)
        if marker and not open_marker:
            section = "after a marked section"
    return outside, inside
