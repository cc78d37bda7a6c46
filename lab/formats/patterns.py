"""The one rule by which a path setting names files: that of `.gitignore`, where `*` may also cross folders."""

import re
from collections.abc import Callable, Sequence
from fnmatch import translate
from functools import lru_cache


def checked(pattern: str) -> str:
    """Refuse a pattern that would silently match nothing."""
    if pattern != pattern.strip() or pattern.startswith(("#", "~/")) or ".." in pattern.split("/"):
        raise ValueError("name paths inside the project as .gitignore does, with no space, # or ../ before them")
    _matcher(pattern.removeprefix("!"), False)
    return pattern


def matching(path: str, patterns: Sequence[str], guard: bool = False) -> str | None:
    """Return the pattern that covers `path` or a folder above it. A later one that starts with `!` takes that back.

    A `guard` errs towards a match: it ignores letter case, and its `*` crosses folders even in a bare name.
    """
    for pattern in reversed(patterns):
        if _matcher(pattern.removeprefix("!"), guard)(path.strip("/")):
            return None if pattern.startswith("!") else pattern
    return None


@lru_cache(maxsize=1024)
def _matcher(pattern: str, guard: bool) -> Callable[[str], bool]:
    from pathspec import GitIgnoreSpec

    def folded(text: str) -> str:
        return text.casefold() if guard else text

    pattern = re.sub(r"^(\./+)+|^\.$", "/", folded(pattern))
    pattern = "*" if pattern == "/" else pattern.rstrip("/")
    spec, from_top = GitIgnoreSpec.from_lines([pattern]), pattern.lstrip("/")
    forms = {from_top, from_top.removeprefix("**/")} if guard or "/" in pattern else ()
    crossing = re.compile("|".join(translate(f"{form}/*") for form in forms) or "(?!)")
    return lambda path: spec.match_file(folded(path)) or crossing.match(f"{folded(path)}/") is not None
