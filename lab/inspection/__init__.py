"""Inspecting a candidate with plain code. It reads git's objects, and no checkout."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from lab.inspection import checks, contents, guards, history, undoing
from lab.repository import diffs
from lab.repository.candidates import Candidate
from lab.settings.sections import Config
from lab.text import one_line, revealed
from lab.work.flags import Flag, in_order

_MOST_OF_A_KIND = 10


@dataclass(frozen=True)
class Subject:
    """A branch, with all that its inspection may know."""

    root: Path
    config: Config
    base_ref: str
    head: str
    began_at: str
    candidate: Candidate
    earlier: tuple[str, ...] = ()
    """The heads that were reported before."""
    expected: tuple[str, ...] = ()
    """The task's own `files`."""
    task_file: str = ""
    trackers: tuple[str, ...] = ()
    """The folders that hold tasks."""
    copies: tuple[str, ...] = ()
    """What `work.copy` matches."""
    secrets: Mapping[str, str] | None = None
    """The name of each value that is known to be secret."""


@dataclass(frozen=True)
class Found:
    flags: tuple[Flag, ...]
    unclean: str
    """Why the branch's history may not land, although its files may."""
    parents: tuple[str, ...]
    """The commits of the base on which the branch stands."""
    new_tasks: tuple[str, ...]
    """The files that it adds to the trackers."""


def inspect(subject: Subject) -> Found:
    root, config, (start, tree, *_) = subject.root, subject.config, subject.candidate
    changes = diffs.changed_paths(root, start, tree)
    sizes = diffs.sizes_of(root, changes.values())
    past = history.read(root, subject.head, start, subject.base_ref)
    leaks, unclean = history.leaks(root, past, subject.copies, subject.secrets or {})
    flags = [
        *leaks,
        *contents.of_paths(changes, sizes, subject.expected, subject.copies),
        *contents.of_links(root, tree, changes),
        *contents.of_patches(diffs.patches_of(root, start, tree, changes, sizes), changes),
        *checks.changed(root, config, start, changes),
        *guards.touched(root, config, changes, subject.trackers, subject.task_file),
        *guards.run_outside(root, config, start, changes),
        *undoing.brought_back(root, past, subject.base_ref, subject.began_at, subject.earlier, changes),
        *undoing.undone(root, start, subject.began_at, changes),
    ]
    if not config.work.verify:
        flags.append(Flag("untested", None, "nothing has tested it: work.verify is empty"))
    inside = tuple(f"{folder}/" for folder in subject.trackers)
    added = (path for path, each in changes.items() if not each.old and path != subject.task_file)
    return Found(
        flags=tuple(_few(flags)),
        unclean=unclean or history.removed_on_request(root, past, subject.earlier),
        parents=past.parents,
        new_tasks=tuple(path for path in added if path.startswith(inside)),
    )


def _few(flags: Iterable[Flag]) -> Iterator[Flag]:
    """Keep one flag of a kind for each path, and only the first paths."""
    for kind, group in groupby(in_order(flags), lambda flag: flag.kind):
        found = list({flag.path: flag for flag in reversed(list(group))}.values())[::-1]
        yield from (Flag(kind, each.path, one_line(revealed(each.summary), 400)) for each in found[:_MOST_OF_A_KIND])
        if found[_MOST_OF_A_KIND:]:
            yield Flag(kind, None, f"and {len(found) - _MOST_OF_A_KIND} more files")
