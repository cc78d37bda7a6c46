"""The branch that work starts from, and the commit on it."""

from contextlib import AbstractContextManager, suppress
from pathlib import Path

from lab.errors import OverseerError
from lab.repository import PLAN_BRANCH
from lab.repository.remotes import Remote, base_remote, remote_of, usual_remote
from lab.roots import make_state_dir, state_dir
from lab.settings import Settings
from lab.system import git
from lab.system.files import locked, read_record, write_record
from lab.work import all_work

BRANCH_PREFIX = "overseer/"
_HEADS = "refs/heads/"
_REMEMBERED = "default-branch.json"
_NO_SUCH_REF = 2


class RemoteUnreachable(git.GitError):
    """The remote could not be asked where the base is, so only an offline start is possible."""


def hold_git(root: Path) -> AbstractContextManager[None]:
    """Take turns: git's fetch and `worktree add` fail on another worktree that is only half made."""
    return locked(make_state_dir(root) / "git.lock", timeout=900)


def base_branch(settings: Settings, offline: bool = False) -> str:
    """Return `work.base`, else the remote's default branch, else the branch that the main checkout is on.

    If the remote is not asked or does not answer, this is its last known default. `starting_point` checks that.
    """
    root = settings.root
    if settings.config.work.base:
        return settings.config.work.base
    remote = base_remote(settings)
    base = _last_known_default(root, remote) if remote else None
    if remote and not offline:
        with suppress(git.GitError):
            base = _default_branch(root, remote)
    base = base or git.current_branch(root)
    if not base:
        raise OverseerError("the main checkout is on no branch, so there is no base", "Set work.base")
    return base


def answered_base(settings: Settings) -> str:
    """Return the base, or raise RemoteUnreachable if work could not start from it now. Nothing is fetched."""
    root, chosen = settings.root, settings.config.work.base
    remote = base_remote(settings)
    try:
        if remote and chosen:
            git.git(root, "ls-remote", "--", remote.address, _HEADS + chosen)
        default = _default_branch(root, remote) if remote and not chosen else None
    except git.GitError as error:
        raise _unreachable(error, remote, base_branch(settings, offline=True)) from None
    return default or base_branch(settings, offline=True)


def _unreachable(error: git.GitError, remote: Remote | None, base: str) -> RemoteUnreachable:
    remedy = f"Try again when {remote} answers, or pass --offline to start from the copy of {base} that is here"
    return RemoteUnreachable(error.cause, remedy, path=error.path)


def _default_branch(root: Path, remote: Remote) -> str | None:
    """Ask the remote, since a fetch never updates `origin/HEAD`. None if it has no branches yet."""
    for line in git.git(root, "ls-remote", "--symref", "--", remote.address, "HEAD").splitlines():
        target, _, name = line.partition("\t")
        if name == "HEAD" and target.startswith(f"ref: {_HEADS}"):
            return target.removeprefix(f"ref: {_HEADS}")
    # Its HEAD is detached, or names a branch that was never pushed.
    listed = git.git(root, "ls-remote", "--heads", "--", remote.address).splitlines()
    names = [line.partition(f"\t{_HEADS}")[2] for line in listed]
    branches = [name for name in names if not name.startswith(BRANCH_PREFIX)]
    if len(branches) > 1:
        raise OverseerError(f"the remote {remote} names no default branch, and has several", "Set work.base")
    return branches[0] if branches else None


def _last_known_default(root: Path, remote: Remote) -> str | None:
    remembered = read_record(state_dir(root) / _REMEMBERED)
    if remembered:
        return str(remembered["branch"])
    target = git.run(root, "symbolic-ref", "--quiet", remote.ref("HEAD")).stdout.strip()
    return target.removeprefix(remote.ref("")) or None


def fetch_branch(root: Path, branch: str, remote: Remote | None = None) -> str | None:
    """The remote's newest commit on `branch`; None if there is no remote, or it has no such branch."""
    remote = remote or usual_remote(root)
    if not remote:
        return None
    ref, tracking = _HEADS + branch, remote.ref(branch)
    with hold_git(root):
        done = git.run(root, "fetch", "--quiet", "--", remote.address, f"+{ref}:{tracking}", timeout=300)
    if done.returncode and git.run(root, "ls-remote", "--exit-code", remote.address, ref).returncode == _NO_SUCH_REF:
        return None
    git.output(root, done)
    return git.commit_of(root, tracking)


