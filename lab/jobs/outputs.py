"""Which untracked files a job wrote in its worktree, so that prune can tell them from a person's."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from lab.errors import OverseerError
from lab.roots import is_git_top
from lab.system import git
from lab.system.files import read_record, write_record

_RECORD = "outputs.json"


def stamp(path: Path | str) -> str:
    """Return a value that any write to the file changes."""
    info = os.lstat(path)  # Not ctime, which deleting another hard link moves.
    return f"{info.st_ino} {info.st_mode} {info.st_size} {info.st_mtime_ns}"


@contextmanager
def recording(job_folder: Path, worktree: Path) -> Iterator[None]:
    """Record each untracked file's stamp before and after the block, if they differ.

    A failure to look does not fail the job: its files are then kept, as a person's would be.
    """
    before = None
    with suppress(OverseerError, OSError):
        before = _untracked(worktree) if is_git_top(worktree) else None
    yield
    if before is None:
        return
    with suppress(OverseerError, OSError):
        after = _untracked(worktree)
        written = {path: (before.get(path), now) for path, now in after.items() if before.get(path) != now}
        if written:
            write_record(job_folder / _RECORD, {"files": written})


def made_by(job_folders: Iterable[Path]) -> set[tuple[str, str]]:
    """The path and stamp of each file that these jobs, oldest first, made and that nothing else wrote in between."""
    made: set[tuple[str, str]] = set()
    for folder in job_folders:
        with suppress(OverseerError):  # A record that a power cut emptied proves nothing.
            files = (read_record(folder / _RECORD) or {}).get("files", {})
            made |= {(path, now) for path, (before, now) in files.items() if not before or (path, before) in made}
    return made


def _untracked(worktree: Path) -> dict[str, str]:
    stamps = {}
    for path in filter(None, git.git(worktree, "ls-files", "--others", "-z", timeout=300).split("\0")):
        for file in _files_below(worktree, path) if path.endswith("/") else (path,):
            with suppress(FileNotFoundError):
                stamps[file] = stamp(f"{worktree}/{file}")
    return stamps


def _files_below(worktree: Path, top: str) -> Iterator[str]:
    """Git lists a nested checkout, such as a dependency that was cloned, by its folder alone."""
    for folder, folders, files in os.walk(worktree / top):
        links = (name for name in folders if os.path.islink(f"{folder}/{name}"))
        yield from (f"{folder}/{name}".removeprefix(f"{worktree}/") for name in (*files, *links))
