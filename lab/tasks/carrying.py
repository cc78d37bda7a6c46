"""Carrying the checkout's uncommitted task edits across a merge that changes the same files.

Overseer sets a task's status in the main checkout and commits nothing. If the worker also edits that task, as
Backlog.md tells agents to, git refuses the merge. But git leaves a file alone if its index entry is already the
incoming version. So that version is staged, and the file gets both sets of changes. No edit is ever only in memory.
"""

import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from lab.errors import OverseerError
from lab.formats import editing, frontmatter
from lab.roots import make_state_dir
from lab.system import git
from lab.system.files import locked, read_bytes
from lab.tasks import stores
from lab.tasks.backlog import quote_handles

_BOOKKEEPING = ("status", "updated_date")

_Entry = tuple[str, str]
"""A file's mode and blob."""


@dataclass(frozen=True)
class _Carried:
    path: str
    new_path: str
    """Differs from `path` if the incoming commit renames or archives the task."""
    staged: _Entry | None
    incoming: _Entry
    before: str
    after: str


@contextmanager
def carrying_task_edits(root: Path, checkout: Path, commit: str) -> Iterator[None]:
    """Wrap the fast-forward of `checkout` to `commit`. If it raises, the files and the index are put back.

    A file whose edits conflict with the incoming ones is left for git to refuse.
    """
    lock = make_state_dir(root) / "tasks.lock"
    carried: list[_Carried] = []
    try:
        with locked(lock):
            for each in list(_plan(root, checkout, commit)):
                _stage(checkout, {each.path: None, each.new_path: each.incoming})
                carried.append(each)
                _rewrite(checkout, each.path, each.new_path, each.after)
        yield
    except (OverseerError, OSError):
        with locked(lock):
            merged = git.is_ancestor(checkout, commit, "HEAD")
            for each in () if merged else carried:
                _stage(checkout, {each.new_path: None, each.path: each.staged})
                if _read(checkout / each.new_path) == each.after:
                    _rewrite(checkout, each.new_path, each.path, each.before)
        raise


def _plan(root: Path, checkout: Path, commit: str) -> Iterator[_Carried]:
    folders = [f":(literal){folder.relative_to(root)}" for store in stores(False) for folder in store.folders(root)]
    changed = git.git(checkout, "diff-tree", "-r", "-z", "--name-only", "HEAD", commit, "--", *folders)
    paths = [path for path in changed.split("\0") if any(store.holds(path) for store in stores(False))]
    if not paths:
        return
    status = git.git(checkout, "status", "--porcelain", "-z", "-uall", "--no-renames", "--", *folders)
    states = {entry[3:]: entry[:2] for entry in status.split("\0") if entry}
    committed, incoming = (_entries(checkout, "ls-tree", "-r", tree, "--", *folders) for tree in ("HEAD", commit))
    staged = _entries(checkout, "ls-files", "--stage", "--", *folders)
    added = [path for path in paths if path not in committed and not os.path.lexists(checkout / path)]
    for path in paths:
        # A person's staged version that differs from the file would be lost.
        replaceable = staged.get(path) in (committed.get(path), incoming.get(path)) or states.get(path) in ("M ", "A ")
        before = _read(checkout / path) if path in states and replaceable else None
        if before is None:
            continue
        with suppress(OverseerError, UnicodeDecodeError):  # One of the versions is no valid task.
            same_task = (each for each in added if _id(_blob(checkout, incoming[each])) == _id(before) != "")
            new_path = path if path in incoming else next(same_task, None)
            if new_path:
                ancestor = _blob(checkout, committed[path]) if path in committed else None
                after = merged_text(checkout, ancestor, before, _blob(checkout, incoming[new_path]))
                if after is not None:
                    yield _Carried(path, new_path, staged.get(path), incoming[new_path], before, after)


def merged_text(checkout: Path, ancestor: str | None, ours: str, theirs: str) -> str | None:
    """Apply our status and other edits to `theirs`. Return None if they conflict, as any do with no ancestor."""
    line_end, cleared = editing.line_end(ours), dict.fromkeys(_BOOKKEEPING)
    ours, theirs = _unix(ours), _unix(theirs)
    versions = {
        "ours": editing.set_fields(ours, "", cleared, quote_handles),
        "ancestor": editing.set_fields(theirs if ancestor is None else _unix(ancestor), "", cleared, quote_handles),
        "theirs": theirs,
    }
    if versions["ours"] != versions["ancestor"]:
        if ancestor is None:
            return None
        with tempfile.TemporaryDirectory() as folder:
            for name, text in versions.items():
                Path(folder, name).write_bytes(text.encode())
            done = git.run(checkout, "merge-file", "--stdout", *(f"{folder}/{name}" for name in versions))
        if done.returncode:
            return None
        theirs = done.stdout
    status = frontmatter.parse(ours, "", quote_handles).text("status")
    return editing.set_fields(theirs, "", {"status": status}, quote_handles).replace("\n", line_end)


def _entries(checkout: Path, command: str, *args: str) -> dict[str, _Entry]:
    entries = {}
    for line in filter(None, git.git(checkout, command, "-z", *args).split("\0")):
        header, _, path = line.partition("\t")
        mode, second, third = header.split()
        entries[path] = (mode, third if command == "ls-tree" else second)
    return entries


def _stage(checkout: Path, entries: Mapping[str, _Entry | None]) -> None:
    """Set these index entries, and remove those given as None."""
    added = [word for path, entry in entries.items() if entry for word in ("--cacheinfo", ",".join((*entry, path)))]
    removed = [path for path, entry in entries.items() if not entry]
    git.git(checkout, "update-index", "--add", *added, "--force-remove", "--", *removed)


def _rewrite(checkout: Path, path: str, new_path: str, text: str) -> None:
    editing.replace_file(str(checkout / path), text)
    (checkout / new_path).parent.mkdir(parents=True, exist_ok=True)
    (checkout / path).rename(checkout / new_path)


def _read(path: Path) -> str | None:
    try:
        return None if path.is_symlink() else read_bytes(path, frontmatter.LIMIT).decode()
    except (OverseerError, OSError, UnicodeDecodeError):
        return None


def _blob(checkout: Path, entry: _Entry) -> str:
    return git.blob(checkout, entry[1]).decode()


def _id(text: str) -> str:
    return frontmatter.parse(_unix(text), "", quote_handles).text("id").lower()


def _unix(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")
