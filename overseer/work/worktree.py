"""Making a task's worktree ready: its checkout, the copied files and the setup commands."""

import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count
from pathlib import Path

from lab import jobs
from lab.errors import OverseerError
from lab.lifecycle.assignments import SETUP
from lab.repository.worktrees import list_worktrees
from lab.roots import is_git_top
from lab.sandbox import layout
from lab.settings import Settings
from lab.system import git
from lab.system.environment import caller_environment
from lab.system.files import read_record
from lab.work import ASSEMBLY, Work, copying, save_work, unpruned_work, work_key
from lab.work.checkout import is_disposable
from overseer.work import hooks
from overseer.work.base import BRANCH_PREFIX, hold_git, make_local_base
from overseer.work.confining import start_check

_CHECKOUT = "checkout"
NOT_MADE = "the worktree could not be made"


def location(settings: Settings, task_id: str) -> tuple[Path, str]:
    """The worktree and the branch that a task gets."""
    written = settings.config.work.worktrees.replace("{project}", settings.root.name)
    name = key = work_key(task_id)
    # An earlier task with this id keeps its branch and its worktree until it is pruned.
    earlier = (work for work in unpruned_work(settings.root) if work.key.startswith(f"{key}-earlier-"))
    taken, numbers = {work.branch for work in earlier}, count(2)
    while BRANCH_PREFIX + name in taken:
        name = f"{key}-{next(numbers)}"
    return (settings.root / os.path.expanduser(written) / name).resolve(), BRANCH_PREFIX + name


def in_the_way(root: Path, work: Work) -> Iterator[str]:
    """Describe any folder or branch that has the task's name and that Overseer did not make."""
    if os.path.lexists(work.worktree) and not (work.worktree.is_dir() and not os.listdir(work.worktree)):
        yield f"{work.worktree} exists, and Overseer has no record of making it: move it away"
    if work.branch and git.commit_of(root, f"refs/heads/{work.branch}"):
        yield f"the branch {work.branch} exists, and Overseer has no record of making it: rename it"


def prepare(settings: Settings, work: Work, again: bool) -> Work | jobs.Job:
    """The work, once it is ready for an agent, or the setup job to wait for. The caller holds the work.

    Call it before every launch: it also applies a changed `work.copy` or `work.setup` to a worktree that exists.
    A setup that has failed is reported first, and is only run `again` after that.
    """
    root, config = settings.root, settings.config.work
    if not work.branch:
        work.worktree.mkdir(parents=True, exist_ok=True)
        return _marked(root, work, prepared=True)
    work, checkout = check_out(settings, work)
    setup = jobs.latest(root, work.key, SETUP)
    if setup and checkout and setup.folder < checkout.folder:
        setup = None  # It ran in a worktree that has since been removed.
    in_use = work.prepared or setup or (again and _is_whole(root, work))
    if checkout and not in_use:
        checkout.require(NOT_MADE)
    if setup and setup.status == "running":
        return setup

    work = _copy_in(settings, work)
    if not config.setup:
        return _marked(root, work, prepared=True)
    if not setup or _is_outdated(settings, work, setup) or (again and setup.status != "passed"):
        _marked(root, work, prepared=False)
        return start_check(settings, work, SETUP, config.setup, SETUP)
    if setup.status != "passed":
        raise OverseerError(f"setup failed: {setup.trouble}", "Mend the cause, then run the command again")
    return _marked(root, work, prepared=True)


def check_out(settings: Settings, work: Work) -> tuple[Work, jobs.Job | None]:
    """Make the branch and its worktree if that is missing. Return the work, and the job that made it, however it ended.

    Nothing is copied, and no setup is run. The caller holds the work.
    """
    hooks.remember(settings.root)
    earlier = jobs.settled(settings.root, work.key, _CHECKOUT)
    if is_git_top(work.worktree):
        return work, earlier
    work = save_work(settings.root, replace(work, prepared=False, copies={}, copied=()))
    return work, _add_worktree(settings, work)


def _marked(root: Path, work: Work, prepared: bool) -> Work:
    return work if work.prepared == prepared else save_work(root, replace(work, prepared=prepared))


