"""The one reader of diffs. No attribute or git setting hides a change, and one file at a time is in memory."""

import codecs
import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Literal, NamedTuple

from lab.system import git
from lab.system.files import MIB
from lab.system.git import Entry

LARGEST = 4 * MIB
"""A larger file is listed, and never read."""
SUBMODULE, LINK = "160000", "120000"
_FIXED = ("-r", "--no-ext-diff", "--no-textconv", "--ignore-submodules=none", "--no-abbrev")
_HUNK = re.compile(r"@@ -(\d+)\S* \+(\d+)")
_NOT_TEXT = re.compile("[\x00-\x08\x0e-\x1a\udc80-\udcff]")

Kind = Literal["file", "note", "hunk", "added", "removed", "context"]


class Line(NamedTuple):
    kind: Kind
    text: str
    path: str
    number: int = 0
    """The line's number in the new file, or in the old one if it was removed. It is 0 for headers and notes."""


class Changed(NamedTuple):
    """A path before and after, with None where it does not exist."""

    old: Entry | None
    new: Entry | None


@dataclass(frozen=True)
class ChangedFile:
    """The field names are public."""

    path: str
    renamed_from: str | None
    added: int | None
    """None for a file that is binary or too large to show, as is `removed`."""
    removed: int | None


@dataclass(frozen=True)
class Patch:
    file: ChangedFile
    text: list[str]
    """The lines of a unified diff, from its header on."""

    def lines(self) -> Iterator[Line]:
        path, in_hunk, old, new = self.file.path, False, 0, 0
        yield Line("file", path, path)
        for text in self.text:
            if text.startswith("diff --git "):  # A file that becomes a link has two.
                in_hunk = False
            elif hunk := _HUNK.match(text):
                in_hunk, old, new = True, int(hunk[1]), int(hunk[2])
                yield Line("hunk", text, path)
            elif not in_hunk or text.startswith("\\"):
                if not text.startswith(("index ", "--- ", "+++ ", "rename to ", "similarity ")):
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


def changed_paths(root: Path, old: str, new: str, paths: Sequence[str] = ()) -> dict[str, Changed]:
    """Compare two commits or trees. A rename counts under both names."""
    fields = git.listed(root, "diff-tree", *_FIXED, "--no-renames", old, new, "--", *paths, timeout=300)
    return dict(zip(fields[1::2], map(parse_raw, fields[::2]), strict=True))


def parse_raw(header: str) -> Changed:
    """Read `:OLDMODE NEWMODE OLDBLOB NEWBLOB STATUS`."""
    words = header.lstrip(":").split()
    return Changed(
        *(Entry(mode, blob) if blob.strip("0") else None for mode, blob in zip(words[:2], words[2:4], strict=True))
    )


def sizes(root: Path, objects: Iterable[str]) -> dict[str, int]:
    """Return the size of each of `objects` that is a blob."""
    asked = "".join(f"{name}\n" for name in objects)
    listed = git.output(root, git.run(root, "cat-file", "--batch-check", input=asked, timeout=600)) if asked else ""
    return {words[0]: int(words[2]) for words in map(str.split, listed.splitlines()) if words[1] == "blob"}


def sizes_of(root: Path, changes: Iterable[Changed]) -> dict[str, int]:
    return sizes(root, {entry.blob for each in changes for entry in each if entry and entry.mode != SUBMODULE})


def patches(root: Path, old: str, new: str, paths: Sequence[str] = (), first: Sequence[str] = ()) -> Iterator[Patch]:
    """Yield the patch of each file that differs, with those named in `first` before the rest."""
    changes = changed_paths(root, old, new, paths)
    return patches_of(root, old, new, changes, sizes_of(root, changes.values()), paths, first)


def patches_of(
    root: Path,
    old: str,
    new: str,
    changes: dict[str, Changed],
    size_of: dict[str, int],
    paths: Sequence[str] = (),
    first: Sequence[str] = (),
) -> Iterator[Patch]:
    """As `patches`, for a caller that has read the changes and their sizes."""
    size = {path: max(size_of.get(entry.blob, 0) for entry in each if entry) for path, each in changes.items()}
    large = [path for path in changes if size[path] > LARGEST]
    for path in large:
        note = f"too large to show: {size[path] / MIB:.0f} MiB" + (", deleted" * (not changes[path].new))
        yield Patch(ChangedFile(path, None, None, None), [f"diff --git a/{path} b/{path}", note])
    if len(large) == len(changes):
        return
    with tempfile.TemporaryDirectory() as scratch:  # Not a pipe, which would put a diff of any size in memory.
        order, patch = Path(scratch, "order"), Path(scratch, "patch")
        order.write_bytes(b"".join(re.sub(rb"\W", b"?", os.fsencode(path)) + b"\n" for path in first))
        options = ("--patch", "--text", "--unified=3", "--find-renames", f"-O{order}", f"--output={patch}")
        left_out = (f":(top,exclude,literal){path}" for path in large)
        git.git(
            root,
            "-c",
            "core.quotePath=false",
            "diff-tree",
            *_FIXED,
            *options,
            old,
            new,
            "--",
            *paths,
            *left_out,
            timeout=600,
        )
        with patch.open(encoding="utf-8", errors="surrogateescape", newline="\n") as lines:
            yield from map(_patch, _by_file(line.removesuffix("\n") for line in lines))


def _by_file(lines: Iterable[str]) -> Iterator[list[str]]:
    header = ""

    def header_of(line: str) -> str:
        nonlocal header
        return (header := line if line.startswith("diff --git ") else header)

    return (list(group) for _, group in groupby(lines, header_of))


def _patch(text: list[str]) -> Patch:
    start = next((at for at, line in enumerate(text) if line.startswith("@@ ")), len(text))
    renamed = [_unquoted(line.split(" ", 2)[2]) for line in text[:start] if line.startswith("rename ")]
    both = text[0].removeprefix("diff --git ")  # Without a rename, it holds the same path twice.
    old, path = renamed or (None, _unquoted(both[: len(both) // 2])[2:])
    if is_binary("\n".join(line[1:] for line in text[start + 1 : start + 200] if line[:1] != "\\")[:8000]):
        header = [line for line in text[:start] if not line.startswith(("--- ", "+++ "))]
        return Patch(ChangedFile(path, old, None, None), [*header, "binary file, not shown"])
    kinds = [line.kind for line in Patch(ChangedFile(path, old, 0, 0), text).lines()]
    return Patch(ChangedFile(path, old, kinds.count("added"), kinds.count("removed")), text)


def is_binary(start: str) -> bool:
    """Git's own test, one NUL, would let a script hide itself."""
    return "\0" in start and len(_NOT_TEXT.findall(start)) > len(start) // 10


def _unquoted(name: str) -> str:
    if not name.startswith('"'):
        return name
    escaped = name[1:-1].encode(errors="surrogateescape")  # Git quotes unusual names as C does.
    return codecs.decode(escaped, "unicode_escape").encode("latin-1").decode(errors="surrogateescape")
