"""A fast parser for the simple YAML of most front matter: one `key: value` or `- item` to a line.

It is several times faster than libyaml's events. It answers only where it is sure to agree with them.
"""

import re
from functools import lru_cache
from typing import Any

NULLS = frozenset(("", "~", "null", "Null", "NULL"))
_MAX_LENGTH = 20_000  # Too short to pass any limit on values.
_SCALAR = r"""(\w(?:[^:#]|:(?=[^ ])|(?<! )#)*+)|'((?:[^']|'')*+)'|"([^"\\]*+)\""""
_LINE = re.compile(rf"(?:(\w[\w-]{{0,99}}):|( *)-)(?: ++(?:{_SCALAR}|\[([\w ,./-]*+)\])?)? *")
_ITEM = re.compile(r" *(\w[\w ./-]*)")


def read(text: str) -> dict[str, Any] | None:
    """Parse `text` as a mapping, or return None if it needs the full parser."""
    if len(text) > _MAX_LENGTH:
        return None
    found: dict[str, Any] = {}
    owner = indent = None  # The key whose list may follow, and how far that list is indented.
    for line in text.split("\n"):
        if not line:
            continue
        entry = _entry(line)
        if not entry:
            return None
        key, spaces, value, bare = entry
        if type(value) is tuple:
            value = list(value)
        if key:
            if key in found:
                return None
            found[key], owner, indent = value, key if bare else None, None
        elif owner and indent is None:
            found[owner], indent = [value], spaces
        elif owner and indent == spaces:
            found[owner].append(value)
        else:
            return None
    return found or None


@lru_cache(maxsize=1024)  # Most lines, such as `status: pending`, are in many files.
def _entry(line: str) -> tuple[str | None, str | None, object, bool] | None:
    """Parse one line into (key, indentation of a list item, value, whether the value was left out)."""
    match = _LINE.fullmatch(line) if line.isprintable() else None
    if not match:
        return None
    key, spaces, plain, single, double, flow = match.groups()
    value: object = double
    if plain:
        value = _plain(plain)
    elif single is not None:
        value = single.replace("''", "'")
    elif flow is not None:
        items = flow.split(",") if flow.strip() else []
        if not all(map(_ITEM.fullmatch, items)):
            return None
        value = tuple(map(_plain, items))
    elif double is None and not key:
        return None
    return key, spaces, value, value is None and not plain


def _plain(text: str) -> str | None:
    text = text.strip()
    return None if text in NULLS else text
