"""Write case files. New ones always go in the root, so that they outlive any worktree."""

import re
from collections.abc import Mapping
from contextlib import AbstractContextManager
from pathlib import Path

from lab import state
from lab.cases import FOLDER, SUFFIX, Case, case_of, escape
from lab.errors import OverseerError
from lab.formats import editing, frontmatter
from lab.formats.frontmatter import LIMIT
from lab.roots import make_state_dir, state_dir
from lab.system.files import locked, make_folders, read_bytes, write_whole


def hold_cases(root: Path) -> AbstractContextManager[None]:
    """Lock the root's cases. Hold it from reading a case until its change is written."""
    return locked(make_state_dir(root) / "cases.lock")


def make_cases_dir(root: Path) -> Path:
    folder = root / FOLDER
    if not (folder / ".gitignore").exists():
        make_folders(folder)
        write_whole(folder / ".gitignore", "*\n")
    return folder


def case_path(root: Path, case_id: str, slug: str) -> Path:
    name = "-".join([case_id, *re.findall(r"[a-z0-9]+", slug.lower()[:40])])
    return root / FOLDER / name / f"{name}{SUFFIX}"


def write_case(
    root: Path, case_id: str, slug: str, fields: Mapping[str, object], body: str, dry_run: bool = False
) -> Case:
    """Write a whole case, replacing the one that has this id and slug. Outside text in `body` needs `escape`."""
    path, text = case_path(root, case_id, slug), editing.compose({"id": case_id, **fields}, body)
    case = _parse(text, str(path))
    if not dry_run:
        make_cases_dir(root)
        path.parent.mkdir(exist_ok=True)
        _keep(str(path), text)
        write_whole(path, text, durable=True)
    return case


def update_case(
    case: Case, fields: Mapping[str, object], *, suggestion: str = "", answer: str = "", dry_run: bool = False
) -> Case:
    """Set front-matter fields and sections in one write, and keep the rest of the file as it is."""
    before = read_bytes(case.path, LIMIT).decode()
    text = editing.set_fields(before, case.path, fields)
    for heading, content in (("Suggestion", suggestion), ("Answer", answer)):
        if content:
            text = _set_section(text, case.path, heading, escape(content))
    changed = _parse(text, case.path)
    if suggestion not in ("", changed.suggestion) or answer not in ("", changed.answer):
        raise OverseerError("the text would not be read back", "Close the file's open code fence", path=case.path)
    if text != before and not dry_run:
        editing.replace_file(case.path, text)
        _keep(case.path, text)
    return changed


def _keep(path: str, text: str) -> None:
    """Copy a case of the root's into its store, from which it is put back if `.ace-local` is deleted."""
    root, _, name = path.rpartition(f"/{FOLDER}/")
    if state_dir(Path(root)).is_dir():
        state.keep_file(Path(root), f"{FOLDER}/{name}", text)


def _parse(text: str, path: str) -> Case:
    if len(text.encode(errors="replace")) > LIMIT:
        raise OverseerError("the case would be too large to read", "Shorten it", path=path)
    return case_of(frontmatter.parse(re.sub(r"\r\n?", "\n", text), path))


def _set_section(text: str, path: str, heading: str, content: str) -> str:
    """Replace or add a section. A new one goes before the answer, which stays last because people type there."""
    start, end = frontmatter.locate(text, path)[2], editing.line_end(text)
    lines = re.findall(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", text[start:])
    outline = frontmatter.outline("\n".join(line.rstrip("\r\n") for line in lines))
    kept: list[str] = []
    places: dict[str, int] = {}
    section, wanted = "", heading.lower()
    for line, (level, title) in zip(lines, outline, strict=False):
        if level in (1, 2):
            section = frontmatter.section_name(title) if level == 2 else ""
            places.setdefault(section, len(kept))
        if section != wanted:
            kept.append(line)
    place = places.get(wanted, places.get("answer", len(kept)))
    after = "".join(kept[place:])
    return editing.append(text[:start] + "".join(kept[:place]), f"## {heading}\n\n{content}") + (after and end + after)
