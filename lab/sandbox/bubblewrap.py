"""Turning a list of mounts into a bubblewrap command, and finding out whether one starts on this machine."""

import os
import shutil
import subprocess
import sys
from collections.abc import Collection, Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple

from lab.system.commands import run_command
from lab.text import one_line

# As root, a read-only mount can be made writable again unless every capability is dropped.
_ISOLATED = ("--die-with-parent", "--unshare-user", "--unshare-pid", "--unshare-ipc", "--cap-drop", "ALL")
_OPTIONS = {
    "read": "--ro-bind-try",
    "write": "--bind-try",
    "scratch": "--tmpfs",
    "link": "--symlink",
    "copy": "--ro-bind-data",
}
_SYSTEM = ("--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc")


class Mount(NamedTuple):
    kind: Literal["read", "write", "scratch", "link", "copy"]
    """A `scratch` folder starts empty, and vanishes. The keeper deletes the source of a `copy`."""
    path: Path
    source: Path | str | None = None
    """What appears at `path`, if that is not the same path outside. For a link, its target."""


def command(mounts: Iterable[Mount], hidden: Collection[Path]) -> list[str]:
    """Return the words to put before a program, which further options may follow.

    Of two mounts at one path the later counts, and a deeper one covers one above it.
    Each of the `hidden` paths that a mount would show is covered in turn.
    """
    by_path = {mount.path: mount for mount in mounts}
    for path, mount in list(by_path.items()):  # Bubblewrap refuses to mount on a link that is there already.
        if mount == Mount("read", path) and is_shown(path.parent, by_path) and path.is_symlink():
            del by_path[path]
    for path in sorted(filter(os.path.exists, hidden)):
        if path not in by_path and is_shown(path, by_path) and not path.is_symlink():
            by_path[path] = Mount("scratch", path) if path.is_dir() else Mount("read", path, os.devnull)
    words = [word for _, mount in sorted(by_path.items()) for word in _options(mount)]
    return [shutil.which("bwrap") or "bwrap", *_ISOLATED, *_SYSTEM, *words]


def is_shown(path: Path, by_path: dict[Path, Mount]) -> bool:
    """Whether what is at `path` outside can be seen inside."""
    nearest = next((by_path[each] for each in (path, *path.parents) if each in by_path), None)
    return nearest is None or (nearest.kind != "scratch" and nearest.source is None)


def _options(mount: Mount) -> Iterator[str]:
    yield _OPTIONS[mount.kind]
    if mount.kind != "scratch":
        yield str(mount.source or mount.path)
    yield str(mount.path)


def problem() -> str:
    """Start a sandbox, and say why that failed. Return an empty string if it worked."""
    if sys.platform != "linux":
        return "bubblewrap runs only on Linux"
    program = shutil.which("bwrap")
    return _problem_of(program) if program else "bubblewrap is not installed"


@cache
def _problem_of(program: str) -> str:
    try:
        done = run_command([program, *_ISOLATED, *_SYSTEM, "/bin/sh", "-c", ":"], timeout=30, errors="replace")
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"bubblewrap does not start: {error}"
    return f"bubblewrap does not start: {one_line(done.stderr, 300)}" if done.returncode else ""
