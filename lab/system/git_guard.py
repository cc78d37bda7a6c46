"""Keeping our own git calls from running what a confined agent has written: a hook, a filter, a submodule's config."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from lab.system.files import read_record

FOLDER, RECORD = "sandbox", "guard.json"
_INTO_SUBMODULES = "--ignore-submodules=none"


class Guard(NamedTuple):
    config: Mapping[str, str]
    """The settings that a call gets."""
    jail: list[str]
    """The command that runs a program in a sandbox where it can write nothing and reach no network."""
    nested: bool = False
    """Whether the repository is one whose config the agent could write, so that git itself needs the jail."""


def sandbox_dir(worktree: Path) -> Path | None:
    """Return the place for a linked worktree's sandbox files. It lies in git's record of it, and goes with that."""
    with suppress(OSError):
        pointer = os.fsdecode((worktree / ".git").read_bytes()).rstrip("\r\n").removeprefix("gitdir: ")
        return Path(os.path.realpath(worktree / pointer), FOLDER)
    return None


def guard_of(folder: Path) -> Guard | None:
    """Return the guard of the confined worktree or private git folder that `folder` is in, if it is in one."""
    for top in (*reversed(folder.parents), folder):  # From above, since an agent can write any `.git` further down.
        in_record = top.name == FOLDER and top.parent.parent.name == "worktrees"
        box = top if in_record else sandbox_dir(top)
        if box and (record := read_record(box / RECORD)):
            return Guard(record["config"], record["jail"], nested=top != folder)
    return None


def as_variables(config: Mapping[str, str], env: Mapping[str, str]) -> dict[str, str]:
    """Return the variables that add these settings to every git call, after any that `env` adds."""
    first, variables = int(env.get("GIT_CONFIG_COUNT") or 0), dict[str, str]()
    for number, (key, value) in enumerate(config.items(), first):
        variables |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return variables | {"GIT_CONFIG_COUNT": str(first + len(config))}


def guarded(folder: Path, argv: Sequence[str], env: Mapping[str, str]) -> tuple[list[str], dict[str, str]]:
    """Return the command and the variables that make a git call in `folder` safe."""
    guard = guard_of(folder)
    if not guard:
        return [*argv], {**env}
    # To find a submodule's changes, git runs in it, and obeys its config.
    if guard.nested or (_INTO_SUBMODULES in argv and os.path.lexists(folder / ".gitmodules")):
        return [*guard.jail, *argv], {**env}
    argv = ["--ignore-submodules=dirty" if word == _INTO_SUBMODULES else word for word in argv]
    return argv, {**env, **as_variables(guard.config, env)}


def variables_for(folder: Path) -> dict[str, str]:
    """Return the variables for a job that runs our own git commands at the top of a worktree."""
    guard = guard_of(folder)
    return as_variables(guard.config, os.environ) if guard else {}
