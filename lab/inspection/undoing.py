"""`undoes_base`: a change that takes back what the base has gained, or brings back what the base has dropped."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from lab.inspection.history import History
from lab.repository import diffs, merges
from lab.repository.candidates import former_positions
from lab.repository.diffs import Changed
from lab.system import git
from lab.system.git import Entry
from lab.work.flags import Flag

_RECENT = 50


def brought_back(
    root: Path, past: History, base_ref: str, began_at: str, reported: Sequence[str], changes: Mapping[str, Changed]
) -> Iterator[Flag]:
    """Flag what the branch has from commits that the base once had, and has lost by a reset, an amend or a rebase."""

    def not_in(*tips: str) -> list[str]:
        limits = ("--ignore-missing", past.head, *reported, "--not", past.start, *tips)
        return git.git(root, "rev-list", *limits, "--").split()

    new, own = not_in(), set(not_in(began_at, *former_positions(root, base_ref)))
    if {past.head, *reported} & ({*new} - own):  # The base has had the task itself, which is to land once more.
        own = set(not_in(began_at))
    for dropped in [commit for commit in new if commit not in own][:1]:
        result, is_held = merges.merged(root, past.start, dropped), git.is_ancestor(root, dropped, past.head)
        theirs = diffs.changed_paths(root, past.start, result.tree) if result.tree else {}
        for path in theirs or result.conflicts:
            # After a squash or a rebase, only the files show whether it is still there.
            if path in changes and (is_held or changes[path] == theirs.get(path)):
                yield Flag("undoes_base", path, f"{path} brings back {dropped[:12]}, which the base has dropped")


def undone(root: Path, start: str, began_at: str, changes: Mapping[str, Changed]) -> Iterator[Flag]:
    """Flag a recent commit that is undone whole. Of one that landed while the task ran, any one file is enough."""
    is_news = True
    recent = _recent(root, start) if changes else {}
    for commit, theirs in recent.items():
        is_news &= commit != began_at and began_at in recent
        shared = sorted(theirs.keys() & changes.keys())
        whole = len(shared) == len(theirs) and all(changes[path].new == theirs[path].old for path in shared)
        for path in shared:
            if whole or (is_news and _takes_back(root, theirs[path], changes[path])):
                yield Flag("undoes_base", path, f"it undoes the base's commit {commit[:12]} in {path}")


def _recent(root: Path, start: str) -> dict[str, dict[str, Changed]]:
    """What each of the base's last moves has changed, the newest first. A first commit changes nothing."""
    listed = git.git(root, "rev-list", "--first-parent", "--parents", f"-{_RECENT}", start, "--").splitlines()
    recent: dict[str, dict[str, Changed]] = {line.split()[0]: {} for line in listed}
    asked = "".join(" ".join(line.split()[:2]) + "\n" for line in listed)
    options = ("--stdin", "-r", "-z", "--no-renames", "--no-abbrev")
    fields, commit = iter(git.output(root, git.run(root, "diff-tree", *options, input=asked)).split("\0")[:-1]), ""
    for field in fields:
        if field.startswith(":"):
            recent[commit][next(fields)] = diffs.parse_raw(field)
        else:
            commit = field
    return recent


def _takes_back(root: Path, theirs: Changed, ours: Changed) -> bool:
    """Whether their change is in the file before ours, and afterwards could be made again without a conflict."""
    if ours.new == theirs.old or not ours.new:
        return bool(ours.new == theirs.old or not theirs.old)
    entries: list[Entry] = list(filter(None, (*theirs, *ours)))
    sizes = diffs.sizes(root, (entry.blob for entry in entries))
    if len(entries) < 4 or any(sizes.get(entry.blob, diffs.LARGEST) >= diffs.LARGEST for entry in entries):
        return False
    old, new, before, after = (git.blob(root, entry.blob) for entry in entries)
    return git.merge_file(root, before, old, new) == before and git.merge_file(root, after, old, new) not in (
        None,
        after,
    )
