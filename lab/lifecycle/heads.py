"""Reading from git where a reviewed task stands against its base. It uses no network."""

from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path

from lab.errors import OverseerError
from lab.forges.model import Details
from lab.formats.revisions import revision
from lab.lifecycle.view import Heads
from lab.repository import merges, remembered
from lab.repository.landed import has_landed
from lab.repository.remotes import base_ref, push_remote
from lab.repository.status import standing
from lab.roots import is_git_top
from lab.settings import Settings
from lab.settings.sections import Config
from lab.system import git
from lab.work import Work
from lab.work.flags import Inspection
from lab.work.shipment import Merge

_has_landed = lru_cache(maxsize=512)(has_landed)


def read_heads(settings: Settings, work: Work, forge: Details | str, thorough: bool) -> Heads:
    """Read the task's branch, base and worktree from git.

    `thorough` takes nothing from the cache, and also finds a squash by hand that was reverted since.
    """
    root, details = settings.root, forge if isinstance(forge, Details) else None
    tip = git.commit_of(root, f"refs/heads/{work.branch}") or ""
    base = git.commit_of(root, base_ref(settings, str(work.base)))
    if details and details.pull.state == "merged":
        intent = work.shipment.merge
        ours = intent if intent and intent.head == details.pull.head else Merge(details.pull.head, (), by_hand=True)
        heads = Heads(tip or ours.head, ours.head, base, landed=replace(ours, commit=details.merge_commit))
        return _with_checkout(heads, work, thorough)
    if not tip:
        return Heads("", "")
    foreign = details is not None and pushed_by_another(root, work, details.pull.head, tip)
    heads = Heads(tip, details.pull.head if details and foreign else tip, base, foreign=foreign)
    heads = _with_checkout(heads, work, thorough)
    if details and not foreign and details.pull.head != tip and (remote := push_remote(settings)):
        heads = replace(heads, unpushed=git.commit_of(root, remote.ref(str(work.branch))) != tip)
    if not base:
        remedy = "Fetch it" if settings.config.ship.forge else "Create it, or set ship.server"
        where = "fetched" if settings.config.ship.forge else "local"
        return replace(heads, error=f"there is no {where} branch {work.base} to merge into. {remedy}.")
    if foreign:
        return heads
    try:
        result = _merged(root, work, base, tip, thorough)
    except OverseerError as error:
        result, heads = None, replace(heads, error=str(error))
    if result:
        heads = replace(heads, conflicts=result.conflicts, behind=result.tree != result.head_tree, tree=result.tree)
        heads = replace(heads, lacks_base=not result.has_base)
    if details and details.linear:
        heads = replace(heads, has_merges=bool(git.git(root, "rev-list", "--merges", "-1", f"{base}..{tip}", "--")))
    pull = work.shipment.pull
    if pull and pull.number and not (details and details.pull.state == "closed"):
        return heads
    may_have_landed = not (result and result.tree) or result.tree == result.base_tree
    if thorough and result and result.tree and not (may_have_landed or result.has_base):
        may_have_landed = _has_touched_its_files(root, tip, base, result.tree)
    return replace(heads, landed=_landed(root, work, tip, base, may_have_landed))


def _merged(root: Path, work: Work, base: str, tip: str, thorough: bool) -> merges.Merged:
    if thorough:
        return merges.merged(root, base, tip)
    ask = partial(merges.merged, root, base, tip)
    tree, conflicts, *rest = remembered.answer(work.worktree, "merge", (base, tip), ask)
    return merges.Merged(tree, tuple(conflicts), *rest)


@lru_cache(maxsize=512)
def _has_touched_its_files(root: Path, tip: str, base: str, tree: str) -> bool:
    """Whether the base has a commit of its own in a file that the merge, which gives `tree`, would change."""
    paths = [f":(literal){path}" for path in git.listed(root, "diff-tree", "-r", "--name-only", base, tree)[:100]]
    return bool(git.git(root, "rev-list", "-1", "--full-history", f"{tip}..{base}", "--", *paths))


def inspection_digest(config: Config) -> str:
    work = config.work
    return revision([work.copy_, work.setup, work.verify, work.critical_paths])


def with_inspection(settings: Settings, work: Work, heads: Heads, found: Inspection | None) -> Heads:
    if not (heads.base and heads.tip) or heads.foreign or heads.error or heads.landed:
        return heads
    if not found or (found.head, found.settings) != (heads.head, inspection_digest(settings.config)):
        return replace(heads, inspection="none")
    if found.base == heads.base:
        return heads
    move = found.base, heads.base
    is_forward = remembered.answer(work.worktree, "forward", move, partial(_has_moved_forward, settings.root, *move))
    return replace(heads, inspection="older" if is_forward else "none")


@lru_cache(maxsize=512)
def _has_moved_forward(root: Path, before: str, now: str) -> bool:
    return not git.run(root, "merge-base", "--is-ancestor", before, now).returncode


@lru_cache(maxsize=1024)
def holds_merge(root: Path, tip: str, merge: Merge) -> bool:
    """Ask git whether `tip` holds a merge, or the same change as after an amend or a rebase."""
    known = [each for each in (merge.commit, merge.head) if each and git.commit_of(root, each)]
    if not git.commit_of(root, tip) or any(git.is_ancestor(root, each, tip) for each in known):
        return True
    return merge.head in known and _has_landed(root, merge.head, tip)


def pushed_by_another(root: Path, work: Work, commit: str, tip: str) -> bool:
    """Whether the remote's `commit` holds something that never was on our branch, whose newest commit is `tip`."""
    if commit in (*(work.shipment.pull.heads if work.shipment.pull else ()), *(each.head for each in work.assignments)):
        return False
    return not (git.commit_of(root, commit) and git.is_ancestor(root, commit, tip))


def _with_checkout(heads: Heads, work: Work, thorough: bool) -> Heads:
    if not is_git_top(work.worktree):
        return heads
    checkout, states = heads.tip, None if thorough else remembered.changes(work.worktree, heads.tip)
    if states is None:
        checkout, _, states = standing(work.worktree, "--untracked-files=no")
    return replace(heads, checkout=checkout, changed=tuple(path for state, path in states if state != "??"))


def _landed(root: Path, work: Work, head: str, base: str, may_have_landed: bool) -> Merge | None:
    intent = work.shipment.merge
    if intent and intent.commit and git.commit_of(root, intent.commit) and git.is_ancestor(root, intent.commit, base):
        return intent
    # A branch that has only caught up with its base has landed nothing, so a worker must have reported a commit.
    # In the middle of rework, it must be this one: a worker may have begun again from the base.
    reported = {each.head for each in work.assignments if each.state == "succeeded"} - {work.base_commit}
    made = head in reported or (reported and work.current and work.current.state == "succeeded")
    if not (made and may_have_landed) or git.is_ancestor(root, head, str(work.base_commit)):
        return None
    if head not in reported and git.is_ancestor(root, head, base):  # It may only have been reset to its base.
        last = next(each.head for each in reversed(work.assignments) if each.head in reported)
        if not (last and git.commit_of(root, last) and _has_landed(root, last, base)):
            return None
    return Merge(head, (), by_hand=True, commit=base) if _has_landed(root, head, base) else None


def fork_point(settings: Settings, work: Work, head: str) -> str:
    """The commit from which `head` is the task's own change."""
    return merges.fork_point(settings.root, base_ref(settings, str(work.base)), head, str(work.base_commit))
