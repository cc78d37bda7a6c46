"""What a task or a plan changes, as a person reviews it. It uses no network."""

from dataclasses import dataclass, replace
from pathlib import Path

from lab.cases import load_cases
from lab.errors import OverseerError
from lab.repository import merges
from lab.repository.remotes import base_ref
from lab.settings import Settings
from lab.system import git
from lab.work import Work
from lab.work.approvals import approval_cases

_PLAIN = ("--no-ext-diff", "--no-textconv", "--no-color", "--find-renames", "--ignore-submodules=none")


@dataclass(frozen=True)
class Change:
    """The field names are public."""

    task: str
    title: str
    branch: str
    base_branch: str
    base: str
    """The commit or tree that `head` is compared with."""
    head: str


@dataclass(frozen=True)
class ChangedFile:
    path: str
    renamed_from: str | None
    added: int | None
    """None for a binary file, as is `removed`."""
    removed: int | None


def change_of(settings: Settings, work: Work) -> Change:
    """The task's branch against its merge base; once it is merged, what it brought."""
    root, merge, start = settings.root, work.shipment.merged, str(work.base_commit)
    if not work.branch:
        raise OverseerError(f"{work.task} has no branch, so it has no diff", f"See `overseer why {work.task}`")
    head = git.commit_of(root, merge.head if merge else f"refs/heads/{work.branch}")
    if not (head and work.base_commit):
        raise OverseerError(f"{work.task} has no commit here to show", f"See `overseer why {work.task}`")
    if not merge:
        target = base_ref(settings, str(work.base))
    elif merge.commit and git.commit_of(root, merge.commit) and not git.is_ancestor(root, head, f"{merge.commit}^"):
        target = _before_fast_forward(root, start, head) if merge.commit == head else f"{merge.commit}^"
    else:
        target = _before_fast_forward(root, start, head)
    fork = merges.fork_point(root, target, head, start)
    return Change(work.task, work.title, work.branch, str(work.base), fork, head)


def _before_fast_forward(root: Path, start: str, head: str) -> str:
    """Where the base was: at the commit that the branch last merged in, or else where the branch began."""
    last_merge = git.git(root, "rev-list", "--merges", "--first-parent", "--max-count=1", f"{start}..{head}")
    return f"{last_merge}^2" if last_merge else start


def since_review(root: Path, work: Work, change: Change) -> Change:
    """Narrow a change to what is new since the Captain was last asked. What the base has brought is left out."""
    asked = (case.page.text("head") for case in reversed(approval_cases(work, load_cases(root).items)))
    earlier = next((head for head in asked if head != change.head and git.commit_of(root, head)), None)
    if not earlier:
        raise OverseerError(f"you were asked about no earlier commit of {work.task}", "Leave out --since-review")
    return replace(change, base=merges.merged(root, change.base, earlier).tree or earlier)


def changed_files(root: Path, change: Change, *paths: str) -> list[ChangedFile]:
    return parse_numstat(git.git(root, "diff", *_PLAIN, "--numstat", "-z", change.base, change.head, "--", *paths))


def parse_numstat(listed: str) -> list[ChangedFile]:
    """Read the output of `git diff --numstat -z`."""
    fields, files = iter(listed.split("\0")[:-1]), []
    for entry in fields:
        added, removed, path = entry.split("\t", 2)
        old, path = (None, path) if path else (next(fields), next(fields))
        files.append(ChangedFile(path, old, *(None if each == "-" else int(each) for each in (added, removed))))
    return files


def patch(root: Path, change: Change, *paths: str) -> str:
    return git.git(root, "diff", *_PLAIN, change.base, change.head, "--", *paths, timeout=120)
