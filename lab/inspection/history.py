"""What a branch's own commits hold, also where a later one has removed it."""

import hashlib
import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from lab.inspection.contents import is_copied
from lab.repository import diffs
from lab.secrets.masking import is_secret_name
from lab.secrets.scanner import secrets_in
from lab.system import git
from lab.system.files import MIB
from lab.work.flags import Flag

_OVERLAP = 16 * 1024


@dataclass(frozen=True)
class History:
    head: str
    start: str
    limits: tuple[str, ...]
    """The arguments of `git rev-list` that name the commits."""
    commits: tuple[str, ...]
    parents: tuple[str, ...]
    """Those of other commits that these stand on."""


def read(root: Path, head: str, start: str, base_ref: str) -> History:
    """Find the branch's own commits. What the base has, here or on a remote, is not; what it has dropped is."""
    base = base_ref.removeprefix("refs/heads/") if base_ref.startswith("refs/heads/") else base_ref.split("/", 3)[3]
    limits = ("--ignore-missing", head, "--not", start, f"--remotes=*/{base}")
    listed = git.git(root, "rev-list", "--boundary", *limits, "--").split()
    commits = tuple(each for each in listed if each[0] != "-")
    return History(head, start, limits, commits, tuple(each[1:] for each in listed if each[0] == "-"))


def leaks(root: Path, past: History, copies: Sequence[str], known: Mapping[str, str]) -> tuple[list[Flag], str]:
    """Return flags for the secrets in the head's files, and what else the commits hold that may not land."""
    listed = git.git(root, "rev-list", "--objects", "--missing=allow-promisor", *past.limits, "--", timeout=300)
    path_of = {name: path for name, _, path in (line.partition(" ") for line in listed.split("\n")) if path}
    sizes = diffs.sizes(root, path_of)
    values = {os.fsencode(value): f"the value of {name}" for value, name in known.items() if _is_telling(name, value)}
    found: list[tuple[str, bytes, str]] = []
    for name, chunk in _contents(root, [*past.commits, *sizes], sizes):
        here = {value: kind for value, kind in values.items() if value in chunk} | secrets_in(chunk)
        found += [(name, value, kind) for value, kind in here.items()]
    found = _new(root, past.start, found)
    junk = [name for name, size in sizes.items() if size > MIB or is_copied(path_of[name], copies)]
    same = _same_as_copies(root, copies, sizes)
    kept = {entry.blob for entry in git.tree_entries(root, past.head).values()} if found or junk or same else set()

    flags = [Flag("secret", path_of[x], f"{path_of[x]} holds a secret: {kind}") for x, _, kind in found if x in kept]
    for name in same.keys() & kept:
        if path_of[name] != same[name]:
            flags.append(
                Flag("copied_file", path_of[name], f"{path_of[name]} is a copy of {same[name]}, from work.copy")
            )
    still_there, paths = {value for name, value, _ in found if name in kept}, {path_of[x] for x in kept & sizes.keys()}
    removed = [f"a secret in {path_of.get(name, 'a message')}" for name, value, _ in found if value not in still_there]
    removed += [path_of[name] for name in (*junk, *same) if name not in kept and path_of[name] not in paths]
    return flags, next(iter(removed), "")


def _is_telling(name: str, value: str) -> bool:
    """A password such as `postgres` turns up in any code."""
    return is_secret_name(name) and (len(value) >= 12 or not value.isalpha())


def _contents(root: Path, objects: Sequence[str], sizes: Mapping[str, int]) -> Iterator[tuple[str, bytes]]:
    """Yield each object that is text, in pieces that overlap. Of a commit, only the message is given."""
    if not objects:
        return
    with tempfile.TemporaryFile() as stream:
        small, asked = "core.bigFileThreshold=1m", "".join(f"{name}\n" for name in objects)
        git.output(root, git.run(root, "-c", small, "cat-file", "--batch", input=asked, stdout=stream, timeout=600))
        stream.seek(0)
        for name in objects:
            size = int(stream.readline().split()[2])
            end = stream.tell() + size
            for chunk in _pieces(stream, end):
                yield name, chunk if name in sizes else chunk.partition(b"\n\n")[2]
            stream.seek(end + 1)


def _pieces(stream: IO[bytes], end: int) -> Iterator[bytes]:
    chunk = stream.read(min(MIB, end - stream.tell()))
    if chunk.startswith((b"\xff\xfe", b"\xfe\xff")):
        chunk = chunk.decode("utf-16", "replace").encode()
    while chunk and not diffs.is_binary(chunk[:8000].decode(errors="surrogateescape")):
        yield chunk
        more = stream.read(min(MIB, end - stream.tell()))
        chunk = more and chunk[-_OVERLAP:] + more


def _new(root: Path, start: str, found: list[tuple[str, bytes, str]]) -> list[tuple[str, bytes, str]]:
    """Leave out what the base holds already. A value of several lines is known by its longest."""
    longest = {value: os.fsdecode(max(value.splitlines(), key=len)) for _, value, _ in found}
    if not longest:
        return []
    search = ("grep", "--text", "--fixed-strings", "--only-matching", "-h", "--no-color", "--no-line-number")
    asked = "".join(f"{line}\n" for line in longest.values())
    public = git.run(root, *search, "--no-column", "-f", "-", start, "--", input=asked, timeout=300).stdout
    return [each for each in found if longest[each[1]] not in public]


def _same_as_copies(root: Path, copies: Sequence[str], sizes: Mapping[str, int]) -> dict[str, str]:
    """Find the blobs that are one of the copied files under another name."""
    same, algorithm = {}, "sha1" if len(next(iter(sizes), "")) == 40 else "sha256"
    for name in copies:
        path = root / name
        if path.is_file() and 0 < (size := path.stat().st_size) <= MIB and size in sizes.values():
            same[hashlib.new(algorithm, b"blob %d\0" % size + path.read_bytes()).hexdigest()] = name
    return {blob: name for blob, name in same.items() if blob in sizes}


def removed_on_request(root: Path, past: History, earlier: Sequence[str]) -> str:
    """Name a file that the commits add, that a head which was reported before had, and that this one has not."""
    others = [head for head in dict.fromkeys(earlier) if head != past.head and git.commit_of(root, head)]
    gone = {
        path for head in others for path, each in diffs.changed_paths(root, head, past.head).items() if not each.new
    }
    if not gone:
        return ""
    asked = "".join(f"{commit}\n" for commit in past.commits)
    options = ("--stdin", "-r", "-z", "-c", "--name-only", "--no-commit-id", "--no-renames", "--diff-filter=A")
    added = git.output(root, git.run(root, "diff-tree", *options, input=asked, timeout=300)).split("\0")
    return min(gone.intersection(added), default="")
