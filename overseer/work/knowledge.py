"""What coworkers hand on to each other: the lessons that they leave, and the notes that join their briefs."""

from pathlib import Path

from lab.agents.role_notes import notes_for
from lab.callers import current_caller
from lab.errors import OverseerError
from lab.plans import part_task
from lab.roots import find_root, is_git_top
from lab.settings.last_good import known_settings
from lab.work import Work, load_work, work_of_seat
from lab.work.errands import errand_of
from lab.work.lessons import Lesson, all_lessons, keep_lesson
from lab.work.secrets import masked
from overseer.permissions import require


def take_lesson(text: str, dry_run: bool) -> Lesson:
    """Keep the caller's lesson in the caller's root. A coworker's belongs to its task."""
    require("report --lesson")
    caller = current_caller()
    root = caller.root or find_root(Path.cwd())
    text = masked(known_settings(root), text)
    if caller.kind == "coworker" and (found := work_of_seat(root, caller.name)):
        return keep_lesson(root, text, found[1].role, found[0].task, found[1].id, dry_run)
    if not is_git_top(root):
        raise OverseerError(f"a lesson belongs to a project, and {root} is none", "Run this in the project")
    return keep_lesson(root, text, caller.kind, dry_run=dry_run)


def lessons(root: Path, work: Work) -> str:
    return "\n\n".join(f"From its {each.by}: {each.text}" for each in all_lessons(root) if each.task == work.task)


def notes(root: Path, work: Work, role: str) -> str:
    """Read the role's notes from the commit that the work began at, so that no unmerged edit steers an agent."""
    errand = None if work.branch else errand_of(root, work)
    if errand:
        read = {name: notes_for(errand.projects.get(name, root), at, role) for name, at in errand.commits.items()}
        return "\n\n".join(f"# In {name}/\n\n{text}" if name else text for name, text in read.items() if text)
    begun = load_work(root, part_task(work.lands_in)) if work.lands_in else work
    return notes_for(root, begun.base_commit, role) if begun and begun.base_commit else ""
