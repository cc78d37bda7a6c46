"""The git folder that a sandbox has in place of the repository's. It borrows the repository's objects.

An agent can write all of it. So git is never run on it from outside, and no link in it is followed for a write.
"""

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from lab.errors import OverseerError
from lab.sandbox import git_config
from lab.sandbox.git_config import Entry
from lab.system import git
from lab.system.files import MIB, read_bytes, write_whole

COMMIT = re.compile(r"[0-9a-f]{40}(?:[0-9a-f]{24})?")
INHERITED = "inherited.config"
_ALTERNATES = "objects/info/alternates"


def make(box: Path, common: Path, config: Sequence[Entry]) -> None:
    """Make `box/git` if it is missing, with no HEAD yet, and bring the settings that it inherits up to date."""
    write_whole(box / INHERITED, git_config.of_repository(config))
    write_whole(box / "pointer", f"gitdir: {box / 'git'}\n")
    if not (box / "git").exists():
        _make_anew(box, common, config)
    # Git LFS follows it only if it is absolute, and the project may have moved.
    put(box / "git", _ALTERNATES, os.fsencode(f"{common / 'objects'}\n"))


def _make_anew(box: Path, common: Path, config: Sequence[Entry]) -> None:
    draft = box / "draft"
    shutil.rmtree(draft, ignore_errors=True)
    _make_borrower(draft, common, config, [("include.path", f"../{INHERITED}")])
    copied = dict.fromkeys(("shallow", "info/exclude", "info/attributes"), common) | {
        "info/sparse-checkout": box.parent
    }
    for name, source in copied.items():
        with suppress(FileNotFoundError):
            put(draft, name, (source / name).read_bytes())
    if (common / "hooks").is_dir():
        samples = shutil.ignore_patterns("*.sample")
        shutil.copytree(common / "hooks", draft / "hooks", ignore=samples, ignore_dangling_symlinks=True)
    tags = git.git(common, "--git-dir=.", "for-each-ref", "--format=%(objectname) %(refname)", "refs/tags")
    put(draft, "packed-refs", os.fsencode(tags and f"{tags}\n"))
    for module in submodules(common):
        _lend_submodule(module, draft / module.relative_to(common), config)
    draft.rename(box / "git")


def _make_borrower(folder: Path, lender: Path, config: Sequence[Entry], settings: list[tuple[str, str]]) -> None:
    (folder / "refs").mkdir(parents=True)
    hashed_by = git_config.value_of(config, "extensions.objectformat")
    own = [("core.repositoryformatversion", "1"), ("extensions.objectformat", hashed_by or "sha1")]
    put(folder, "config", os.fsencode(git_config.as_text([*own, *settings])))
    put(folder, _ALTERNATES, os.fsencode(os.path.relpath(lender / "objects", folder / "objects") + "\n"))


def _lend_submodule(module: Path, folder: Path, config: Sequence[Entry]) -> None:
    """`git submodule update` then needs no login for the commits that the main checkout has."""
    url = git.run(module, "--git-dir=.", "config", "remote.origin.url").stdout.strip()
    head = git.run(module, "--git-dir=.", "--work-tree=.", "rev-parse", "--verify", "--quiet", "HEAD").stdout
    if url and head:
        remote = [("remote.origin.url", git_config.without_password(url))]
        _make_borrower(
            folder, module, config, [*remote, ("remote.origin.fetch", "+refs/heads/*:refs/remotes/origin/*")]
        )
        put(folder, "HEAD", head.encode())
        put(folder, "refs/remotes/origin/lent", head.encode())
        with suppress(FileNotFoundError):
            put(folder, "shallow", (module / "shallow").read_bytes())


def submodules(git_dir: Path) -> Iterator[Path]:
    """Yield the git folders of a repository's submodules, at any depth."""
    for folder, folders, files in os.walk(git_dir / "modules"):
        if "HEAD" in files and "objects" in folders:
            folders[:] = {"modules"} & set(folders)
            yield Path(folder)


def put(top: Path, name: str, content: bytes) -> None:
    """Replace a file below `top`, making its folders. Raise OSError if one of those is a link."""
    *folders, file = name.split("/")
    with ExitStack() as opened:
        parent = os.open(top, os.O_DIRECTORY)
        opened.callback(os.close, parent)
        for folder in folders:
            with suppress(FileExistsError):
                os.mkdir(folder, dir_fd=parent)
            parent = os.open(folder, os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
            opened.callback(os.close, parent)
        draft = f".{os.urandom(6).hex()}.lock"  # Git takes no such file for a ref.
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644, dir_fd=parent), "wb") as stream:
            stream.write(content)
        os.replace(draft, file, src_dir_fd=parent, dst_dir_fd=parent)


def text_of(private: Path, name: str) -> str:
    """Return a file of the folder, or an empty string if it cannot be read."""
    with suppress(OverseerError, OSError):
        return os.fsdecode(read_bytes(private / name, 64 * MIB)).strip()
    return ""


def branches(private: Path) -> dict[str, str]:
    """Return the commit of each branch, by the full name of its ref."""
    packed = re.findall(r"^(\w+) (refs/heads/.+)$", text_of(private, "packed-refs"), re.MULTILINE)
    loose = (f"{top}/{name}" for top, _, names in os.walk(private / "refs/heads") for name in names)
    names = (os.path.relpath(path, private) for path in loose if not path.endswith(".lock"))
    found = {name: commit for commit, name in packed} | {name: text_of(private, name) for name in names}
    return {name: commit for name, commit in found.items() if COMMIT.fullmatch(commit)}


def stashes(private: Path) -> list[str]:
    """Return the commits on the stash, newest first."""
    return re.findall(rf"^\w+ ({COMMIT.pattern}) ", text_of(private, "logs/refs/stash"), re.MULTILINE)[::-1]
