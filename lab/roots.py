"""Which root a folder belongs to, and where that root keeps our state."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from lab.errors import OverseerError
from lab.system.files import DamagedRecord, read_record, write_record, write_whole

TOPOLOGY_FILE = Path(".ace/lab/config.yml")
SETTINGS_FILE = Path(".ace/overseer/config.yml")
_OWNER = "root.json"
_OWNER_VERSION = 2  # Version 0.1 refuses a root that has it, and so writes no record that would go unread.
_LOCAL = ".ace-local"
_may_create_state = True
_BARE = re.compile(rb"^\s*bare\s*=\s*(true|yes|on|1)\s*$", re.IGNORECASE | re.MULTILINE)


def find_root(folder: Path) -> Path:
    """The nearest lab or git top at or above `folder`, else `folder` itself."""
    folder = folder.resolve()
    for candidate in (folder, *folder.parents):
        if is_git_top(candidate) and candidate.name != _LOCAL:
            return main_checkout(candidate)
        if is_lab(candidate):
            return candidate
        checkout = checkout_of_bare(candidate) if is_bare(candidate) else None
        if checkout:
            return checkout
    return folder


def is_lab(root: Path) -> bool:
    return os.path.lexists(root / TOPOLOGY_FILE)


def is_git_top(folder: Path) -> bool:
    return os.path.isfile(folder / ".git") or os.path.isfile(folder / ".git/HEAD")


def own_git_dir(top: Path) -> Path:
    """The folder that holds the HEAD and index of the checkout at `top`."""
    git_dir = top / ".git"
    if git_dir.is_file():
        git_dir = top / _pointer(git_dir).removeprefix("gitdir: ")
    return git_dir.resolve()


def common_git_dir(top: Path) -> Path:
    """The folder that holds the refs and worktrees of the repository checked out at `top`."""
    git_dir = own_git_dir(top)
    if (git_dir / "commondir").is_file():
        git_dir = git_dir / _pointer(git_dir / "commondir")
    return git_dir.resolve()


def linked_checkouts(common: Path) -> Iterator[tuple[Path, Path]]:
    """Yield git's own folder for each linked worktree, and where git takes that worktree to be.

    No git command pairs the two once a worktree has been moved or deleted.
    """
    for git_dir in sorted((common / "worktrees").glob("*")):
        with suppress(OSError):
            yield git_dir, checkout_of(git_dir)


def checkout_of(git_dir: Path) -> Path:
    """Where git takes the linked worktree to be whose own folder is `git_dir`."""
    return (git_dir / _pointer(git_dir / "gitdir")).parent.resolve()


def main_checkout(top: Path) -> Path:
    """The checkout that the worktree at `top` is linked to; `top` itself if there is none."""
    common = common_git_dir(top)
    if is_bare(common):
        return checkout_of_bare(common, top) or top
    if common.name == ".git" and common.is_dir():
        return common.parent
    if common != own_git_dir(top):  # A submodule's git folder lies apart, and names its checkout.
        from lab.system import git

        checkout = git.run(common, "--git-dir=.", "config", "core.worktree").stdout.removesuffix("\n")
        if checkout and is_git_top(common / checkout):
            return (common / checkout).resolve()
    return top


def is_bare(git_dir: Path) -> bool:
    """Whether this folder is a bare repository. It reads git's config itself, since every command asks."""
    if not (os.path.isfile(git_dir / "HEAD") and os.path.isdir(git_dir / "refs")):
        return False
    for name in ("config.worktree", "config"):
        with suppress(OSError):
            if _BARE.search((git_dir / name).read_bytes()):
                return True
    return False


def checkout_of_bare(git_dir: Path, current: Path | None = None) -> Path | None:
    """The worktree that stands in for a bare repository's main checkout, and so holds its tasks, settings and state.

    That is the one that has our state, else the one with our settings, else the one on the default branch.
    """
    checkouts = {checkout: record for record, checkout in linked_checkouts(git_dir) if is_git_top(checkout)}
    with_state = [checkout for checkout in checkouts if os.path.exists(state_dir(checkout) / _OWNER)]
    if len(with_state) == 1:  # The usual case, for which no command has to wait for git.
        return with_state[0]
    from lab.system import git

    default = git.head_ref(git_dir)
    ranks = {}
    for checkout, record in checkouts.items():
        with suppress(git.GitError):
            head = git.head_ref(record)
            if not (head and head.startswith("refs/heads/overseer/")):
                has_state, has_settings = checkout in with_state, os.path.exists(checkout / SETTINGS_FILE)
                ranks[checkout] = (has_state, has_state and checkout == current, has_settings, head == default)
    return max(ranks, key=ranks.__getitem__, default=None)


