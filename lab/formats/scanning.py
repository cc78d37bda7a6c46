"""Read every file of one kind under a folder, telling what could not be read from what does not exist."""

import errno
import os
import re
import time
from collections.abc import Callable, Container, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Generic, Protocol, TypeVar

from lab.errors import OverseerError, describe
from lab.formats.frontmatter import LIMIT
from lab.system.files import read_bytes

if TYPE_CHECKING:
    from lab.formats.file_index import Entries, Index, Summary


class _FromFile(Protocol):
    @property
    def path(self) -> str: ...


Item = TypeVar("Item")
FileItem = TypeVar("FileItem", bound=_FromFile)
_ID_LINE = re.compile(rb"""^id:[ \t]*["']?([\w.-]+)""", re.MULTILINE | re.IGNORECASE)


@dataclass(frozen=True)
class Invalid:
    path: str
    error: OverseerError
    ids: frozenset[str]
    """The ids that this file may have. Their state is unknown while it is invalid."""


@dataclass
class Scan(Generic[Item]):
    items: list[Item] = field(default_factory=list)
    invalid: list[Invalid] = field(default_factory=list)
    unseen: list[str] = field(default_factory=list)
    """An error for each folder that could not be listed. If there is any, items that were not found may still exist."""
    passed: list[str] = field(default_factory=list)
    """The `known` files and folders that were found, and not read."""

    def add(self, other: "Scan[Item]") -> None:
        self.items += other.items
        self.invalid += other.invalid
        self.unseen += other.unseen


def scan(
    top: str,
    wanted: Callable[[str], bool],
    read: Callable[[str], Item],
    id_of: Callable[[str], str],
    skip: str = "",
    known: Container[str] = (),
    glob: str = "",
) -> Scan[Item]:
    """`read` each file under `top` whose lower-case name is `wanted`, but not what is `known` or under `skip`.

    With a `glob`, only the files directly in `top` whose names match it count.
    """
    for _ in range(3):  # A file that moves during a walk may be missed in both places, so walk again.
        found: Scan[Item] = Scan()
        with suppress(FileNotFoundError):
            for path in sorted(_walk(top, wanted, skip, known, glob, found)):
                try:
                    found.items.append(read(path))
                except OverseerError as error:
                    found.invalid.append(_invalid(path, error, id_of))
                except OSError as error:
                    if error.errno == errno.ENOENT and not os.path.islink(path):
                        raise
                    remedy = "Fix or remove the link" if os.path.islink(path) else "Check its permissions"
                    failure = OverseerError(f"cannot be read: {error.strerror}", remedy, path=path)
                    found.invalid.append(_invalid(path, failure, id_of))
            return found
    found.unseen.append(f"{top}: files kept moving while it was read.")
    return found


def scan_unindexed(
    index: "Index",
    wanted: Callable[[str], bool],
    scan_all_but: Callable[[Container[str]], Scan[FileItem]],
    summarise: Callable[[Sequence[FileItem]], Mapping[str, "Summary"]],
) -> tuple[Scan[FileItem], "Entries"]:
    """Scan what the index lacks, and index the items that `summarise` covers. Return the others, and the index."""
    with index.lock:
        began, known = time.time(), index.entries.by_path
        found = scan_all_but(known)
        if len(found.passed) < len(known):
            index.change(drop=known.keys() - found.passed)
        new = summarise(found.items)
        if new:
            others = [item.path for item in found.items if item.path not in new] + [bad.path for bad in found.invalid]
            taken = index.add_files(new, others, wanted, began)
            found.items = [item for item in found.items if item.path not in taken]
        index.save()
        return found, index.entries


def duplicates(ids: Mapping[str, str]) -> list[Invalid]:
    """Mark as invalid every file that claims the same id. `ids` maps each path to that id."""
    first, second, *_ = ids
    found = []
    for path, name in ids.items():
        remedy = f"Change the id here or in {second if path == first else first}"
        error = OverseerError(f"another file also has the id '{name}'", remedy, path=path)
        found.append(Invalid(path, error, frozenset([name])))
    return found


def _invalid(path: str, error: OverseerError, id_of: Callable[[str], str]) -> Invalid:
    ids = {id_of(path)}
    with suppress(OverseerError, OSError):
        if line := _ID_LINE.search(read_bytes(path, LIMIT)):
            ids.add(line[1].decode())
    return Invalid(path, error, frozenset(ids))


def _walk(
    top: str, wanted: Callable[[str], bool], skip: str, known: Container[str], glob: str, found: Scan[Item]
) -> list[str]:
    if _absent(top, found.unseen):
        return []
    files, folders, trees = [], [top], [os.path.realpath(top) + "/"]
    while folders:
        links = []
        try:
            with os.scandir(folders.pop()) as entries:
                for entry in entries:
                    if entry.name[0] == "." or entry.path == skip:  # Editors' locks and our temp files are hidden.
                        continue
                    if glob and (not fnmatchcase(entry.name, glob) or entry.is_dir(follow_symlinks=False)):
                        continue
                    if entry.path in known:
                        found.passed.append(entry.path)
                    elif entry.is_dir(follow_symlinks=False):
                        folders.append(entry.path)
                    elif wanted(entry.name.lower()):
                        files.append(entry.path)
                    elif entry.is_symlink():
                        links.append(entry.path)
        except FileNotFoundError:
            raise
        except OSError as error:
            found.unseen.append(describe(error))
        folders += [link for link in sorted(links) if _leads_somewhere_new(link, trees, found.unseen)]
    return files


def _absent(top: str, unseen: list[str]) -> bool:
    try:
        os.stat(top)
    except (FileNotFoundError, NotADirectoryError):
        while not os.path.lexists(top):
            top = os.path.dirname(top) or "."
        if not os.path.exists(top):
            unseen.append(f"{top}: a link to a folder that is missing.")
        return True
    except OSError as error:
        unseen.append(describe(error))
        return True
    return False


def _leads_somewhere_new(link: str, trees: list[str], unseen: list[str]) -> bool:
    """Whether `link` leads to a folder neither inside nor above any of `trees`. If so, it is added to them."""
    try:
        os.scandir(link).close()
    except OSError as error:
        if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
            unseen.append(describe(error))
        return False
    target = os.path.realpath(link).rstrip("/") + "/"
    if any(target.startswith(tree) or tree.startswith(target) for tree in trees):
        return False
    trees.append(target)
    return True