def _is_outdated(settings: Settings, work: Work, setup: jobs.Job) -> bool:
    """Whether the commands have changed, or the worktree has moved: what setup installs often holds its own path.

    A plan's worktree is also set up again for each assembly, since its tasks may have brought new dependencies.
    """
    assembly = work.current if work.is_plan and work.current and work.current.role == ASSEMBLY else None
    if assembly and (setup.ended_at or 0) < (assembly.reserved_at or 0):
        return True
    ran_in = (read_record(setup.folder / "job.json") or {}).get("cwd")
    return tuple(map(tuple, setup.commands)) != settings.config.work.setup or ran_in != str(work.worktree)


def _add_worktree(settings: Settings, work: Work) -> jobs.Job:
    """Add the worktree in a job, so that a kill of this command cannot leave half a checkout."""
    root, path, branch = settings.root, str(work.worktree), str(work.branch)
    with hold_git(root):
        make_local_base(settings, str(work.base))
        if not git.commit_of(root, f"refs/heads/{branch}"):
            options = ["--no-track", "-b", branch, path, str(work.base_commit)]
        else:
            # Git still lists a worktree whose folder was deleted, and would refuse its path and its branch.
            _make_parent(root, work.worktree)
            deleted = any(tree.path == work.worktree and tree.missing for tree in list_worktrees(root))
            options = [*["--force"] * deleted, path, branch]
        return add(settings, work.key, _CHECKOUT, root, work.worktree, options)


def add(settings: Settings, group: str, name: str, source: Path, folder: Path, options: Sequence[str]) -> jobs.Job:
    """Run `git worktree add` in the repository `source`, as a job, and wait for it. The `options` name `folder`."""
    _make_parent(source, folder)
    folder.mkdir(exist_ok=True)
    _keep_as_private_as(source, folder)
    command, timeout = ["git", "worktree", "add", "--quiet", *options], settings.config.work.command_timeout
    guard = layout.checkout_variables(settings, source, folder, caller_environment())
    try:
        return jobs.wait(jobs.start(settings.root, group, name, [command], source, timeout, guard))
    finally:
        with suppress(OSError):  # Only if git left it empty.
            folder.rmdir()


def _keep_as_private_as(project: Path, folder: Path) -> None:
    """Let nobody into a worktree whom the project's folder, or one above it alone, keeps out."""
    own = folder.stat()
    mode = stat.S_IMODE(own.st_mode)
    for above in (each.stat() for each in (project, *project.parents) if each not in folder.parents):
        if not above.st_mode & stat.S_IXOTH:
            mode &= ~stat.S_IRWXO if above.st_gid == own.st_gid else ~(stat.S_IRWXO | stat.S_IRWXG)
        if not above.st_mode & stat.S_IXGRP:
            mode &= ~stat.S_IRWXG
    folder.chmod(mode)


def _make_parent(root: Path, worktree: Path) -> None:
    """Without the folder above it, git does not know a deleted worktree again, and would list its path twice."""
    root.stat()  # The project may just have been moved.
    worktree.parent.mkdir(parents=True, exist_ok=True)


def _is_whole(root: Path, work: Work) -> bool:
    """Whether the checkout completed, so that only a hook failed. Until then, git keeps a worktree locked."""
    return any(tree.path == work.worktree and not tree.locked for tree in list_worktrees(root))


def _copy_in(settings: Settings, work: Work) -> Work:
    """Apply `work.copy`. Copies are recorded before they are made, so that none is ever taken for a person's file."""
    root, config = settings.root, settings.config.work
    names = copying.matches(root, config.copy_)
    if not names:
        return work
    # Once a folder such as node_modules has been copied, it belongs to the worktree's own package manager.
    copied = set(work.copied)
    installed = {name for name in copied if is_disposable(name, config.disposable) and (work.worktree / name).is_dir()}
    copies = copying.plan(root, work, set(names) - installed)
    if copies:
        for name in copies.keys() & work.copies.keys():
            (work.worktree / name).unlink(missing_ok=True)  # An old copy would not match its new digest after a kill.
        digests = {name: copy.digest for name, copy in copies.items()}
        work = save_work(root, replace(work, copies={**work.copies, **digests}))
        copying.apply(work.worktree, copies)
    if not copied.issuperset(names):
        work = save_work(root, replace(work, copied=tuple(sorted(copied.union(names)))))
    return work
