"""Lessons: what an agent or a person says that the next agent should know."""

import hashlib
import time
from dataclasses import dataclass
from pathlib import Path

from lab import state
from lab.errors import OverseerError
from lab.text import printable

MAX_LESSON = 2000
MOST_PER_ASSIGNMENT = 5


@dataclass(frozen=True)
class Lesson:
    id: str
    text: str
    by: str
    """A role, `overseer`, `job` or `captain`."""
    task: str
    assignment: str
    at: float


_LESSONS = state.fact("lesson", Lesson)


def all_lessons(root: Path) -> list[Lesson]:
    """Oldest first."""
    return sorted(_LESSONS.select(root), key=lambda lesson: lesson.at)


def keep_lesson(root: Path, text: str, by: str, task: str = "", assignment: str = "", dry_run: bool = False) -> Lesson:
    """The same words about the same task are kept once."""
    text = printable(text.replace("\r\n", "\n")).strip() if len(text) <= MAX_LESSON else ""
    if not text:
        raise OverseerError(f"a lesson must hold some text, and at most {MAX_LESSON:,} characters")
    name, known = hashlib.sha256(f"{task}\0{text}".encode()).hexdigest()[:16], all_lessons(root)
    if same := next((each for each in known if each.id == name), None):
        return same
    if assignment and sum(each.assignment == assignment for each in known) >= MOST_PER_ASSIGNMENT:
        raise OverseerError(f"an assignment keeps at most {MOST_PER_ASSIGNMENT} lessons", "Leave out --lesson")
    lesson = Lesson(name, text, by, task, assignment, time.time())
    if not dry_run:
        _LESSONS.save(root, name, lesson)
    return lesson
