"""Which version of a settings file counts, and how much of it a commit has brought."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from lab.errors import OverseerError
from lab.roots import common_git_dir, own_git_dir
from lab.settings.document import document_of
from lab.system import git
from lab.system.files import MIB, as_text
from lab.system.stamps import stamp_of

_USUAL_DEFAULTS = ("main", "master")
_UNDER_WAY = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REBASE_HEAD", "FETCH_HEAD")


@dataclass(frozen=True)
class Source:
    text: str | None
    """None if there is no file."""
    committed: str | None
    """The version that a commit holds. Where `text` differs from it, that is the person's own edit."""
    branch: str = ""
    ignores_edit: bool = False
    """Whether the checkout holds an edit that does not count, because it is not on `branch`."""
    stamps: dict[str, list[int]] = field(default_factory=dict)
    """Of git's files, from before it was asked. While none has changed, git would give the same answer."""


def is_on_usual_default(top: Path) -> bool:
    """Say yes without running git in the commonest case, which a lab's start meets for each of its projects."""
    with suppress(OSError):
        name = (top / ".git/HEAD").read_text("latin-1").strip().removeprefix("ref: refs/heads/")
        remote = top / ".git/refs/remotes/origin/HEAD"
        return name in _USUAL_DEFAULTS and (not remote.exists() or remote.read_text("latin-1").endswith(f"/{name}\n"))
    return False


def source_of(top: Path, file: Path, working: str | None, in_force: str | None, last_branch: str) -> Source:
    """Read the base's version of `file`, or the checkout's, which is `working`, while the base is checked out.

    If the base has no such file, the branch on which it was last found stands in.
    """
    own, common, stamps = own_git_dir(top), common_git_dir(top), dict[str, list[int]]()

    def watch(*paths: Path) -> None:
        stamps.update((str(path), list(stamp_of(str(path)))) for path in paths)

    watch(own / "HEAD", own / "reftable/tables.list", common / "reftable/tables.list", common / "packed-refs")
    watch(common / "refs/remotes/origin/HEAD")
    current, default, refs = _branches(top)
    watch(common / "refs/heads" / current)
    name = str(file.relative_to(top))
    at_head = _text_at(top, "HEAD", name)
    if at_head is None and working is not None:  # Where file names ignore case, a commit may spell it otherwise.
        name = next(iter(git.listed(top, "ls-files", "--", f":(icase,literal){name}")), name)
        at_head = _text_at(top, "HEAD", name)

    named, named_before = _base_in(file, working), _base_in(file, in_force)
    if named in (None, _base_in(file, at_head)):  # Else the person's edit says that this checkout is the one.
        base = named_before or named or default
        for branch in filter(None, (base, last_branch)):
            if branch == current:
                break
            watch(common / "refs/heads" / branch, common / "refs/remotes/origin" / branch)
            text = _text_at(top, refs[branch], name) if branch in refs else None
            if text is not None and (branch != base or base in (default, _base_in(file, text))):
                return Source(text, text, branch, working not in (None, at_head, text), stamps)
    brought = working not in (None, at_head) and _is_in_a_commit(top, name)
    return Source(working, working if brought else at_head, current, False, stamps)


def _branches(top: Path) -> tuple[str, str, dict[str, str]]:
    """Return the branch that is checked out, the repository's default one, and the ref of each branch."""
    listing = ("for-each-ref", "--format=%(HEAD)%00%(refname)%00%(symref)", "refs/remotes/origin", "refs/heads")
    rows = [line.split("\0") for line in git.git(top, *listing).splitlines()]

    def branch(ref: str) -> str:
        return ref.removeprefix("refs/heads/").removeprefix("refs/remotes/origin/")

    refs = {branch(ref): ref for _, ref, _ in reversed(rows)}  # A local branch goes before the remote's.
    defaults = (*(branch(target) for _, ref, target in rows if ref.endswith("/HEAD")), *_USUAL_DEFAULTS)
    current = next((branch(ref) for mark, ref, _ in rows if mark == "*"), "")
    return current, next((name for name in defaults if name in refs), current), refs


def _text_at(top: Path, ref: str, name: str) -> str | None:
    """Read a file as a checkout of `ref` would write it."""
    done = git.run(top, "cat-file", "--filters", f"{ref}:{name}")
    if done.returncode and git.optional(top, "rev-parse", "--verify", "--quiet", f"{ref}:{name}") is None:
        return None
    git.output(top, done)
    if len(done.stdout) > MIB:
        raise OverseerError(f"larger than the limit of 1 MiB on {ref}", "Shorten it", path=top / name)
    return as_text(done.stdout)


def _base_in(file: Path, text: str | None) -> str | None:
    with suppress(OverseerError):
        base = document_of(file, text).get("work", "base") if text else None
        return base if isinstance(base, str) else None
    return None


def _is_in_a_commit(top: Path, name: str) -> bool:
    """Whether git has written the checkout's version, in a merge or a pull that is under way or has failed."""
    if git.commit_of(top, "MERGE_HEAD") and git.listed(top, "diff", "--cached", "--name-only", "--", name):
        return True
    asked = "".join(f"{tip}:{name}\n" for tip in _tips(top))
    blobs = git.output(top, git.run(top, "cat-file", "--batch-check=%(objectname)", input=asked)).split("\n")
    return git.git(top, "hash-object", "--", name) in blobs


def _tips(top: Path) -> Iterator[str]:
    yield from _UNDER_WAY
    yield from git.git(top, "for-each-ref", "--format=%(objectname)", "refs/heads", "refs/remotes", "refs/tags").split()
