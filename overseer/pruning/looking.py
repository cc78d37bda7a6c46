"""Gathering all that a verdict rests on. A check that fails stops no other."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from lab import jobs
from lab.errors import OverseerError, describe
from lab.jobs import outputs
from lab.repository.worktrees import list_worktrees
from lab.roots import is_git_top, own_git_dir
from lab.settings import load_settings
from lab.system import git
from lab.tasks.lookup import find_task
from lab.work import Work
from lab.work.finished import load_open_tasks
from lab.work.identity import is_retired
from overseer.pruning import commits, contents, occupants, removal
from overseer.pruning.commits import Bases, Found
from overseer.pruning.verdict import Findings, Reason, reasons_to_keep

_MOST_BY_HAND = 100
"""More disposable files than this, which `setup` has not made, are taken for a package manager's."""


@dataclass(frozen=True)
class Look:
    reasons: tuple[Reason, ...]
    files: contents.Inventory | None
    """Taken before the files were checked. None if the worktree is not in its place."""
    branch_tip: str | None
    for_trash: tuple[str, ...] = ()


def look(root: Path, work: Work, bases: Bases) -> Look:
    assert work.branch
    branch, folder = work.branch, work.worktree
    found: dict[str, list[str]] = {}
    unseen = []
    status = files = tip = None

    def task() -> Found:
        nonlocal status
        if is_retired(work):  # Its file is gone, and another task has its id.
            status = "done" if work.shipment.done_at else "cancelled"
            return
        tasks = load_open_tasks(root, private=work.private)
        if work.task.lower() not in tasks.by_id.keys() | tasks.doubtful and not tasks.unseen:
            raise OverseerError(f"the task {work.task} is in no tracker", "Restore its file")
        status = find_task(tasks, work.task).status
        yield from ()

    def checkouts() -> Found:
        worktrees = list_worktrees(root)
        for tree in worktrees:
            if tree.path == folder and tree.locked:
                yield "locked", str(folder)
            elif tree.path != folder and tree.branch == branch:
                yield "elsewhere", f"{tree.path} is on {branch}"
        yield from occupants.open_cases(root, work, worktrees)

    def on_disk() -> Found:
        nonlocal files
        record = commits.record_of(root, folder)
        if record:
            yield from commits.in_record(record)
        if os.path.lexists(removal.aside(work)):
            if os.path.lexists(folder) or removal.aside(work).is_symlink():
                raise OverseerError(f"both {folder} and {removal.aside(work)} exist", "Move one of them away")
            yield from (("late", f"{removal.aside(work)}/{path}") for path in removal.written_since(root, work))
        elif os.path.lexists(folder):
            if folder.is_symlink() or not (record and is_git_top(folder) and own_git_dir(folder) == record):
                raise OverseerError(f"{folder} is no longer a worktree of this repository", "Move it away")
            files = contents.inventory(folder)
            made = outputs.made_by(job.folder for job in jobs.all_jobs(root, work.key))
            generated = {path for path, _ in made.intersection(files.items())}
            yield from contents.unsaved(work, files, load_settings(root).config.work.disposable, generated=generated)
        elif record:
            try:
                os.listdir(folder.parent)
            except FileNotFoundError:
                remedy = "If it is gone for good, run `git worktree prune`"
                raise OverseerError(f"{folder.parent} is missing, as if its disk were away", remedy) from None

    def history() -> Found:
        nonlocal tip
        tip = git.commit_of(root, f"refs/heads/{branch}")
        yield from commits.stashes(root, branch)
        yield from commits.unlanded(work, tip, commits.record_of(root, folder), bases)
        if shipped_in := commits.record_of(root, work.ship_checkout):
            yield from commits.unlanded(work, None, shipped_in, bases)

    checks: list[Callable[[], Found]] = [
        task,
        checkouts,
        history,
        lambda: occupants.agents_and_jobs(root, work),
        lambda: occupants.processes(folder, removal.aside(work), work.ship_checkout),
        on_disk,
    ]
    for check in checks:
        try:
            for kind, name in check():
                found.setdefault(kind, []).append(name)
        except (OverseerError, OSError) as error:
            unseen.append(describe(error))
    installed = found.get("installed", [])
    for_trash = (*found.get("spare", ()), *(installed if len(installed) <= _MOST_BY_HAND else ()))
    return Look(reasons_to_keep(Findings(status, found, unseen)), files, tip, for_trash)
