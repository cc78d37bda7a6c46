"""What a task or a plan changes, as a person reviews it, and which head they were shown. It uses no network."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from lab import state
from lab.callers import current_caller
from lab.cases import load_cases
from lab.errors import OverseerError
from lab.repository import diffs, merges
from lab.repository.candidates import candidate_of
from lab.repository.diffs import Patch
from lab.repository.remotes import base_ref
from lab.settings import Settings
from lab.system import git
from lab.text import revealed
from lab.verifying.results import evidence_of
from lab.work import Work
from lab.work.approvals import approval_cases
from lab.work.flags import Flag
from lab.work.notes import load_notes

_SHOWN = state.fact("shown", str)


@dataclass(frozen=True)
class Change:
    """The field names are public."""

    task: str
    title: str
    branch: str
    base_branch: str
    base: str
    """The commit or tree that `tree` is compared with."""
    head: str
    tree: str
    """What would land, or has landed: `head` merged into the base."""
    flags: tuple[Flag, ...] = ()

    @property
    def flagged(self) -> list[str]:
        return list(dict.fromkeys(flag.path for flag in self.flags if flag.path and flag.asks))

    def patches(self, root: Path, paths: Sequence[str] = ()) -> Iterator[Patch]:
        return diffs.patches(root, self.base, self.tree, paths, self.flagged)


def change_of(settings: Settings, work: Work, head: str | None = None) -> Change:
    """From the base's tip to the candidate, of the branch's tip or of `head`. Once it is merged, what it brought."""
    root, merge, began_at = settings.root, work.shipment.merged, str(work.base_commit)
    if not work.branch:
        raise OverseerError(f"{work.task} has no branch, so it has no diff", f"See `overseer why {work.task}`")
    head = git.commit_of(root, merge.head if merge else head or f"refs/heads/{work.branch}")
    if not (head and work.base_commit):
        raise OverseerError(f"{work.task} has no commit here to show", f"See `overseer why {work.task}`")
    notes, ref = load_notes(root, work.task), base_ref(settings, str(work.base))
    found = notes.inspection
    if not merge:
        start, tree, *_ = candidate_of(root, ref, git.commit_of(root, ref) or began_at, head, began_at)
    elif found and found.head == head and not (merge.by_hand or git.run(root, "cat-file", "-e", found.tree).returncode):
        start, tree = found.start, found.tree
    else:
        start, tree = merges.fork_point(root, _before_merge(root, merge.commit, began_at, head), head, began_at), head
    return Change(
        work.task, work.title, work.branch, str(work.base), start, head, tree, evidence_of(root, notes, head).flags
    )


def change_asked(settings: Settings, work: Work | None, base: str, head: str) -> Change:
    """What a case about `head` asks to approve. Its `base` counts only if it is about no task's branch."""
    if not git.commit_of(settings.root, head):
        raise OverseerError("this repository lacks one of the commits")
    if work and work.branch:
        return change_of(settings, work, head)
    ends = [git.commit_of(settings.root, name) for name in (base, head)]
    if not ends[0]:
        raise OverseerError("this repository lacks one of the commits")
    start, tree, *_ = candidate_of(settings.root, ends[0], ends[0], str(ends[1]), ends[0])
    return Change("", "", "", "", start, str(ends[1]), tree)


def _before_merge(root: Path, commit: str | None, began_at: str, head: str) -> str:
    """Where the base was. After a fast-forward, that is the commit that the branch last merged in, or else began at."""
    if (
        commit not in (None, head)
        and git.commit_of(root, str(commit))
        and not git.is_ancestor(root, head, f"{commit}^")
    ):
        return f"{commit}^"
    last_merge = git.git(root, "rev-list", "--merges", "--first-parent", "--max-count=1", f"{began_at}..{head}")
    return f"{last_merge}^2" if last_merge else began_at


def since(root: Path, change: Change, earlier: str) -> Change:
    """Narrow a change to what is new since an earlier head. What the base has brought is left out.

    After a conflict, the earlier tree has conflict markers, and the diff from it shows how they were resolved.
    """
    merged = git.run(root, "merge-tree", "--write-tree", earlier, change.base, timeout=300)
    return replace(
        change, base=merged.stdout.partition("\n")[0] if merged.returncode in (0, 1) and merged.stdout else earlier
    )


def since_review(root: Path, work: Work, change: Change) -> Change:
    """Narrow a change to what is new since the Captain was last shown it, or asked about it."""
    asked = (case.page.text("head") for case in reversed(approval_cases(work, load_cases(root).items)))
    heads = (_SHOWN.load(root, work.key), *asked)
    earlier = next((head for head in heads if head and head != change.head and git.commit_of(root, head)), None)
    if not earlier:
        raise OverseerError(f"you were asked about no earlier commit of {work.task}", "Leave out --since-review")
    return since(root, change, earlier)


def note_shown(root: Path, work: Work, head: str) -> None:
    if current_caller().kind == "captain" and not work.shipment.merged and _SHOWN.load(root, work.key) != head:
        with suppress(OverseerError, OSError):  # As on a full disk. A plain `approve` then refuses, if anything.
            _SHOWN.save(root, work.key, head)


def unseen(settings: Settings, work: Work, head: str) -> str:
    """Return what is new in `head`, as a diff, if the Captain was last shown another. Else an empty string."""
    root, updates = settings.root, load_notes(settings.root, work.task).updates
    shown, lineage = _SHOWN.load(root, work.key), [head]
    while lineage[-1] in updates:
        lineage.append(updates[lineage[-1]])
    if not shown or shown in lineage or updates.get(shown) in lineage:
        return ""
    change = change_of(settings, work, head)
    lines: list[str] = []
    for patch in (since(root, change, shown) if git.commit_of(root, shown) else change).patches(root):
        counted = f" +{patch.file.added} -{patch.file.removed}" * (patch.file.added is not None)
        lines += patch.text if len(lines) + len(patch.text) <= 200 else [f"{patch.file.path}{counted}"]
    return revealed("\n".join([f"You were shown {shown[:12]}. This is new in {head[:12]}:", *lines[:400]]))


def as_stat(patches: Iterator[Patch], most: int | None = None) -> Iterator[str]:
    """Yield a line for each of the first files, and one with the totals."""
    files = [patch.file for patch in patches]
    names = [revealed(" => ".join(filter(None, (each.renamed_from, each.path)))).replace("\n", "\\n") for each in files]
    width = min(max(map(len, names[:most]), default=0), 70)
    for name, each in zip(names[:most], files, strict=False):
        yield f" {name:<{width}} | " + ("not shown" if each.added is None else f"+{each.added} -{each.removed}")
    added, removed = sum(each.added or 0 for each in files), sum(each.removed or 0 for each in files)
    yield f" {len(files)} file{'s' * (len(files) != 1)} changed, +{added} -{removed}"
