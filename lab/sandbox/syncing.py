"""Keeping a sandbox's private git folder and the real worktree in step.

Commits on the task's branch are brought out. The base, and any move of the worktree from outside, are put in.
Both see the same files, so if both have moved, the outside wins and the agent's work is left uncommitted.
"""

import hashlib
import json
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from lab.roots import common_git_dir
from lab.sandbox import private_git
from lab.system import git
from lab.system.files import locked, read_record, write_record
from lab.system.git_guard import RECORD, sandbox_dir

_OURS = "refs/heads/overseer/"
_STATE = "synced.json"
_TIMEOUT = 600


@dataclass(frozen=True)
class Synced:
    """What the inside was last given, or last gave."""

    base: str = ""
    base_ref: str = ""
    """The ref outside that the base's name stands for."""
    trunk: str = ""
    trunk_ref: str = ""
    """The same for the branch that a plan goes into, if the base is that plan's branch."""
    partial: bool = False
    """Whether the repository fetches files on demand."""
    head: str = ""
    """The ref that is checked out; empty while HEAD is detached."""
    commit: str = ""
    bases: Mapping[str, str] = field(default_factory=dict)
    """The commit of each of the base's refs inside."""


def begin(tree: Path, box: Path, wanted: Synced) -> None:
    """Bring the inside up to date before something runs there. A commit that cannot be brought out stays inside."""
    with locked(box / "lock", _TIMEOUT):
        known = _load(box) or Synced()
        last = replace(wanted, head=known.head, commit=known.commit, bases=known.bases)
        try:
            _sync(tree, box, last)
        except git.GitError:
            if not last.commit:
                raise


def sync(tree: Path) -> None:
    """Bring a confined worktree's commits out, and its base in. Do nothing for any other folder."""
    box = sandbox_dir(tree)
    if box and (box / _STATE).exists():
        with locked(box / "lock", _TIMEOUT):
            if (last := _load(box)) and not _is_in_step(box, last):
                _sync(tree, box, last)


def _is_in_step(box: Path, last: Synced) -> bool:
    """Whether it is known, with no new git process, that no commit has moved on either side."""
    named = ((last.base, last.base_ref), (last.trunk, last.trunk_ref))
    wanted = {ref: last.bases.get(f"refs/heads/{name}") for name, ref in named if name}
    wanted |= dict.fromkeys(("HEAD", last.head), last.commit)
    is_as_given = last.head and private_git.branches(box / "git").get(last.head) == last.commit
    return bool(is_as_given) and git.known_refs(box.parent, list(wanted)) == list(wanted.values())


def release(tree: Path) -> None:
    """Make a confined worktree an ordinary one, for an agent or a job that runs without the sandbox."""
    sync(tree)
    if box := sandbox_dir(tree):
        for name in (_STATE, RECORD):
            (box / name).unlink(missing_ok=True)


def has_left_its_branch(tree: Path) -> bool:
    """Whether something else is checked out inside than outside."""
    box = sandbox_dir(tree)
    last = _load(box) if box else None
    return bool(box and last and last.head and private_git.text_of(box / "git", "HEAD") != f"ref: {last.head}")


def signs_of_change(tree: Path, base_ref: str) -> list[str]:
    """List files of which one changes whenever there is something to sync."""
    box, common = sandbox_dir(tree), common_git_dir(tree)
    assert box
    refs = (common / name for name in (base_ref or "HEAD", "packed-refs", "reftable/tables.list"))
    return list(map(str, (box / "git/logs/HEAD", box / "git/refs/heads/overseer", box.parent / "logs/HEAD", *refs)))


def _load(box: Path) -> Synced | None:
    record = read_record(box / _STATE)
    return Synced(**record) if record else None


def _sync(tree: Path, box: Path, last: Synced) -> None:
    private, (now, tips) = box / "git", _outside(tree, last)
    made = private_git.branches(private).get(last.head) if last.head.startswith(_OURS) else None
    if made and made != last.commit and tips.get(last.head) == last.commit:
        _take_objects(tree, private, [made], [last.commit, *now.bases.values()])
        if now.head == last.head:
            env = {"GIT_REFLOG_ACTION": "overseer: collect"}
            git.output(tree, git.run(tree, "reset", "--quiet", made, "--", timeout=_TIMEOUT, more_env=env))
            now = replace(now, commit=made)
        else:
            git.git(tree, "update-ref", "-m", "overseer: collect", last.head, made, last.commit)
    if (now.head, now.commit) != (last.head, made or last.commit):
        for index in (*box.parent.glob("sharedindex.*"), *box.parent.glob("index")):
            private_git.put(private, index.name, index.read_bytes())
        private_git.put(private, now.head or "HEAD", f"{now.commit}\n".encode())
        private_git.put(private, "HEAD", os.fsencode(f"ref: {now.head}\n" if now.head else f"{now.commit}\n"))
    if tips.get(now.base_ref) not in (None, now.commit, *last.bases.values()):
        _fetch_content(common_git_dir(tree), now)
    for name, commit in now.bases.items() - last.bases.items():
        private_git.put(private, name, f"{commit}\n".encode())
    if now != _load(box):
        write_record(box / _STATE, asdict(now), durable=True)


