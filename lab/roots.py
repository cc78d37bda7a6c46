"""Which root a folder belongs to, and where that root keeps our state."""

import os
from pathlib import Path

from lab.errors import OverseerError
from lab.files import read_record, write_record, write_whole

TOPOLOGY_FILE = Path(".ace/lab/config.yml")
SETTINGS_FILE = Path(".ace/overseer/config.yml")
_OWNER = "root.json"


def find_root(folder: Path) -> Path:
    """The nearest lab or git top at or above `folder`, else `folder` itself."""
    folder = folder.resolve()
    for candidate in (folder, *folder.parents):
        if is_git_top(candidate):
            return main_checkout(candidate)
        if is_lab(candidate):
            return candidate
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


def main_checkout(top: Path) -> Path:
    """The checkout that the worktree at `top` is linked to; `top` itself if there is none."""
    common = common_git_dir(top)
    if common.name == ".git" and common.is_dir():
        return common.parent
    if common != own_git_dir(top):  # A submodule's git folder lies apart, and names its checkout.
        from lab import git

        checkout = git.run(common, "--git-dir=.", "config", "core.worktree").stdout.removesuffix("\n")
        if checkout and is_git_top(common / checkout):
            return (common / checkout).resolve()
    return top


def _pointer(path: Path) -> str:
    return os.fsdecode(path.read_bytes()).rstrip("\r\n")


def label(root: Path) -> str:
    return f"overseer-{root.name}"


def state_dir(root: Path) -> Path:
    """Where our state for `root` lives. It may not exist: readers must not make it."""
    return root / ".ace-local/overseer"


def make_state_dir(root: Path) -> Path:
    """For writers. State that came along in a copy of the project is refused; a moved project keeps its own."""
    folder = state_dir(root)
    if not (folder / ".gitignore").exists():
        folder.parent.mkdir(exist_ok=True)
        folder.mkdir(mode=0o700, exist_ok=True)
        write_whole(folder / ".gitignore", "*\n")
    owner = read_record(folder / _OWNER)
    if not owner or owner["root"] != str(root):
        original = state_dir(Path(owner["root"])) if owner else None
        if original and read_record(original / _OWNER) == owner and not original.samefile(folder):
            cause = f"this is a copy of {original}, so its agents and worktrees are another root's"
            raise OverseerError(cause, "Delete whichever of the two you do not need", path=folder)
        write_record(folder / _OWNER, {"root": root, "id": os.urandom(8).hex()})
    return folder


def eyes_pid_file(root: Path) -> Path:
    """Holds the pid of the eyes that serve `root`. If that process is dead, a courier revives them."""
    return state_dir(root) / "eyes.pid"
