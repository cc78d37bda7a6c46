"""Run git under a deadline, without taking the optional locks that an agent's own git may need."""

import logging
import os
import re
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from lab.errors import OverseerError
from lab.system.commands import run_command
from lab.text import one_line

_log = logging.getLogger(__name__)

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


def run(
    folder: Path, *args: str, timeout: float = 30, more_env: Mapping[str, str] | None = None
) -> subprocess.CompletedProcess[str]:
    """Run git in `folder`, for callers that read its exit status."""
    return _run(folder, args, timeout, more_env, encoding="utf-8", errors="surrogateescape")


def blob(folder: Path, name: str) -> bytes:
    """Return the exact bytes of a file stored in git."""
    done: subprocess.CompletedProcess[bytes] = _run(folder, ("cat-file", "blob", name), 30)
    if done.returncode:
        raise GitError(f"git cat-file failed: {one_line(os.fsdecode(done.stderr), 500)}", path=folder)
    return done.stdout


def _run(
    folder: Path, args: Sequence[str], timeout: float, more_env: Mapping[str, str] | None = None, **text: Any
) -> subprocess.CompletedProcess[Any]:
    env = {name: value for name, value in os.environ.items() if name not in REPOSITORY_VARIABLES}
    env |= {"GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0", **(more_env or {})}
    _log.debug("git %s (in %s)", _without_credentials(args), folder)
    try:
        return run_command(["git", "-C", folder, *args], timeout=timeout, env=env, **text)
    except FileNotFoundError:
        raise GitError("git is not on PATH", "Install git") from None
    except subprocess.TimeoutExpired:
        raise GitTimeout(f"git {args[0]} gave no answer in {timeout:g} s", path=folder) from None


def _without_credentials(args: Sequence[str]) -> str:
    """Join arguments for the log, leaving out the user and password of any URL."""
    return re.sub(r"://[^/\s]*@", "://", " ".join(map(str, args)))


def git(folder: Path, *args: str, timeout: float = 30) -> str:
    """Run git and return its output without the final newline. Raise GitError if it fails."""
    return output(folder, run(folder, *args, timeout=timeout))


def output(folder: Path, done: subprocess.CompletedProcess[str]) -> str:
    """Return the output of a finished `run` without the final newline. Raise GitError if it failed."""
    if done.returncode:
        raise GitError(f"git {done.args[3]} failed: {one_line(done.stderr or done.stdout, 500)}", path=folder)
    return done.stdout.removesuffix("\n")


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
    done = run(folder, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}")
    return None if done.returncode == 1 else output(folder, done)


def is_ancestor(folder: Path, older: str, newer: str) -> bool:
    done = run(folder, "merge-base", "--is-ancestor", older, newer)
    return done.returncode != 1 and output(folder, done) == ""


def head_ref(git_dir: Path) -> str | None:
    """The full name of the branch that HEAD names in a git folder, whose checkout may be gone. None if detached."""
    done = run(git_dir, "--git-dir=.", "symbolic-ref", "--quiet", "HEAD")
    return None if done.returncode == 1 else output(git_dir, done)


def current_branch(folder: Path) -> str | None:
    return git(folder, "branch", "--show-current") or None
