"""Comparing the paths that tasks expect to touch."""

import posixpath
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase


def overlap(one: str, other: str) -> bool:
    """Say whether two paths can name the same file. Each may be a file, a folder or a glob."""
    one, other = (posixpath.normpath(path).lstrip("/") for path in (one, other))
    pairs = ((one, other), (other, one))
    return any(outer in (inner, ".") or fnmatchcase(f"{inner}/", f"{outer}/*") for outer, inner in pairs)


def first_shared(ours: Iterable[str], theirs: Sequence[str]) -> str | None:
    """Return the first of our paths that overlaps one of theirs."""
    return next((path for path in ours if any(overlap(path, other) for other in theirs)), None)
