"""Run git under a deadline, without taking the optional locks that an agent's own git may need."""

import logging
import os
import re
import subprocess
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from lab.errors import OverseerError
from lab.system import git_guard
from lab.system.commands import run_command
from lab.system.git_session import Session
from lab.text import one_line

_log = logging.getLogger(__name__)
_open = threading.local()

WRONG_USAGE = 129
"""The exit status of a git that is too old for an option."""
OLDEST = (2, 38)
"""Merges and the search for conflicts need `merge-tree --write-tree`."""

# A hook or alias that calls us exports these, and they would point every command at its repository.
REPOSITORY_VARIABLES = frozenset(
    f"GIT_{name}" for name in ("DIR", "WORK_TREE", "INDEX_FILE", "COMMON_DIR", "OBJECT_DIRECTORY", "PREFIX")
)


class GitError(OverseerError):
    """Git is missing, took too long, or refused."""


class GitTimeout(GitError):
    """Git gave no answer in time."""


class Entry(NamedTuple):
    """A file in a tree or in the index."""

    mode: str
    blob: str


def run(
    folder: Path, *args: str, timeout: float = 30, more_env: Mapping[str, str] | None = None, **streams: Any
) -> subprocess.CompletedProcess[str]:
    """Run git in `folder`, for callers that read its exit status."""
    return _run(folder, args, timeout, more_env, encoding="utf-8", errors="surrogateescape", **streams)


def blob(folder: Path, name: str) -> bytes:
    """Return the exact bytes of a file stored in git."""
    done: subprocess.CompletedProcess[bytes] = _run(folder, ("cat-file", "blob", name), 30)
    if done.returncode:
        raise GitError(f"git cat-file failed: {one_line(os.fsdecode(done.stderr), 500)}", path=folder)
    return done.stdout


def _run(
    folder: Path,
    args: Sequence[str],
    timeout: float,
    more_env: Mapping[str, str] | None = None,
    guarded: bool = True,
    **text: Any,
) -> subprocess.CompletedProcess[Any]:
    """A caller that says not `guarded` names the repository and the guard itself, and `folder` is not asked."""
    env = _environment() | dict(more_env or {})
    without_credentials = re.sub(r"://[^/\s]*@", "://", " ".join(map(str, args)))
    _log.debug("git %s (in %s)", without_credentials, folder)
    argv = ["git", "-C", str(folder), *args]
    argv, env = git_guard.guarded(Path(folder), argv, env) if guarded else (argv, env)
    try:
        done = run_command(argv, timeout=timeout, env=env, **text)
        done.args = ["git", *args]
        return done
    except FileNotFoundError:
        raise GitError("git is not on PATH", "Install git") from None
    except subprocess.TimeoutExpired:
        raise GitTimeout(f"git {args[0]} gave no answer in {timeout:g} s", path=folder) from None


def _environment() -> dict[str, str]:
    env = {name: value for name, value in os.environ.items() if name not in REPOSITORY_VARIABLES}
    return env | {"GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0", "GIT_NO_REPLACE_OBJECTS": "1"}


@contextmanager
def session(root: Path) -> Iterator[None]:
    """In the block, this thread has one git process resolve all names in `root`, and reads its settings less often."""
    if _session_of(root) or git_guard.guard_of(root):
        yield
        return
    outer, _open.session = getattr(_open, "session", None), Session(root, _environment())
    try:
        yield
    finally:
        _open.session.close()
        _open.session = outer


def _session_of(folder: Path) -> Session | None:
    found: Session | None = getattr(_open, "session", None)
    return found if found and found.root == folder else None


def setting(folder: Path, *args: str) -> subprocess.CompletedProcess[str]:
    """As `run`, for a command that only reads git's settings. In a session, an answer serves for some seconds."""
    found = _session_of(folder)
    return found.recent(args, lambda: run(folder, *args)) if found else run(folder, *args)


def git(folder: Path, *args: str, timeout: float = 30) -> str:
    """Run git and return its output without the final newline. Raise GitError if it fails."""
    return output(folder, run(folder, *args, timeout=timeout))


def output(folder: Path, done: subprocess.CompletedProcess[str]) -> str:
    """Return the output of a finished `run` without the final newline. Raise GitError if it failed."""
    if done.returncode:
        raise GitError(
            f"git {_subcommand(done.args[1:])} failed: {one_line(done.stderr or done.stdout, 500)}", path=folder
        )
    return (done.stdout or "").removesuffix("\n")


def _subcommand(args: Sequence[str]) -> str:
    return _subcommand(args[2:]) if args[0] == "-c" else args[0]


def optional(folder: Path, *args: str) -> str | None:
    """Like `git`, but return None if it exits with 1, by which many commands mean "no" or "there is none"."""
    done = run(folder, *args)
    return None if done.returncode == 1 else output(folder, done)


