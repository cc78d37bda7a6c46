"""Finding the folders to watch, and telling from file metadata alone whether they have changed."""

import os
import stat
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from lab.system.stamps import CTIME, INODE, MODE, Stamp, stamp_of
from observe.reading import Watch

BATCH_SECONDS = 0.09
"""How long file events are gathered, so that the writes of one save are seen together."""
_STATE = "/.ace-local/overseer/"


class WatchedFolder(NamedTuple):
    folder: str
    nearest: str
    """The folder itself, or else the nearest one above it that exists."""
    skip: frozenset[str] = frozenset()
    """The names in it that hold only finished work."""


class FileEvent(NamedTuple):
    path: str
    comes_or_goes: bool
    """Whether it was made, moved or deleted, and not only written to."""


Events = Iterable[FileEvent]


class Survey(NamedTuple):
    fingerprint: int
    changed_at: float
    """By ctime, which no program can set back."""
    stamps: Mapping[str, Stamp] = {}
    """While these all hold, so does the fingerprint. Checking them takes no listing."""


def ignored(path: str) -> bool:
    """Whether a path changes merely because the eyes look: their folder, the logs, and SQLite's side files."""
    ours = "/overseer/eyes/" in f"{path}/" or "/.ace-local/overseer/logs/" in f"{path}/"
    return _STATE in path and (ours or path.endswith(("-wal", "-shm")))


def locate(watches: Iterable[Watch]) -> frozenset[WatchedFolder]:
    """Return each folder that the watches cover now, by its real path."""
    found = set()
    for watch in watches:
        folder = os.path.realpath(watch.folder)
        skip = _names_by_folder(watch.skip) if watch.skip else {}
        found.add(WatchedFolder(folder, _nearest(folder), skip.get(str(watch.folder), frozenset())))
        for path, real in _folders_below(watch, folder) if watch.recursive else ():
            found.add(WatchedFolder(real, real, skip.get(path, frozenset())))
    return frozenset(found)


@lru_cache(maxsize=256)
def _names_by_folder(paths: frozenset[str]) -> dict[str, frozenset[str]]:
    names = defaultdict(list)
    for path in paths:
        folder, _, name = path.rpartition("/")
        names[folder].append(name)
    return {folder: frozenset(each) for folder, each in names.items()}


def _folders_below(watch: Watch, real_top: str) -> Iterator[tuple[str, str]]:
    """Yield the path and real path of each folder in a watch. A link is followed unless it leads above the top."""
    left, seen = [(str(watch.folder), real_top)], {real_top}
    while left:
        folder, real = left.pop()
        with suppress(OSError), os.scandir(folder) as entries:  # The source's own read reports what is unreadable.
            for entry in entries:
                if entry.path in watch.skip or not _is_folder(entry):
                    continue
                target = os.path.realpath(entry.path) if entry.is_symlink() else f"{real}/{entry.name}"
                if target not in seen and not real_top.startswith(target.rstrip("/") + "/"):
                    seen.add(target)
                    left.append((entry.path, target))
                    yield entry.path, target


def _is_folder(entry: os.DirEntry[str]) -> bool:
    return os.path.isdir(entry.path) if entry.is_symlink() else entry.is_dir()


def survey(folders: Iterable[WatchedFolder], files: Iterable[str] = ()) -> Survey:
    """Look at the folders' entries and at `files`. Links are followed, which file events do not do."""
    stamps = {path: stamp_of(path) for path in files}
    found: list[object] = list(stamps.items())
    for watched in folders:
        stamps[watched.folder] = stamp_of(watched.folder)
        try:
            names = set(os.listdir(watched.folder)) - watched.skip
        except OSError as error:
            found.append((watched.folder, error.errno))
            continue
        for path in (f"{watched.folder}/{name}" for name in names):
            if ignored(path):
                continue
            stamp = stamp_of(path)
            if stat.S_ISDIR(stamp[MODE]):  # A folder's own times move with every lock file that comes and goes in it.
                found.append((path, stamp[INODE], stamp[MODE]))
            else:
                found.append((path, stamp))
                stamps[path] = stamp
    newest = max((stamp[CTIME] for stamp in stamps.values()), default=0)
    return Survey(hash(frozenset(found)), newest / 1e9, stamps)


def changed_since(folders: Collection[WatchedFolder], since: float) -> bool:
    """Whether anything in the folders may have changed after the wall time `since`. It errs towards yes."""
    moved = any(_nearest(watched.folder) != watched.nearest for watched in folders)
    return moved or survey(folders).changed_at >= since - 0.02


def _nearest(folder: str) -> str:
    while not os.path.isdir(folder):
        folder = os.path.dirname(folder)
    return folder


def and_above(folder: str) -> Iterator[str]:
    """Yield a folder and each one above it."""
    while folder not in ("", "/"):
        yield folder
        folder = folder.rpartition("/")[0]
    yield "/"
