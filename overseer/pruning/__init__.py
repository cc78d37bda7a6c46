"""Removing a finished task's worktree, windows and branch, when nothing would be lost."""

import os
import time
from dataclasses import replace
from pathlib import Path

from lab import runs
from lab.agents.ending import end_seat
from lab.errors import OverseerError, describe
from lab.repository import remembered
from lab.repository.candidates import former_positions
from lab.sandbox import syncing
from lab.settings.last_good import known_settings
from lab.system import git
from lab.system.files import make_folders
from lab.work import Work, hold_work, load_work, save_work, unpruned_work
from lab.work.errands import errand_of
from lab.work.heads import keep_heads
from overseer.pruning import removal, trash
from overseer.pruning.commits import Bases, record_of
from overseer.pruning.looking import look
from overseer.pruning.ship_checkout import remove_ship_checkout
from overseer.pruning.verdict import Reason, Verdict
from overseer.work import hooks
from overseer.work.base import hold_git
from overseer.work.own_writes import told_gone


def plan(root: Path, work: Work | None = None) -> list[Verdict]:
    """The verdict on one task's worktree, or on all of ours. It changes no file and no ref."""
    bases = Bases(root)
    chosen = [work] if work else [each for each in unpruned_work(root) if each.branch]
    return [_settled(root, each) or _verdict(each, look(root, _located(each), bases).reasons) for each in chosen]


def prune(root: Path, task_id: str) -> Verdict:
    """Check everything afresh, and remove the worktree if it may go."""
    with hold_work(root, task_id):
        if not (work := load_work(root, task_id)):
            raise OverseerError(f"no work on {task_id} is recorded", "See `overseer status`")
        if settled := _settled(root, work):
            return settled
        notes: list[str] = []
        try:
            reasons = _remove(root, _located(work), notes)
        except (OverseerError, OSError) as error:
            reasons = (Reason("failed", f"the removal stopped: {describe(error)} Running prune again is safe."),)
        if reasons:
            return replace(_verdict(work, reasons), notes=tuple(notes))
        for each in work.assignments:
            if each.state in ("reserved", "reported"):  # Its agent is dead, and it must not hold a slot for ever.
                work = work.with_assignment(each.id, state="cancelled", ended_at=time.time())
        save_work(root, replace(work, pruned=True))
        told_gone(root, _located(work))
        remembered.forget(work.worktree)
        trash.expire(root)
        return replace(_verdict(work, ()), status="pruned", notes=tuple(notes))


def _remove(root: Path, work: Work, notes: list[str]) -> tuple[Reason, ...]:
    """Return the reasons to keep the worktree; none once it is gone. Changed git hooks are added to `notes`."""
    bases = Bases(root)
    removal.put_back(root, work)
    syncing.sync(work.worktree)
    seen = look(root, work, bases)
    if seen.reasons:
        return seen.reasons
    if record := record_of(root, work.worktree):
        saved = syncing.save_leftovers(root, record, f"refs/overseer/saved/{work.key}")
        notes += [f"What its agent had set aside is kept as {ref}." for ref in saved]
    notes += hooks.release(root, work.worktree)  # First, so that no commit elsewhere meets a broken hook.
    if seen.files is not None:
        removal.forget(root, work)
        removal.set_aside(root, work, seen.files, seen.for_trash)
        seen = look(root, work, bases)  # Now nothing new can reach it by its path.
        if seen.reasons:
            removal.put_back(root, work)
            return look(root, work, bases).reasons or seen.reasons

    for assignment in work.assignments:
        if runs.latest(root, assignment.id):
            with runs.hold_seat(root, assignment.id):
                end_seat(root, assignment.id)
    bin = trash.folder_of(root, trash.new_bin(work))
    make_folders(bin)  # Even an empty one says when the task's refs expire.
    keep_heads(root, work, _heads_of(root, work))
    if removal.aside(work).exists():
        removal.delete(root, work, bin)
    remove_ship_checkout(root, work, known_settings(root).config.work, bin)
    if os.listdir(bin):
        notes.append(f"Ignored files are kept for {trash.DAYS} days in {bin}.")
    if os.path.lexists(removal.aside(work)) or os.path.lexists(work.worktree):
        if reasons := look(root, work, bases).reasons:
            return reasons
        raise OverseerError("something is still writing there", path=work.worktree)
    removal.forget(root, work)
    if record_of(root, work.worktree):
        with hold_git(root):
            git.git(root, "worktree", "remove", "--", str(work.worktree))
    if seen.branch_tip:  # Naming the tip makes git refuse if a commit has come since.
        git.git(root, "update-ref", "--no-deref", "-d", f"refs/heads/{work.branch}", seen.branch_tip)
    git.run(root, "config", "--remove-section", f"branch.{work.branch}")  # There may be none.
    return ()


def _heads_of(root: Path, work: Work) -> list[str]:
    """All that the task's branch has been at, as far as its records and its reflog say."""
    named = (commit for each in work.assignments for commit in (each.start_head, each.head) if commit)
    logged = former_positions(root, f"refs/heads/{work.branch}")
    known = git.git(
        root, "rev-list", "--no-walk", "--ignore-missing", *named, *logged, f"refs/heads/{work.branch}", "--"
    )
    return [commit for commit in known.split() if commit != work.base_commit]


def _located(work: Work) -> Work:
    """Return the work with its worktree's path resolved, as git and the kernel know it."""
    return replace(work, worktree=work.worktree.parent.resolve() / work.worktree.name)


def _settled(root: Path, work: Work) -> Verdict | None:
    """Return the verdict on a worktree that needs no look: one that is pruned already, or is not ours to prune."""
    if work.branch is None and not work.pruned:
        why = "this is a project's own folder, not a worktree that we made."
        why = "its worktree goes by itself, once the task ends or is cancelled." if errand_of(root, work) else why
        return _verdict(work, (Reason("not_ours", why),))
    return replace(_verdict(work, ()), status="pruned") if work.pruned else None


def _verdict(work: Work, reasons: tuple[Reason, ...]) -> Verdict:
    return Verdict(work.task, work.worktree, work.branch, "kept" if reasons else "prunable", reasons)
