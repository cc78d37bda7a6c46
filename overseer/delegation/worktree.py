"""Making a task's worktree ready: its base, its checkout, the copied files and the setup commands."""

import os
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

from lab import git, jobs
from lab.errors import OverseerError
from lab.files import locked
from lab.roots import is_git_top, make_state_dir
from lab.settings import Settings
from lab.work import Work, all_work, save_work, work_key
from lab.work.checkout import file_digest
from lab.work.progress import SETUP
from lab.worktrees import list_worktrees

_CHECKOUT = "checkout"


class SetupFailed(OverseerError):
    """The worktree could not be made ready, and no agent was launched."""


def hold_git(root: Path) -> AbstractContextManager[None]:
    """Git's fetch and `worktree add` stumble over a worktree that is half made, so ours take turns."""
    return locked(make_state_dir(root) / "git.lock", timeout=900)


def location(settings: Settings, task_id: str) -> tuple[Path, str]:
    """The worktree and the branch that a task gets."""
    written = settings.config.work.worktrees.replace("{project}", settings.root.name)
    return (settings.root / os.path.expanduser(written) / work_key(task_id)).resolve(), f"overseer/{work_key(task_id)}"


def remote_of(root: Path) -> str | None:
    remotes = git.git(root, "remote").split("\n")
    return "origin" if "origin" in remotes else remotes[0] or None


def base_branch(settings: Settings) -> str:
    """The one that is set, else the remote's default, else the one that the main checkout is on."""
    root = settings.root
    if base := settings.config.work.base:
        return base
    if remote := remote_of(root):
        default = git.run(root, "symbolic-ref", "--quiet", f"refs/remotes/{remote}/HEAD").stdout.strip()
        if default:
            return default.removeprefix(f"refs/remotes/{remote}/")
    if base := git.current_branch(root):
        return base
    raise OverseerError("the main checkout is on no branch, so there is no base", "Set work.base")


def fetch_branch(root: Path, branch: str) -> str | None:
    """The remote's newest commit on `branch`; None if there is no remote, or it has no such branch."""
    if not (remote := remote_of(root)):
        return None
    ref, tracking = f"refs/heads/{branch}", f"refs/remotes/{remote}/{branch}"
    with hold_git(root):
        done = git.run(root, "fetch", "--quiet", "--", remote, f"+{ref}:{tracking}", timeout=300)
    absent = 2
    if done.returncode and git.run(root, "ls-remote", "--exit-code", remote, ref).returncode == absent:
        return None
    git.output(root, done)
    return git.commit_of(root, tracking)


def base_ref(settings: Settings, base: str) -> str:
    """The copy of `base` that work is merged into, as last fetched."""
    remote = settings.config.ship.forge and remote_of(settings.root)
    return f"refs/remotes/{remote}/{base}" if remote else f"refs/heads/{base}"


def starting_point(settings: Settings, base: str) -> str:
    root = settings.root
    fetched, local = fetch_branch(root, base), git.commit_of(root, f"refs/heads/{base}")
    # With no forge, a local base that is ahead holds work that was merged here, and that this task may depend on.
    # With one, it holds a person's unpushed commits, which a pull request must not carry off.
    if local and (not fetched or (not settings.config.ship.forge and _leads(root, local, fetched))):
        return local
    if not fetched:
        raise OverseerError(f"the base branch '{base}' has no commit", "Make one, or set work.base")
    return fetched


def _leads(root: Path, local: str, fetched: str) -> bool:
    """Whether the local base is ahead; or, where both have moved, whether it alone has a task that we merged."""
    if git.is_ancestor(root, fetched, local):
        return True
    merged = {work.shipment.merged.commit for work in all_work(root) if work.shipment.merged}
    return not merged.isdisjoint(git.git(root, "rev-list", f"{fetched}..{local}").split())