def listed(folder: Path, command: str, *args: str, timeout: float = 30) -> list[str]:
    """Run a command with `-z`, and return its items."""
    return [item for item in git(folder, command, "-z", *args, timeout=timeout).split("\0") if item]


def tree_entries(folder: Path, commit: str, *paths: str) -> dict[str, Entry]:
    """Return a commit's files by path: those under `paths`, or all."""
    fields = (item.partition("\t") for item in listed(folder, "ls-tree", "-r", commit, "--", *paths))
    return {path: Entry(*header.split()[::2]) for header, _, path in fields}


def index_entries(folder: Path, *paths: str) -> dict[str, Entry]:
    """Return the index's files by path: those under `paths`, or all."""
    fields = (item.partition("\t") for item in listed(folder, "ls-files", "--stage", "--", *paths))
    return {path: Entry(*header.split()[:2]) for header, _, path in fields}


def merge_file(folder: Path, ours: bytes, ancestor: bytes, theirs: bytes) -> bytes | None:
    """Merge three versions of a file, whatever merge drivers are set. Return None if they conflict."""
    import tempfile  # Every command imports this module, and few merge.

    with tempfile.TemporaryDirectory() as scratch:
        files = [Path(scratch, name) for name in ("ours", "ancestor", "theirs")]
        for file, content in zip(files, (ours, ancestor, theirs), strict=True):
            file.write_bytes(content)
        return None if run(folder, "merge-file", *map(str, files)).returncode else files[0].read_bytes()


def check_version(folder: Path) -> str:
    """Return git's version, if it is new enough."""
    version = git(folder, "--version").removeprefix("git version ")
    number = re.match(r"(\d+)\.(\d+)", version)
    if number and (int(number[1]), int(number[2])) < OLDEST:
        cause = f"git {version} is too old to merge: Overseer needs {OLDEST[0]}.{OLDEST[1]} or later"
        raise GitError(cause, "Install a newer git; on Ubuntu 22.04, from `ppa:git-core/ppa` or conda-forge")
    return version


def commit_of(folder: Path, name: str) -> str | None:
    """Resolve `name` to a commit id, or return None if there is no such commit."""
    return _resolved(folder, f"{name}^{{commit}}")


def may_exist(folder: Path, name: str) -> bool:
    """False if a session knows that there is no such object, which spares its caller a process."""
    found = _session_of(folder)
    return not found or found.resolve(name) != ""


def trees_of(folder: Path, *commits: str) -> list[str]:
    names = [f"{commit}^{{tree}}" for commit in commits]
    found = _session_of(folder)
    trees = [tree for name in names if found and (tree := found.resolve(name))]
    return trees if len(trees) == len(names) else git(folder, "rev-parse", *names).split()


def head_of(checkout: Path) -> str | None:
    """The commit that a checkout is at. A session in its repository knows that too."""
    box = git_guard.sandbox_dir(checkout)
    known = known_refs(box.parent, ["HEAD"]) if box else None
    return known[0] or None if known else commit_of(checkout, "HEAD")


def known_refs(record: Path, refs: Sequence[str]) -> list[str] | None:
    """Resolve refs for the linked worktree with this git folder, "" for a missing one. None if no session can."""
    found: Session | None = getattr(_open, "session", None)
    if not found or record.parent != found.root / ".git/worktrees":
        return None
    answers = [found.resolve(ref if ref.startswith("refs/") else f"worktrees/{record.name}/{ref}") for ref in refs]
    return None if None in answers else [str(each) for each in answers]


def _resolved(folder: Path, name: str) -> str | None:
    found = _session_of(folder)
    if found and (answer := found.resolve(name)) is not None:
        return answer or None
    return optional(folder, "rev-parse", "--verify", "--quiet", "--end-of-options", name)


def is_ancestor(folder: Path, older: str, newer: str) -> bool:
    if _session_of(folder) and (one := commit_of(folder, older)) and (other := commit_of(folder, newer)):
        return merge_base(folder, one, other) == one
    return optional(folder, "merge-base", "--is-ancestor", older, newer) is not None


def merge_base(folder: Path, one: str, other: str) -> str | None:
    """Return a best common ancestor of two commits, each given by its whole id."""
    return one if one == other else _merge_base(folder, *sorted((one, other)))


@lru_cache(maxsize=4096)
def _merge_base(folder: Path, one: str, other: str) -> str | None:
    return optional(folder, "merge-base", one, other)


def head_ref(git_dir: Path) -> str | None:
    """The full name of the branch that HEAD names in a git folder, whose checkout may be gone. None if detached."""
    return optional(git_dir, "--git-dir=.", "symbolic-ref", "--quiet", "HEAD")


def current_branch(folder: Path) -> str | None:
    return git(folder, "branch", "--show-current") or None
