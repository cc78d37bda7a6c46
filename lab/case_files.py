"""Writing cases. Ours always go in the root, so that they outlive any worktree."""

import re
from collections.abc import Mapping
from contextlib import AbstractContextManager
from pathlib import Path

from lab import editing
from lab.cases import FOLDER, SUFFIX, Case, read_case
from lab.files import locked, read_bytes, write_whole
from lab.frontmatter import LIMIT
from lab.roots import make_state_dir


def hold_cases(root: Path) -> AbstractContextManager[None]:
    """The lock to hold from reading a case until its change is written."""
    return locked(make_state_dir(root) / "cases.lock")


def write_case(root: Path, case_id: str, slug: str, fields: Mapping[str, object], body: str) -> Case:
    """Write a whole case, replacing the one that has this id and slug."""
    name = "-".join([case_id, *re.findall(r"[a-z0-9]+", slug.lower()[:40])])
    (folder := root / FOLDER / name).mkdir(parents=True, exist_ok=True)
    if not (root / FOLDER / ".gitignore").exists():
        write_whole(root / FOLDER / ".gitignore", "*\n")
    write_whole(folder / f"{name}{SUFFIX}", editing.compose({"id": case_id, **fields}, body), durable=True)
    return read_case(str(folder / f"{name}{SUFFIX}"))


def update_case(case: Case, fields: Mapping[str, object]) -> Case:
    """Set front-matter fields, and keep the rest of the file as it is."""
    editing.replace_file(case.path, editing.set_fields(read_bytes(case.path, LIMIT).decode(), case.path, fields))
    return read_case(case.path)
