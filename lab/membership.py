"""Which lab a project belongs to, as the last reconcile recorded it on both sides."""

from collections.abc import Mapping
from pathlib import Path

from lab.files import read_record, write_record
from lab.roots import is_lab, make_state_dir, state_dir


def lab_of(root: Path) -> Path | None:
    record = read_record(state_dir(root) / "lab.json")
    return Path(record["root"]) if record and is_lab(Path(record["root"])) else None


def join(root: Path, lab: Path) -> None:
    if lab_of(root) != lab:
        write_record(make_state_dir(root) / "lab.json", {"root": lab})


def leave(root: Path, lab: Path) -> None:
    if lab_of(root) == lab:
        (state_dir(root) / "lab.json").unlink(missing_ok=True)


def members(lab: Path) -> dict[Path, str]:
    """The id of each root that this lab has started, also of one since taken off its list."""
    record = read_record(state_dir(lab) / "members.json")
    return {Path(root): name for root, name in record["projects"].items()} if record else {}


def save_members(lab: Path, projects: Mapping[Path, str]) -> None:
    if projects != members(lab):
        listed = {str(root): name for root, name in projects.items()}
        write_record(make_state_dir(lab) / "members.json", {"projects": listed})
