"""An index of files that seldom change, so that a reader can use a summary and not open them.

It is a cache, one for each indexed folder. An entry holds for as long as the stamps of its files do.
"""

import hashlib
import marshal
import math
import os
import sys
import threading
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from lab.system.files import write_whole
from lab.system.stamps import is_older, stamp_of

Derived = TypeVar("Derived")

Summary = Sequence[Any]
"""What is remembered of one file, as plain values."""
Entry = tuple[dict[str, int], dict[str, Summary]]
"""For a file or a folder: the hash of each stamp in it, and each file's summary. Keys are suffixes of its path."""

FINISHED = "finished"
"""The kind of index that holds only finished work."""
_LARGEST_FOLDER = 100
_STAMPS_EACH = 2  # A usual entry is a folder with one file.


class Entries:
    """One state of an index. It never changes, so what is derived from it is computed once."""

    def __init__(self, by_path: dict[str, Entry]) -> None:
        self.by_path = by_path
        self._derived: dict[str, Any] = {}

    def summaries(self) -> Iterator[tuple[str, Summary]]:
        """Yield the path and summary of each indexed file."""
        return ((path + rest, summary) for path, entry in self.by_path.items() for rest, summary in entry[1].items())

    @cached_property
    def values(self) -> list[Summary]:
        return [summary for _, summaries in self.by_path.values() for summary in summaries.values()]

    @cached_property
    def paths(self) -> frozenset[str]:
        return frozenset(self.by_path)

    def derive(self, name: str, compute: Callable[["Entries"], Derived]) -> Derived:
        if name not in self._derived:
            self._derived[name] = compute(self)
        result: Derived = self._derived[name]
        return result


class Index:
    def __init__(self, top: str, version: str, kind: str) -> None:
        """`version` names the format of the summaries and all else that they depend on."""
        self.top, self.version, self.kind, self.lock = top, version, kind, threading.RLock()
        self.entries = self._saved = Entries({})
        self._next = int.from_bytes(os.urandom(4))  # So that short-lived processes do not all check the same part.
        with suppress(OSError, EOFError, TypeError, ValueError):
            about, checksum, entries = marshal.loads(self._file().read_bytes())  # Several times as quick as JSON.
            if about == self._about() and checksum == zlib.crc32(entries):
                self.entries = self._saved = Entries(marshal.loads(entries))

    def recheck(self, limit: float = math.inf) -> None:
        """Drop the entries whose files have changed. With a `limit`, check only about so many paths."""
        with self.lock:
            entries = self.entries.by_path
            paths = self._due(int(limit) // _STAMPS_EACH) if len(entries) * _STAMPS_EACH > limit else entries
            stamps = ((path, path + rest, was) for path in paths for rest, was in entries[path][0].items())
            self.change(drop={path for path, inner, was in stamps if hash(stamp_of(inner)) != was})

    def _due(self, count: int) -> list[str]:
        """Choose the entries to check next: a fifth of them those indexed last, and the others in turn."""
        every = self.entries.derive("in order", lambda known: list(known.by_path))
        newest, start = every[len(every) - count // 5 :], self._next % len(every)
        self._next = start + count - len(newest)
        return newest + every[start : self._next] + every[: max(0, self._next - len(every))]

    def change(self, drop: Collection[str] = (), add: Mapping[str, Entry] | None = None) -> None:
        with self.lock:
            if drop or add:
                kept = {path: entry for path, entry in self.entries.by_path.items() if path not in drop}
                self.entries = Entries({**kept, **(add or {})})

    def save(self) -> None:
        with self.lock, suppress(OSError):  # It only saves time.
            if self.entries is not self._saved:
                self._saved = self.entries
                self._file().parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                entries = marshal.dumps(self.entries.by_path)
                write_whole(self._file(), marshal.dumps((self._about(), zlib.crc32(entries), entries)))

    def add_files(
        self, new: Mapping[str, Summary], others: Iterable[str], is_item: Callable[[str], bool], read_at: float
    ) -> set[str]:
        """Index files that were read after the time `read_at`. Return those taken: a file written just now is not.

        An item's own folder becomes one entry if none of the `others`, the files that stay unindexed, lies in it.
        """
        known = {**dict(self.entries.summaries()), **new}
        busy = {folder for path in others for folder in self._folders_above(path)}
        owned = {os.path.dirname(path) for path in known} - busy
        added: dict[str, Entry] = {}
        for path in new:
            above = (folder for folder in self._folders_above(path) if not os.path.basename(folder).startswith("_"))
            for each in (*reversed([folder for folder in above if folder in owned]), path):
                entry = added.get(each) or _entry(each, known, is_item, read_at)
                if entry:
                    added[each] = entry
                    break
        every = (*self.entries.by_path, *added)
        inside = {path for path in every if not added.keys().isdisjoint(self._folders_above(path))}
        self.change(inside, {path: entry for path, entry in added.items() if path not in inside})
        return {path + rest for path, entry in added.items() for rest in entry[1]}

    def _folders_above(self, path: str) -> Iterator[str]:
        """Yield the folders between `path` and the top, innermost first."""
        path = path.rpartition("/")[0]
        while len(path) > len(self.top):
            yield path
            path = path.rpartition("/")[0]

    def _about(self) -> tuple[str, str, str]:
        return self.top, self.version, sys.version

    def _file(self) -> Path:
        import platformdirs

        name = hashlib.sha256(os.fsencode(self.top)).hexdigest()[:16]
        return platformdirs.user_cache_path("overseer") / "indexes" / f"{name}-{self.kind}.index"


def _entry(top: str, known: Mapping[str, Summary], is_item: Callable[[str], bool], read_at: float) -> Entry | None:
    """Return the entry for a file or folder, or None if any of it is unknown or may have changed since `read_at`."""
    try:
        paths = list(islice(_tree(top, is_item), _LARGEST_FOLDER))
    except OSError:
        return None
    stamps = {path: stamp_of(path) for path in paths}
    files = [path for path in paths if not os.path.isdir(path)]
    if len(paths) == _LARGEST_FOLDER or any(path not in known for path in files):
        return None
    if not all(is_older(stamp, read_at) for stamp in stamps.values()) or any(map(os.path.islink, paths[1:])):
        return None
    hashes = {path[len(top) :]: hash(stamp) for path, stamp in stamps.items()}
    return hashes, {path[len(top) :]: known[path] for path in files}


def _tree(top: str, is_item: Callable[[str], bool]) -> Iterator[str]:
    """Yield `top`, and the folders, links and items' files below it."""
    yield top
    with suppress(NotADirectoryError), os.scandir(top) as entries:
        for entry in entries:
            if entry.name[0] == ".":
                continue
            if entry.is_dir(follow_symlinks=False):
                yield from _tree(entry.path, is_item)
            elif entry.is_symlink() or is_item(entry.name.lower()):
                yield entry.path


_indexes: dict[tuple[str, str], Index] = {}


def index_of(top: str, version: str, kind: str = FINISHED) -> Index:
    """Return the index of the folder `top`, which a process loads once."""
    index = _indexes.get((top, kind))
    if not index or index.version != version:
        index = _indexes[top, kind] = Index(top, version, kind)
    return index


def is_loaded(top: str) -> bool:
    return (top, FINISHED) in _indexes


def indexes_in(folder: Path) -> list[Index]:
    """Return the indexes of finished work that this process has loaded for `folder` and the folders below it."""
    loaded = list(_indexes.values())
    return [index for index in loaded if index.kind == FINISHED and f"{index.top}/".startswith(f"{folder}/")]
