"""Read a git diff into lines that know their file and line number. This calls git, so run it in a thread."""

import codecs
import re
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from lab.errors import OverseerError
from lab.system import git
from lab.system.files import MIB
from overseer.changes import parse_numstat

MAX_BYTES = 16 * MIB
MAX_LINES = 200_000
_HUNK = re.compile(r"@@ -(\d+)\S* \+(\d+)")
# These override the user's git settings, which could hide a change or alter the format.
_FIXED = ("--no-ext-diff", "--no-textconv", "--no-color", "--no-prefix", "--no-relative", "--find-renames")
_FIXED_SUBMODULES = ("--submodule=short", "--ignore-submodules=none")

Kind = Literal["file", "note", "hunk", "added", "removed", "context"]


class Line(NamedTuple):
    kind: Kind
    text: str
    path: str
    number: int = 0
    """The line's number in the new file, or in the old one if it was removed. It is 0 for headers and notes."""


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


def read_diff(root: Path, old: str, new: str) -> Diff:
    """Compare two commits or trees, given by their full ids."""
    command = ("diff", *_FIXED, *_FIXED_SUBMODULES)
    changed = parse_numstat(git.git(root, *command, "--numstat", "-z", old, new, "--"))
    files = [File(file.path, file.added, file.removed) for file in changed]
    with tempfile.NamedTemporaryFile() as patch:  # Not a pipe, which would put a diff of any size in memory.
        git.git(root, *command, "--unified=3", f"--output={patch.name}", old, new, "--")
        data = patch.read(MAX_BYTES + 1)
    # What follows the last newline is either nothing or the part that is over a limit.
    *lines, rest = data[:MAX_BYTES].decode(errors="surrogateescape").split("\n", MAX_LINES)
    return Diff(files, list(_parse(lines)), truncated=bool(rest) or len(data) > MAX_BYTES)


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


def commit_id(root: Path, name: str) -> str:
    commit = git.commit_of(root, name)
    if not commit:
        raise OverseerError("this repository lacks one of the commits")
    return commit


def with_base(root: Path, earlier_head: str, base: str) -> str:
    """Return `earlier_head` with `base` merged in, so that a diff from it leaves out what came from the base."""
    if git.is_ancestor(root, base, earlier_head):
        return earlier_head
    merged = git.run(root, "merge-tree", "--write-tree", earlier_head, base)
    # After a conflict the tree has conflict markers, and a diff from it shows how they were resolved.
    return merged.stdout.partition("\n")[0] if merged.returncode in (0, 1) and merged.stdout else earlier_head


def _parse(lines: list[str]) -> Iterator[Line]:
    path, in_hunk, old, new = "", False, 0, 0
    for index, text in enumerate(lines):
        if text.startswith("diff --git "):
            path, in_hunk = _path_of(lines[index : index + 6]), False
            yield Line("file", path, path)
        elif hunk := _HUNK.match(text):
            in_hunk, old, new = True, int(hunk[1]), int(hunk[2])
            yield Line("hunk", text, path)
        elif not in_hunk:
            if text.startswith("Binary files "):
                yield Line("note", "binary file, not shown", path)
            elif not text.startswith(("index ", "--- ", "+++ ", "rename to ", "similarity ")):
                yield Line("note", text, path)
        elif text.startswith("\\"):
            yield Line("note", text, path)
        elif text.startswith("-"):
            yield Line("removed", text[1:], path, old)
            old += 1
        elif text.startswith("+"):
            yield Line("added", text[1:], path, new)
            new += 1
        else:
            yield Line("context", text[1:].removesuffix("\r"), path, new)
            old, new = old + 1, new + 1


def _path_of(header: list[str]) -> str:
    """Return a file's new path from the first lines of its patch."""
    both = header[0].removeprefix("diff --git ")
    path = both[: len(both) // 2]  # Without a rename the line holds the same path twice.
    for text in header[1:]:
        if text.startswith("diff --git "):
            break
        if text.startswith("rename to "):
            path = text.removeprefix("rename to ")
    if not path.startswith('"'):
        return path
    escaped = path[1:-1].encode(errors="surrogateescape")  # Git quotes unusual names as C does.
    return codecs.decode(escaped, "unicode_escape").encode("latin-1").decode(errors="surrogateescape")
