"""`learn`: a learner turns new records into an edit to the roles' notes, which lands like any task."""

import posixpath
from collections.abc import Iterator, Sequence
from pathlib import Path

from lab.agents.role_notes import EVERYONE, FOLDER, PLANNER, mapped_paths, notes_at
from lab.repository import diffs, merges
from lab.repository.remotes import base_ref
from lab.settings import BUILT_IN_ROLES, Settings
from lab.system import git
from lab.text import count, one_line, printable, quoted
from lab.work import REVIEWER, Assignment
from lab.work.errands import LEARNER, Errand
from overseer.routines.records import Record
from overseer.work.errands.kinds import Context, Kind

MOST_RECORDS = 20
_LETTERS_PER_WORD = 30
_KINDS = {
    "lesson": "A lesson",
    "rejection": "A reviewer's rejection",
    "red check": "A red check",
    "captain": "An answer",
}


def new_lesson_task(settings: Settings, task_id: str, records: Sequence[Record]) -> Errand:
    names = ", ".join(f"`{name}.md`" for name in (EVERYONE, *dict.fromkeys((PLANNER, *settings.config.work.roles))))
    rules = [
        f"Change only files in `{FOLDER}/`, each named after the role that reads it: {names}.",
        f"Each holds at most {settings.config.learn.max_words} words.",
        f"`{PLANNER}.md` has a `## Map`, with a line ``- `path`: its purpose`` for each module. Paths must exist.",
        "Keep only what will help with other tasks. If these records hold nothing of that kind, commit nothing.",
    ]
    parts = ["Bring the roles' notes up to date from the records below.", "\n".join(f"- {rule}" for rule in rules)]
    for record in records:
        parts.append(f"## {_KINDS[record.kind]}" + (f", in {one_line(record.task, 100)}" if record.task else ""))
        parts.append(quoted(printable(record.text)))
    title = f"Update the roles' notes from {count(len(records), 'record')}"
    text, roles = "\n\n".join(parts), (LEARNER, REVIEWER)
    return Errand(task_id, "learn", title, text, roles, ships=True, options={"records": [each.key for each in records]})


def _edit(context: Context) -> tuple[str, tuple[str, ...]]:
    """The branch's newest commit, and the files that it changes."""
    root, work = context.settings.root, context.work
    head = git.git(root, "rev-parse", "--verify", f"refs/heads/{work.branch}")
    fork = merges.fork_point(root, base_ref(context.settings, str(work.base)), head, str(work.base_commit))
    return head, tuple(diffs.changed_paths(root, fork, head))


def _shortfalls(context: Context, assignment: Assignment) -> Iterator[str]:
    if assignment.role != LEARNER:
        return
    root, config = context.settings.root, context.settings.config
    head, touched = _edit(context)
    if not touched:
        if head != context.work.base_commit:
            yield f"the branch changes nothing: reset it to {context.work.base_commit}, or edit the notes"
        return
    readers = {EVERYONE, *BUILT_IN_ROLES, *config.work.roles}
    notes, limit = notes_at(root, head), config.learn.max_words
    for path in touched:
        name = path.removeprefix(f"{FOLDER}/").removesuffix(".md")
        text = notes.get(name, "")
        if path != f"{FOLDER}/{name}.md" or name not in readers:
            yield f"{one_line(path, 200)} is not a role's notes: only {FOLDER}/ROLE.md may change"
        elif name not in notes and _exists(root, head, path):
            yield f"{path} is not a plain file"
        elif len(text.split()) > limit or len(text) > limit * _LETTERS_PER_WORD:
            yield f"{path} has {len(text.split())} words in {len(text):,} characters, and learn.max_words is {limit}"
    mapped = mapped_paths(notes.get(PLANNER, ""))
    if not mapped:
        yield f"{FOLDER}/{PLANNER}.md has no `## Map` with lines such as ``- `src/`: its purpose``"
    if missing := [path for path in mapped if not _exists(root, head, path)]:
        yield f"the map names paths that do not exist: {one_line(', '.join(missing), 500)}"


def _exists(root: Path, commit: str, path: str) -> bool:
    path = posixpath.normpath(path)
    return path == "." or git.run(root, "rev-parse", "--verify", "--quiet", f"{commit}:{path}").returncode == 0


def _has_no_edit(context: Context, assignment: Assignment) -> bool:
    return assignment.role == LEARNER and not _edit(context)[1]


def _conclude(context: Context) -> str:
    pull = context.work.shipment.pull
    left = f" It has withdrawn its edit, so {pull.url} can be closed." if pull and pull.url else ""
    return f"It found nothing to add to the notes.{left}"


KIND = Kind(_conclude, shortfalls=_shortfalls, is_final=_has_no_edit)
