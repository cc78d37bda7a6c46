"""Task and case files, as their own tools lay them out."""

import anyio
import yaml

from observe.observation import observe
from tests.support.world import write


def page(fields, body=""):
    header = yaml.safe_dump({key: value for key, value in fields.items() if value is not None}, sort_keys=False)
    return f"---\n{header}---\n\n{body}\n"


def write_task(root, name, body="# A task", folder="", **fields):
    """An ACE task. `folder` is `_archive`, `_maybe` or `_overseer`; a field set to None is left out."""
    path = root / ".ace-tasks" / folder / f"{name}-a-task" / f"{name}-a-task.s.md"
    return write(path, page({"id": name, "status": "pending"} | fields, body))


def write_backlog_task(root, name, body="", folder="tasks", **fields):
    path = root / "backlog" / folder / f"{name.lower()} - A-task.md"
    return write(path, page({"id": name, "title": "A task", "status": "To Do"} | fields, body))


def write_case(root, name, answer="", body="", **fields):
    path = root / ".ace-local/hitl" / f"{name}-a-case" / f"{name}-a-case.hitl.s.md"
    usual = {"id": name, "title": "Which store?", "kind": "decision", "status": "pending", "questions": ["A or B?"]}
    return write(path, page(usual | fields, f"# Which store?\n\n{body}\n\n## Answer\n\n{answer}"))


def look(root):
    return anyio.run(observe, root)


def rows(root, kind=""):
    """The rows whose key starts with `kind`, by key."""
    return {row.key: row for row in look(root).rows if row.key.startswith(kind)}
