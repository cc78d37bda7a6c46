"""How a checkout stands, by one `git status`, whatever the user's settings hide."""

from pathlib import Path
from typing import NamedTuple

from lab.system import git

Change = tuple[str, str]
"""Git's two-letter state and the path. The state is `??` for an untracked file, and `!!` for an ignored one."""


class Standing(NamedTuple):
    commit: str
    branch: str
    changes: list[Change]


def standing(folder: Path, *options: str) -> Standing:
    fixed = ("--porcelain=v2", "--branch", "--no-ahead-behind", "--no-renames", "--untracked-files=all")
    entries = git.listed(folder, "status", *fixed, "--ignore-submodules=none", *options)
    headers = dict(entry[2:].split(" ", 1) for entry in entries if entry[0] == "#")
    return Standing(headers["branch.oid"], headers["branch.head"], [_change(x) for x in entries if x[0] != "#"])


def _change(entry: str) -> Change:
    if entry[0] in "?!":
        return entry[0] * 2, entry[2:]
    return entry[2:4].replace(".", " "), entry.split(" ", 8 if entry[0] == "1" else 10)[-1]
