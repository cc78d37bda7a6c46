"""Carrying the checkout's uncommitted task edits across a merge that changes the same files.

Overseer sets a task's status in the main checkout and commits nothing. If the worker also edits that task, as
Backlog.md tells agents to, git refuses the merge. But git leaves a file alone if its index entry is already the
incoming version. So that version is staged, and the file gets both sets of changes. No edit is ever only in memory.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from lab.errors import OverseerError
from lab.formats import editing, frontmatter
from lab.system import git
from lab.system.files import read_bytes, unix_lines
from lab.system.git import Entry
from lab.tasks import stores
from lab.tasks.backlog import quote_handles
from lab.tasks.changes import hold_tasks, uncommitted_files

_BOOKKEEPING = ("status", "updated_date")


@dataclass(frozen=True)
class _Carried:
    path: str
    new_path: str
    """Differs from `path` if the incoming commit renames or archives the task."""
    staged: Entry | None
    incoming: Entry
    before: str
    after: str


@contextmanager
def carrying_task_edits(root: Path, checkout: Path, commit: str) -> Iterator[None]:
    """Wrap the fast-forward of `checkout` to `commit`. If it raises, the files and the index are put back.

    A file whose edits conflict with the incoming ones is left for git to refuse.
    """
    carried: list[_Carried] = []
    try:
        with hold_tasks(root):
            for each in list(_plan(root, checkout, commit)):
                _stage(checkout, {each.path: None, each.new_path: each.incoming})
                carried.append(each)
                _rewrite(checkout, each.path, each.new_path, each.after)
        yield
    except (OverseerError, OSError):
        with hold_tasks(root):
            merged = git.is_ancestor(checkout, commit, "HEAD")
            for each in () if merged else carried:
                _stage(checkout, {each.new_path: None, each.path: each.staged})
                if _read(checkout / each.new_path) == each.after:
                    _rewrite(checkout, each.new_path, each.path, each.before)
        raise


def _plan(root: Path, checkout: Path, commit: str) -> Iterator[_Carried]:
    folders = [f":(literal){folder.relative_to(root)}" for store in stores(False) for folder in store.folders(root)]
    changed = git.listed(checkout, "diff-tree", "-r", "--name-only", "HEAD", commit, "--", *folders)
    paths = [path for path in changed if any(store.holds(path) for store in stores(False))]
    if not paths:
        return
    states, staged = uncommitted_files(checkout, folders), git.index_entries(checkout, *folders)
    committed, incoming = (git.tree_entries(checkout, tree, *folders) for tree in ("HEAD", commit))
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
                after = _merged_text(checkout, ancestor, before, _blob(checkout, incoming[new_path]))
                if after is not None:
                    yield _Carried(path, new_path, staged.get(path), incoming[new_path], before, after)


def _merged_text(checkout: Path, ancestor: str | None, ours: str, theirs: str) -> str | None:
    """Apply our status and other edits to `theirs`. Return None if they conflict, as any do with no ancestor."""
    line_end, ours, theirs = editing.line_end(ours), unix_lines(ours), unix_lines(theirs)
    edited, original = (
        editing.set_fields(text, "", dict.fromkeys(_BOOKKEEPING), quote_handles)
        for text in (ours, theirs if ancestor is None else unix_lines(ancestor))
    )
    if edited != original:
        merged = None if ancestor is None else git.merge_file(checkout, *map(str.encode, (edited, original, theirs)))
        if merged is None:
            return None
        theirs = merged.decode()
    status = frontmatter.parse(ours, "", quote_handles).text("status")
    return editing.set_fields(theirs, "", {"status": status}, quote_handles).replace("\n", line_end)


def _stage(checkout: Path, entries: Mapping[str, Entry | None]) -> None:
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


def _blob(checkout: Path, entry: Entry) -> str:
    return git.blob(checkout, entry.blob).decode()


def _id(text: str) -> str:
    return frontmatter.parse(unix_lines(text), "", quote_handles).text("id").lower()