def _fetch_content(common: Path, now: Synced) -> None:
    """Fetch the files that a merge with the base needs and the repository lacks, since the login is outside."""
    if now.partial:
        git.run(common, "--git-dir=.", "diff", "--shortstat", now.commit, now.base_ref, "--", timeout=_TIMEOUT)
    if now.base_ref.startswith("refs/remotes/") and (common / "lfs/objects").is_dir():
        git.run(common, "--git-dir=.", "lfs", "fetch", now.base_ref.split("/")[2], now.base_ref, timeout=_TIMEOUT)


def _outside(tree: Path, last: Synced) -> tuple[Synced, dict[str, str]]:
    """Read how the real worktree stands, and the commits of the refs that matter."""
    named = {name: ref for name, ref in ((last.base, last.base_ref), (last.trunk, last.trunk_ref)) if name}
    patterns = ("refs/heads", *named.values(), *(f"refs/remotes/*/{name}" for name in named))
    listed = git.git(tree, "for-each-ref", "--format=%(objectname) %(refname) %(HEAD)", *patterns)
    lines = [line.split(" ", 2) for line in listed.splitlines()]
    tips, head = {name: commit for commit, name, _ in lines}, next((x[1] for x in lines if x[2] == "*"), "")
    bases = {name: commit for name, commit in tips.items() if name.startswith("refs/remotes/")}
    for name, ref in named.items():
        if commit := tips.get(ref):
            bases = {f"refs/remotes/origin/{name}": commit, **bases, f"refs/heads/{name}": commit}
    bases.pop(head, None)
    return replace(last, head=head, commit=tips.get(head) or git.git(tree, "rev-parse", "HEAD"), bases=bases), tips


def _take_objects(folder: Path, private: Path, wanted: Iterable[str], known: Iterable[str]) -> None:
    """Copy what the `wanted` commits need into the repository. Each object is hashed and checked anew."""
    borrowed = {"GIT_ALTERNATE_OBJECT_DIRECTORIES": json.dumps(str(private / "objects"), ensure_ascii=False)}
    plain = ("-c", "core.commitGraph=false", "-c", "core.multiPackIndex=false", "-c", "pack.useBitmaps=false")
    revisions = "\n".join([*wanted, "--not", *known, ""])
    with tempfile.TemporaryFile() as pack:
        listing = (*plain, "pack-objects", "--quiet", "--revs", "--stdout", "--missing=allow-promisor")
        git.output(folder, git.run(folder, *listing, timeout=_TIMEOUT, more_env=borrowed, input=revisions, stdout=pack))
        pack.seek(0)
        git.output(folder, git.run(folder, "unpack-objects", "-q", "--strict", timeout=_TIMEOUT, stdin=pack))
    _take_large_files(private / "lfs/objects", common_git_dir(folder) / "lfs/objects")


def _take_large_files(source: Path, target: Path) -> None:
    """Copy Git LFS's content. A file is named by its hash, so no link can bring out any other."""
    for file in source.glob("*/*/*"):
        kept = target / file.name[:2] / file.name[2:4] / file.name
        if re.fullmatch("[0-9a-f]{64}", file.name) and file.is_file() and not kept.exists():
            kept.parent.mkdir(parents=True, exist_ok=True)
            draft = shutil.copyfile(file, kept.with_suffix(".tmp"))
            with draft.open("rb") as content:
                is_whole = hashlib.file_digest(content, "sha256").hexdigest() == file.name
            if is_whole:
                draft.replace(kept)
            draft.unlink(missing_ok=True)


def save_leftovers(root: Path, record: Path, under: str) -> Iterator[str]:
    """Keep the stashes and side branches of a sandbox that is to be deleted. Yield each new ref, named `under` this."""
    private, last = record / "sandbox/git", _load(record / "sandbox") or Synced()
    tips = {f"stash/{number}": commit for number, commit in enumerate(private_git.stashes(private))}
    for name, commit in private_git.branches(private).items():
        if not name.startswith(_OURS) and commit != last.bases.get(name):
            tips[name.removeprefix("refs/")] = commit
    for name, commit in tips.items():
        _take_objects(root, private, [commit], filter(None, [last.commit, *last.bases.values()]))
        if git.git(root, "rev-list", "-1", commit, "--not", "--branches", "--remotes", "--"):
            git.git(root, "update-ref", f"{under}/{name}", commit)
            yield f"{under}/{name}"


if __name__ == "__main__":
    for each in sys.argv[1:]:
        sync(Path(each))
