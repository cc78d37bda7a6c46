"""The flags that a change's own paths and lines call for."""

import os
import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from lab.formats.patterns import matching
from lab.inspection import tests
from lab.repository.diffs import LARGEST, LINK, Changed, Patch
from lab.system import git
from lab.system.files import MIB
from lab.work.flags import Flag

LOCK_FILE = re.compile(r"(^|/)([^/]+\.lock[b]?|[^/]+[-.]lock\.(json|ya?ml|toml)|npm-shrinkwrap\.json|go\.sum)$")
_MARKER = re.compile(r"(<{7}|>{7})( |\r?$)")
_MOST_HOPS = 40


def is_copied(path: str, copies: Iterable[str]) -> bool:
    return any(f"{path}/".startswith(f"{name}/") for name in copies)


def of_paths(
    changes: Mapping[str, Changed], sizes: Mapping[str, int], expected: Sequence[str], copies: Sequence[str]
) -> Iterator[Flag]:
    if not changes:
        yield Flag("no_change", None, "it would change nothing on the base")
    moved = {each.old.blob for each in changes.values() if each.old}
    for path, (old, new) in changes.items():
        if new and not old and is_copied(path, copies):
            yield Flag("copied_file", path, f"{path} comes from work.copy, and is committed")
        before, size = (sizes.get(entry.blob, 0) if entry else 0 for entry in (old, new))
        if new and size > min(LARGEST, max(MIB, 2 * before)) and new.blob not in moved:
            yield Flag("large_file", path, f"{path} has {size / MIB:.1f} MiB")
        if LOCK_FILE.search(path):
            yield Flag("lock_file", path, f"{path} is changed")
        if expected and not matching(path, expected, guard=True):
            yield Flag("outside_files", path, f"{path} is not among the task's files")


def of_links(root: Path, tree: str, changes: Mapping[str, Changed]) -> Iterator[Flag]:
    new = [path for path, each in changes.items() if each.new and each.new.mode == LINK]
    entries = git.tree_entries(root, tree) if new else {}

    def target_of(path: str) -> str:
        return os.fsdecode(git.blob(root, entries[path].blob))

    def leaves(path: str) -> bool:
        """Follow it as the kernel would, since one link may lead through another."""
        at, left, hops = list[str](), path.split("/"), 0
        while left and hops < _MOST_HOPS:
            part = left.pop(0)
            name = posixpath.join(*at, part)
            if (part == ".." and not at) or name.lower() == ".git":
                return True
            if name in entries and entries[name].mode == LINK:
                if (target := target_of(name)).startswith("/"):
                    return True
                left, hops = target.split("/") + left, hops + 1
            elif part not in ("", "."):
                at = at[:-1] if part == ".." else [*at, part]
        return False

    for path in filter(leaves, new):
        yield Flag("outside_link", path, f"{path} is a link to {target_of(path)}, outside the repository")


def of_patches(patches: Iterable[Patch], changes: Mapping[str, Changed]) -> Iterator[Flag]:
    gone, defined = dict[str, set[str]](), set[str]()
    for patch in patches:
        path, lines = patch.file.path, list(patch.lines())
        if patch.file.added is None and changes[path].new:
            yield Flag("binary", path, f"{path} is not shown as text")
        markers = [line.text[0] for line in lines if line.kind == "added" and _MARKER.match(line.text)]
        if re.search("<.*>", "".join(markers)[:1000]):
            yield Flag("conflict_markers", path, f"{path} has conflict markers")
        yield from tests.skips(path, lines)
        defined |= tests.names(path, (line.text for line in lines if line.kind == "added"))
        before = patch.file.renamed_from or path
        if tests.is_test(before):
            lost = tests.names(before, (line.text for line in lines if line.kind == "removed"))
            left = any(line.kind in ("added", "context") and line.text.strip() for line in lines)
            if not changes[path].new or (patch.file.removed and not left):
                gone[before] = lost
            elif tests.is_hidden_by_rename(before, path):
                yield Flag("tests_removed", path, f"{before} is renamed to {path}, where no test is looked for")
    for path, lost in gone.items():
        if lost - defined or (not lost and tests.is_named_as_test(path)):
            yield Flag(
                "tests_removed", path, f"the test file {path} is {'emptied' if changes[path].new else 'deleted'}"
            )
