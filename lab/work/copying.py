"""Bringing the files that `work.copy` names from the main checkout into a worktree."""

import os
import shutil
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from lab.errors import OverseerError
from lab.system import git
from lab.work import Work
from lab.work.checkout import file_digest, is_our_copy, link_digest


@dataclass(frozen=True)
class Copy:
    source: Path
    link: str | None = None
    """If the copy is to be a symbolic link, what it points to."""

    @property
    def digest(self) -> str:
        return file_digest(self.source) if self.link is None else link_digest(self.link)


def matches(root: Path, patterns: Sequence[str]) -> list[str]:
    """The files and folders that the patterns name, from the project's top."""
    return sorted({str(match.relative_to(root)) for pattern in patterns for match in root.glob(pattern)})


def plan(root: Path, work: Work, names: Collection[str]) -> dict[str, Copy]:
    """The copies to make for these matches: what the worktree lacks, and untouched copies whose source has changed."""
    if not names:
        return {}
    # A tracked file that is missing was deleted by a coworker.
    tracked = set(git.git(work.worktree, "ls-tree", "-rz", "--name-only", work.base_commit or "HEAD").split("\0"))
    return {
        name: copy for name, copy in wanted(root, work.worktree, tracked, names).items() if _is_due(work, name, copy)
    }


def wanted(root: Path, checkout: Path, tracked: Collection[str], names: Collection[str]) -> dict[str, Copy]:
    """All the copies that a checkout with these `tracked` files is to have."""
    found: dict[str, Copy] = {}
    for name in names:
        found |= _copies(root, checkout, name, names)
    links = {name for name, copy in found.items() if copy.link is not None}
    return {
        name: copy for name, copy in sorted(found.items()) if name not in tracked and links.isdisjoint(_parents(name))
    }


def apply(worktree: Path, copies: Mapping[str, Copy]) -> None:
    """Make the copies. Each copy appears whole, or not at all."""
    for name, copy in copies.items():
        target = worktree / name
        if not target.parent.resolve().is_relative_to(worktree.resolve()):
            raise OverseerError(f"{name} cannot be copied: a link in {worktree} leads out of it", "Remove the link")
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".{target.name}.overseer-copy")
        draft.unlink(missing_ok=True)
        if copy.link is None:
            shutil.copy2(copy.source, draft)
        else:
            draft.symlink_to(copy.link)
        draft.replace(target)


def _copies(root: Path, worktree: Path, name: str, names: Collection[str]) -> Iterator[tuple[str, Copy]]:
    """Yield the copies for one match.

    A link stays a link, unless `work.copy` names it directly and the worktree will not have its target.
    """

    def link_for(source: Path) -> str | None:
        """What a copy of this link must say to reach the same file in the worktree; None if that is not there."""
        written = os.readlink(source)
        target = Path(os.path.normpath(source.parent / written))
        if not target.is_relative_to(root):
            return None
        inside = str(target.relative_to(root))
        copied = any(each in names for each in (inside, *_parents(inside)))
        if not (copied or os.path.lexists(worktree / inside) or not os.path.lexists(target)):
            return None
        return os.path.relpath(target, source.parent) if os.path.isabs(written) else written

    top = root / name
    link = link_for(top) if top.is_symlink() else None
    if link is not None or top.is_file():
        yield name, Copy(top, link)
        return
    for folder, folders, files in os.walk(top):
        for source in (Path(folder, each) for each in (*files, *folders)):
            if source.is_symlink():
                link = link_for(source) or os.path.join(os.path.realpath(folder), os.readlink(source))
                yield str(source.relative_to(root)), Copy(source, link)
            elif source.is_file():
                yield str(source.relative_to(root)), Copy(source)


def _parents(name: str) -> Iterator[str]:
    return (name[:index] for index, character in enumerate(name) if character == "/")


def _is_due(work: Work, name: str, copy: Copy) -> bool:
    try:
        present = (work.worktree / name).lstat()
    except FileNotFoundError:
        return True
    except NotADirectoryError:
        return False
    if name not in work.copies:
        return False
    if copy.link is None:
        source = copy.source.stat()
        if (source.st_size, source.st_mtime_ns) == (present.st_size, present.st_mtime_ns):
            return False
    return is_our_copy(work, name) and copy.digest != work.copies[name]
