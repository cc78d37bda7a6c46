"""Telling from file metadata alone whether watched folders have changed."""

import os
import stat
from collections.abc import Iterable
from typing import NamedTuple

from observe.reading import Watch

COARSEST_TICK = 2
"""Seconds. Two writes this close together may leave the same times on a file."""


class Spot(NamedTuple):
    folder: str
    recursive: bool
    nearest: str
    """The folder itself, or else the nearest one above it that exists."""


class Survey(NamedTuple):
    fingerprint: int
    changed_at: float
    """By ctime, which no program can set back."""


def ignored(path: str) -> bool:
    """What changes merely because we look: our own folder, and the files that SQLite makes for any reader."""
    ours = "/overseer/eyes/" in f"{path}/" or "/.ace-local/overseer/logs/" in f"{path}/"
    return "/.ace-local/overseer/" in path and (ours or path.endswith(("-wal", "-shm")))


def locate(watches: Iterable[Watch]) -> frozenset[Spot]:
    folders = {(os.path.realpath(watch.folder), watch.recursive) for watch in watches}
    return frozenset(Spot(folder, recursive, _nearest(folder)) for folder, recursive in folders)


def survey(spots: Iterable[Spot], files: Iterable[str] = ()) -> Survey:
    """Links are followed, which file events do not do."""
    found: list[object] = []
    newest = 0
    folders = [(spot.folder, spot.recursive) for spot in spots]
    entered = set()

    def look(path: str) -> os.stat_result | None:
        nonlocal newest
        try:
            info = os.stat(path)
        except OSError as error:
            found.append((path, error.errno))
            return None
        # A folder's own times move with every lock file that comes and goes in it.
        times = () if stat.S_ISDIR(info.st_mode) else (info.st_size, info.st_mtime_ns, info.st_ctime_ns)
        found.append((path, info.st_ino, info.st_mode, times))
        newest = max(newest, info.st_ctime_ns)
        return info

    for path in files:
        look(path)
    while folders:
        folder, recursive = folders.pop()
        try:
            names = os.listdir(folder)
        except OSError as error:
            found.append((folder, error.errno))
            continue
        for name in names:
            if ignored(path := f"{folder}/{name}"):
                continue
            info = look(path)
            if recursive and info and stat.S_ISDIR(info.st_mode) and (info.st_dev, info.st_ino) not in entered:
                entered.add((info.st_dev, info.st_ino))
                folders.append((path, True))
    return Survey(hash(frozenset(found)), newest / 1e9)


def changed_since(spots: Iterable[Spot], since: float) -> bool:
    """It errs towards yes."""
    spots = list(spots)
    moved = any(_nearest(spot.folder) != spot.nearest for spot in spots)
    tops = [spot.folder for spot in spots if spot.folder == spot.nearest]
    return moved or survey(spots, tops).changed_at >= since - 0.02


def _nearest(folder: str) -> str:
    while not os.path.isdir(folder):
        folder = os.path.dirname(folder)
    return folder