def repository_of(folder: Path) -> Path:
    """The main checkout of the repository that a person named: by any of its checkouts, or by its bare folder."""
    if _is_plain_checkout(folder):
        return folder
    git_dir = common_git_dir(folder) if is_git_top(folder) else folder
    if is_bare(git_dir):
        checkout = checkout_of_bare(git_dir, folder)
        if not checkout:
            raise OverseerError(f"{folder} is a bare repository with no checkout", "Make one with `git worktree add`")
        return checkout
    if is_git_top(folder):
        return main_checkout(folder)
    cause = f"{folder} is not the top of a git repository"
    top = next(filter(is_git_top, folder.parents), None)
    if top:
        raise OverseerError(f"{cause}, but a folder inside {top}", f"A project is a whole repository: use {top}")
    raise OverseerError(cause, "Correct the path, or run `git init` there")


def _is_plain_checkout(folder: Path) -> bool:
    git_dir = folder / ".git"
    linked = os.path.islink(git_dir) or os.path.exists(f"{git_dir}/commondir")
    return os.path.isfile(f"{git_dir}/HEAD") and not linked and not is_bare(git_dir)


def _pointer(path: Path) -> str:
    return os.fsdecode(path.read_bytes()).rstrip("\r\n")


def label(root: Path) -> str:
    return f"overseer-{root.name}"


@lru_cache(maxsize=1024)  # Joining paths is slow, and a look at a lab asks thousands of times.
def state_dir(root: Path) -> Path:
    """Where our state for `root` lives. It may not exist: readers must not make it."""
    return root / _LOCAL / "overseer"


def make_state_dir(root: Path) -> Path:
    """Create a root's state folder, before writing to it.

    State that came along in a copy of the project is refused; a moved project keeps its own.
    """
    folder = state_dir(root)
    if not _may_create_state and not all((folder / name).exists() for name in (".gitignore", _OWNER)):
        raise OverseerError("the state folder was deleted", "Run `overseer start`", path=folder)
    ignored = (folder / ".gitignore").exists()
    if not ignored:
        folder.parent.mkdir(exist_ok=True)
        folder.mkdir(mode=0o700, exist_ok=True)
    owner = _owner(folder)
    if not owner or owner["root"] != str(root) or not ignored:
        original = state_dir(Path(owner["root"])) if owner else None
        if original and _owner(original) == owner and not original.samefile(folder):
            cause = f"this is a copy of {original}, so its agents and worktrees are another root's"
            raise OverseerError(cause, "Delete this folder, or else the whole original project", path=folder)
        claim_state(root)
    return folder


def _owner(folder: Path) -> dict[str, Any] | None:
    with suppress(DamagedRecord):  # As after a power cut. It is written anew.
        return read_record(folder / _OWNER, _OWNER_VERSION)
    return None


def claim_state(root: Path) -> None:
    """Record whose state this is."""
    owner: dict[str, object] = {"root": root, "id": os.urandom(8).hex(), "moved_from": former_paths(root)}
    owner |= {"predates_trust": True} if predates_trust(root) else {}
    write_whole(state_dir(root) / ".gitignore", "*\n")
    write_record(state_dir(root) / _OWNER, owner, _OWNER_VERSION)
    keep_from_git_clean(root)


def predates_trust(root: Path) -> bool:
    """Whether a release that asked for no trust has used the root. Those wrote the first version of its record."""
    with suppress(OverseerError):
        return read_record(state_dir(root) / _OWNER, 1) is not None
    return bool((_owner(state_dir(root)) or {}).get("predates_trust"))


def keep_from_git_clean(root: Path) -> None:
    """Git leaves a nested repository alone, so make `.ace-local` look like one, and exclude it from the project's."""
    if not is_git_top(root):
        return
    with suppress(OSError):  # The store's backup then stands in.
        exclude, line, nested = common_git_dir(root) / "info/exclude", f"/{_LOCAL}/".encode(), root / _LOCAL / ".git"
        exclude.parent.mkdir(exist_ok=True)
        with exclude.open("a+b") as file:
            file.seek(0)
            if line not in file.read().splitlines():
                file.write(b"\n" + line + b"\n")
        for folder in (nested, nested / "objects", nested / "refs"):
            folder.mkdir(exist_ok=True)
        write_whole(nested / "HEAD", "ref: refs/heads/main\n")


@contextmanager
def never_creating_state() -> Iterator[None]:
    """Have `make_state_dir` fail in this process where it would create. A daemon must not undo a person's deletion."""
    global _may_create_state
    _may_create_state = False
    try:
        yield
    finally:
        _may_create_state = True


def former_paths(root: Path) -> list[Path]:
    """Where this root was before it was moved, the most recent first."""
    owner = _owner(state_dir(root))
    paths = [owner["root"], *owner.get("moved_from", ())] if owner else []
    return [Path(path) for path in dict.fromkeys(paths) if path != str(root)]


def poke_eyes(root: Path) -> None:
    """Cause a file event that makes the root's eyes look again at what they do not watch."""
    with suppress(OSError):
        write_whole(state_dir(root) / "eyes.poke", "")


def eyes_pid_file(root: Path) -> Path:
    """Holds the pid of the eyes that serve `root`. If that process is dead, a courier revives them."""
    return state_dir(root) / "eyes.pid"