def in_the_way(root: Path, work: Work) -> Iterator[str]:
    """For a task with no worktree of ours yet: what is there already, and is not ours to take."""
    if os.path.lexists(work.worktree) and not (work.worktree.is_dir() and not os.listdir(work.worktree)):
        yield f"{work.worktree} exists, and Overseer has no record of making it: move it away"
    if git.commit_of(root, f"refs/heads/{work.branch}"):
        yield f"the branch {work.branch} exists, and Overseer has no record of making it: rename it"


def prepare(settings: Settings, work: Work, again: bool) -> Work | jobs.Job:
    """The work, once it is ready for an agent, or the setup job to wait for. The caller holds the work.

    A setup that has failed is reported first, and is only run `again` after that.
    """
    root, config = settings.root, settings.config.work
    if not work.branch:
        work.worktree.mkdir(parents=True, exist_ok=True)
        return work if work.prepared else save_work(root, replace(work, prepared=True))
    checkout = jobs.latest(root, work.key, _CHECKOUT)
    if checkout:
        checkout = jobs.wait(checkout)
    if not is_git_top(work.worktree):
        work = save_work(root, replace(work, prepared=False, copies={}))
        checkout = _check_out(settings, work)
    if checkout and checkout.status != "passed" and not work.prepared and not (again and _is_whole(root, work)):
        raise SetupFailed(f"the worktree could not be made: {checkout.last_lines(500)}", f"See {checkout.log}")
    if work.prepared:
        return work

    work = _copy_in(settings, work)
    setup = jobs.latest(root, work.key, SETUP)
    if setup and checkout and setup.folder < checkout.folder:
        setup = None  # It ran in a worktree that has since been removed.
    if setup and setup.status == "running":
        return setup
    if config.setup and (not setup or (again and setup.status != "passed")):
        return jobs.start(root, work.key, SETUP, config.setup, work.worktree, config.command_timeout)
    if config.setup and setup and setup.status != "passed":
        raise SetupFailed(f"setup failed: {setup.trouble}", "Mend the cause, then run the command again")
    return save_work(root, replace(work, prepared=True))


def _check_out(settings: Settings, work: Work) -> jobs.Job:
    """As a job, so that a kill of this command cannot leave half a checkout."""
    root, path, branch = settings.root, str(work.worktree), str(work.branch)
    command = ["git", "worktree", "add", "--quiet"]
    with hold_git(root):
        if not git.commit_of(root, f"refs/heads/{branch}"):
            command += ["--no-track", "-b", branch, path, str(work.base_commit)]
        else:
            # Git still lists a worktree whose folder was deleted, and would refuse its path and its branch.
            deleted = any(tree.path == work.worktree and tree.missing for tree in list_worktrees(root))
            command += [*["--force"] * deleted, path, branch]
        return jobs.wait(jobs.start(root, work.key, _CHECKOUT, [command], root, settings.config.work.command_timeout))


def _is_whole(root: Path, work: Work) -> bool:
    """After a hook's failure it is. Git keeps a worktree locked until its checkout is complete."""
    return any(tree.path == work.worktree and not tree.locked for tree in list_worktrees(root))


def _copy_in(settings: Settings, work: Work) -> Work:
    """Copy each match of `work.copy` that the worktree lacks. It is recorded first, so no copy is ever a stray."""
    root = settings.root
    matches = (match for pattern in settings.config.work.copy_ for match in root.glob(pattern))
    files = {file for match in matches for file in (match.rglob("*") if match.is_dir() else [match]) if file.is_file()}
    names = sorted(str(file.relative_to(root)) for file in files)
    if not (names := [name for name in names if not os.path.lexists(work.worktree / name)]):
        return work
    work = save_work(root, replace(work, copies={**work.copies, **{name: file_digest(root / name) for name in names}}))
    for name in names:
        target = work.worktree / name
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".{target.name}.overseer-copy")
        shutil.copy2(root / name, draft)
        draft.replace(target)
    return work
