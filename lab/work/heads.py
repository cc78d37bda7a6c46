"""Refs that keep each commit that a task's branch has been at, whatever a reset, a squash or a prune does to it."""

from collections.abc import Iterable
from pathlib import Path

from lab.system import git
from lab.work import Work

_REFS = "refs/overseer/heads"


def keep_heads(root: Path, work: Work, commits: Iterable[str]) -> None:
    if orders := "".join(f"update {_REFS}/{work.key}@{commit[:12]} {commit}\n" for commit in dict.fromkeys(commits)):
        git.output(root, git.run(root, "update-ref", "--stdin", input=orders))


def forget_heads(root: Path, key: str) -> None:
    if orders := git.git(root, "for-each-ref", "--format=delete %(refname)", f"{_REFS}/{key}@*"):
        git.output(root, git.run(root, "update-ref", "--stdin", input=f"{orders}\n"))
