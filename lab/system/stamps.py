"""Detect whether a file has changed, without reading it."""

import os
from contextlib import suppress
from pathlib import Path

COARSEST_TICK = 2
"""Seconds. Two writes this close together may leave the same times on a file."""
_FINE_TICK = 0.05  # On a file system whose times have fractions, they follow the kernel's clock tick.

Stamp = tuple[int, int, int, int, int]
"""A file's inode, mode, size, mtime and ctime. No program can set the ctime back."""
INODE, MODE, MTIME, CTIME = 0, 1, 3, 4
MISSING: Stamp = (0, 0, 0, 0, 0)


def stamp_of(path: str) -> Stamp:
    """Return the stamp of what `path` leads to, or MISSING if that cannot be looked at."""
    try:
        return stamp_from(os.stat(path))
    except OSError:
        return MISSING


def stamp_from(info: os.stat_result) -> Stamp:
    return info.st_ino, info.st_mode, info.st_size, info.st_mtime_ns, info.st_ctime_ns


def is_older(stamp: Stamp, moment: float) -> bool:
    """Whether the file last changed so long before the wall time `moment` that any later write alters its stamp."""
    tick = _FINE_TICK if stamp[CTIME] % 10**7 else COARSEST_TICK
    return stamp != MISSING and stamp[CTIME] / 1e9 < moment - tick


def modified_at(path: Path | str) -> float | None:
    with suppress(OSError):
        return os.lstat(path).st_mtime
    return None
