"""A diff as the board shows it, up to a limit. This calls git, so run it in a thread."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from lab.repository.diffs import Line, Patch
from lab.system.files import MIB

MAX_BYTES = 16 * MIB
MAX_LINES = 200_000


class File(NamedTuple):
    path: str
    added: int | None
    """None for a binary file."""
    removed: int | None


@dataclass(frozen=True)
class Diff:
    files: list[File] = field(default_factory=list)
    lines: list[Line] = field(default_factory=list)
    truncated: bool = False
    """Whether `lines` stops at a size limit. `files` is always complete."""
    unit: str = "file"
    """What a heading stands for. A plan's text has tasks, and no `files`."""


def read_diff(patches: Iterable[Patch]) -> Diff:
    files, lines, room, truncated = [], list[Line](), MAX_BYTES, False
    for patch in patches:
        files.append(File(patch.file.path, patch.file.added, patch.file.removed))
        for line in () if truncated else patch.lines():
            room -= len(line.text)
            if truncated := room < 0 or len(lines) == MAX_LINES:
                break
            lines.append(line)
    return Diff(files, lines, truncated)


def joined(by_project: Mapping[str, Diff]) -> Diff:
    """Join the diffs of a plan's projects. Each path is given as `PROJECT: PATH`, unless the project has no name."""
    files, lines = [], []
    for project, diff in by_project.items():
        prefix = f"{project}: " if project else ""
        files += [file._replace(path=prefix + file.path) for file in diff.files]
        lines += [Line(kind, text, prefix + path, number) for kind, text, path, number in diff.lines]
        if diff.truncated:
            lines.append(Line("note", "the rest of this project's diff is too large to show", lines[-1].path))
    return Diff(files, lines, any(diff.truncated for diff in by_project.values()))
