"""Which lab a project belongs to, as the last reconcile recorded it on both sides."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from lab.errors import OverseerError
from lab.roots import is_lab, make_state_dir, state_dir
from lab.system.files import DamagedRecord, read_record, write_record


def lab_of(root: Path) -> Path | None:
    lab = _field(state_dir(root) / "lab.json", "root", str)
    return Path(lab) if lab is not None and is_lab(Path(lab)) else None


def join(root: Path, lab: Path, durable: bool = False) -> None:
    """Record the project's lab. A start need not wait for the disk, since the next one rebuilds this record."""
    with suppress(DamagedRecord):
        if lab_of(root) == lab:
            return
    write_record(make_state_dir(root) / "lab.json", {"root": lab}, durable=durable)


def adopt(lab: Path, root: Path, project: str) -> None:
    """Put a project that no lab has started under this lab's eyes, limits and default profile."""
    if is_lab(lab) and root != lab and lab_of(root) is None:
        join(root, lab, durable=True)
        save_members(lab, members(lab) | {root: project})


def leave(root: Path, lab: Path) -> None:
    if lab_of(root) == lab:
        (state_dir(root) / "lab.json").unlink(missing_ok=True)


def members(lab: Path) -> dict[Path, str]:
    """The id of each root that this lab has started, also of one since taken off its list."""
    try:
        return _recorded_members(lab)
    except DamagedRecord:
        return _derived_members(lab)


def save_members(lab: Path, projects: Mapping[Path, str]) -> None:
    with suppress(DamagedRecord):
        if projects == _recorded_members(lab):
            return
    listed = {str(root): name for root, name in projects.items()}
    write_record(make_state_dir(lab) / "members.json", {"projects": listed}, durable=True)


def _recorded_members(lab: Path) -> dict[Path, str]:
    listed = _field(state_dir(lab) / "members.json", "projects", dict) or {}
    return {Path(root): name for root, name in listed.items()}


def _field(path: Path, name: str, kind: type) -> Any:
    """Return a record's field, or None if there is no record. Every command asks, so this loads no pydantic."""
    record = read_record(path)
    if record is not None and not isinstance(record.get(name), kind):
        raise DamagedRecord(path)
    return record[name] if record else None


def _derived_members(lab: Path) -> dict[Path, str]:
    from lab.topology import load_topology  # It loads pydantic.

    with suppress(OverseerError, OSError):
        return {project.root: project.id for project in load_topology(lab) if project.root and not project.problem}
    return {}


def lab_over(root: Path) -> Path | None:
    """The lab whose pause and limits cover `root`, which may be that lab."""
    return lab_of(root) or (root if is_lab(root) else None)
