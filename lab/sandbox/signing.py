"""Signing a branch's new commits outside the sandbox, where the key is."""

from collections.abc import Iterable
from pathlib import Path

from lab.sandbox import syncing
from lab.system import git
from lab.system.git_guard import guard_of

_PEOPLE = [f"GIT_{who}_{what}" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL", "DATE")]
_FORMAT = "--format=%T%x00%P%x00%an%x00%ae%x00%ad%x00%cn%x00%ce%x00%cd%x00%B"


def sign_new_commits(tree: Path, branch: str, known: Iterable[str]) -> None:
    """Replace a confined branch's own commits with signed copies, if git is set to sign. The `known` ones stay."""
    if not guard_of(tree) or git.run(tree, "config", "--type=bool", "commit.gpgsign").stdout.strip() != "true":
        return
    others = (f"--exclude={branch}", "--branches", "--remotes", *known)
    new = git.git(tree, "rev-list", "--ignore-missing", "--reverse", "--topo-order", branch, "--not", *others, "--")
    copies: dict[str, str] = {}
    for commit in new.split():
        shown = git.git(tree, "log", "-1", "--no-show-signature", "--date=raw", _FORMAT, commit, "--")
        content, parents, *people, message = shown.split("\0", 8)
        header = git.git(tree, "cat-file", "commit", commit).partition("\n\n")[0]
        if "\ngpgsig" in header and copies.keys().isdisjoint(parents.split()):
            continue
        options = [word for parent in parents.split() for word in ("-p", copies.get(parent, parent))]
        env = dict(zip(_PEOPLE, people, strict=True))
        done = git.run(tree, "commit-tree", "-S", *options, content, timeout=120, more_env=env, input=message)
        copies[commit] = git.output(tree, done)
    if copies:
        tip = new.split()[-1]
        git.git(tree, "update-ref", "-m", "overseer: sign", f"refs/heads/{branch}", copies[tip], tip)
        syncing.sync(tree)