def starting_point(settings: Settings, base: str, offline: bool = False) -> str:
    """The commit for a new branch. `offline` takes the remote's branch as it was last fetched."""
    root, remote = settings.root, None if base.startswith(PLAN_BRANCH) else base_remote(settings)
    fetched = None
    if remote:
        fetched = git.commit_of(root, remote.ref(base)) if offline else _fetch(settings, remote, base)
    local = git.commit_of(root, _HEADS + base)
    # With no forge, a local base that is ahead holds work that was merged here, and that this task may depend on.
    # With one, it holds a person's unpushed commits, which a pull request must not include.
    if local and (not fetched or (not settings.config.ship.forge and _local_is_newer(root, local, fetched))):
        return local
    if not fetched:
        raise OverseerError(f"the base branch '{base}' has no commit", "Make one, or set work.base")
    return fetched


def make_local_base(settings: Settings, base: str) -> None:
    """Make the branch that a local merge will move, as `git switch` would, if only the remote has it so far."""
    root = settings.root
    if settings.config.ship.forge or git.commit_of(root, _HEADS + base):
        return
    remote = remote_of(root)
    if remote and git.commit_of(root, tracking := f"refs/remotes/{remote}/{base}"):
        git.git(root, "branch", "--quiet", "--", base, tracking)


def _fetch(settings: Settings, remote: Remote, base: str) -> str | None:
    """Fetch `base`, and refuse one that the remote has renamed or no longer has as its default."""
    root, chosen = settings.root, settings.config.work.base
    try:
        fetched = fetch_branch(root, base, remote)
        if chosen and (fetched or not _was_on_remote(root, remote, base)):
            return fetched
        default = _default_branch(root, remote)
    except git.GitError as error:
        raise _unreachable(error, remote, base) from None
    if not default:
        return fetched
    if chosen:
        cause = f"work.base is {base}, which {remote} no longer has: its default branch is {default}"
        remedy = f"Correct work.base. To go on from your own {base}, pass --offline"
        raise settings.error(("work", "base"), cause, remedy)
    if default != base:
        raise OverseerError(f"the default branch of {remote} is {default}, not {base}", "Run this again")
    if fetched and not settings.config.ship.forge:
        _refuse_leaving_merges_behind(root, base, fetched)
    write_record(state_dir(root) / _REMEMBERED, {"branch": base})
    return fetched


def _was_on_remote(root: Path, remote: Remote, branch: str) -> bool:
    upstream = git.run(root, "config", f"branch.{branch}.merge").stdout.strip()
    return upstream == _HEADS + branch or bool(git.commit_of(root, remote.ref(branch)))


def _refuse_leaving_merges_behind(root: Path, base: str, fetched: str) -> None:
    """Refuse a renamed base that lacks tasks which were merged here.

    After a rename on the remote, tasks that were merged here and not pushed are only on the old local branch.
    """
    if git.commit_of(root, _HEADS + base):
        return
    for old in {work.base for work in all_work(root) if work.base and work.shipment.merged}:
        tip = None if old.startswith(BRANCH_PREFIX) else git.commit_of(root, _HEADS + old)
        if tip and _has_unpushed_merge(root, tip, fetched):
            cause = f"the remote's default branch is now {base}, which lacks tasks that were merged into {old} here"
            raise OverseerError(cause, f"Run `git branch -m {old} {base}`, or set work.base")


def _local_is_newer(root: Path, local: str, fetched: str) -> bool:
    return git.is_ancestor(root, fetched, local) or _has_unpushed_merge(root, local, fetched)


def _has_unpushed_merge(root: Path, local: str, fetched: str) -> bool:
    merged = {work.shipment.merged.commit for work in all_work(root) if work.shipment.merged}
    return not merged.isdisjoint(git.git(root, "rev-list", f"{fetched}..{local}").split())
