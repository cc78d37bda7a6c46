"""Parse Markdown files that start with YAML between two `---` lines, as tasks and cases do."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from lab.errors import OverseerError
from lab.formats import yamltext
from lab.system.files import MIB, read_text
from lab.text import composed

LIMIT = 4 * MIB
SPACE = "[ \t\u00a0\u1680\u2000-\u200b\u202f\u205f\u2060\u3000\ufeff]"
"""Matches any character that looks like a space or is invisible. On a Mac, Option-Space types a no-break space."""
OPENING = re.compile(rf"\ufeff?\s*---{SPACE}*(?:\r\n?|\n)")
CLOSING = re.compile(rf"[\r\n]---{SPACE}*(?:\r\n?|\n|\Z)")
_FENCE = re.compile(r" {0,3}(`{3,}|~{3,})")
_HEADING = re.compile(rf" {{0,3}}(#{{1,6}}){SPACE}++(\S.*)")


class Page(NamedTuple):
    path: str
    fields: dict[str, Any]
    """Keys are in lower case. Scalars are text, or None."""
    body: str
    """The body, normalised so that an editor cannot change it by accident: no trailing spaces, accents composed."""
    header: str
    first_line: int

    def text(self, key: str) -> str:
        """Return the text at `key`, or "" if it is not set."""
        value = self.fields.get(key)
        if isinstance(value, str):
            return value.strip()
        if value is not None:
            raise self.error(key, f"{key} must be text", "Put it in quotes")
        return ""

    def texts(self, key: str) -> tuple[str, ...]:
        """Return the list at `key`. A single value without brackets counts as a list of one."""
        value = self.fields.get(key)
        if not value:
            return ()
        items = value if isinstance(value, list) else [value]
        try:
            return tuple(filter(None, [item.strip() for item in items if item is not None]))
        except AttributeError:
            raise self.error(key, f"{key} must be a list of text", "Write [a, b], quoting any colon") from None

    def word(self, key: str) -> str:
        return word(self.text(key))

    def error(self, key: str, cause: str, remedy: str) -> OverseerError:
        line = self.first_line + yamltext.line_of(self.header, [key]) - 1
        return OverseerError(cause, remedy, path=self.path, line=line)


@lru_cache(maxsize=256)
def word(text: str) -> str:
    """Normalise a keyword, so that `In Progress`, `in_progress` and `in-progress` are equal."""
    return "-".join(text.lower().replace("_", " ").split())


def read(path: str, mend: Callable[[str], str] | None = None) -> Page:
    return parse(read_text(path, LIMIT), path, mend)


def parse(text: str, path: str, mend: Callable[[str], str] | None = None) -> Page:
    """Parse a file's text. If given, `mend` first converts a tool's dialect to YAML without moving any line."""
    start, end, rest = locate(text, path)
    header = mend(text[start:end]) if mend else text[start:end]
    first_line = text.count("\n", 0, start) + 1
    found = yamltext.parse(header, path, first_line)
    if not isinstance(found, dict | None):
        raise OverseerError("the front matter is not a mapping", "Write 'key: value' lines", path=path, line=first_line)
    fields = found or {}
    if not "".join(fields).islower():
        fields = {key.lower(): value for key, value in fields.items()}
        if found and len(fields) < len(found):
            cause = "two keys differ only in letter case"
            raise OverseerError(cause, "Keep one of them", path=path, line=first_line)
    return Page(path, fields, _tidy(text[rest:]), header, first_line)


def _tidy(body: str) -> str:
    return composed("\n".join(map(str.rstrip, body.split("\n"))).strip())


def locate(text: str, path: str) -> tuple[int, int, int]:
    """Return the offsets at which the YAML starts and ends, and at which the body starts."""
    opening = OPENING.match(text)
    if not opening:
        raise OverseerError("no front matter", "Begin with '---', the fields, and '---'", path=path, line=1)
    closing = CLOSING.search(text, opening.end() - 1)
    if not closing:
        raise OverseerError("the front matter never ends", "Close it with a '---' line", path=path, line=1)
    return opening.end(), closing.start() + 1, closing.end()


def outline(body: str) -> Iterator[tuple[int, str]]:
    """Yield (level, text) for each line, with level 0 for all but headings. A `#` in a code fence is no heading."""
    fence = ""
    for line in body.split("\n"):
        if mark := _FENCE.match(line):
            if not fence:
                fence = "" if "`" in line[mark.end() :] else mark[1]
            elif mark[1].startswith(fence) and not line[mark.end() :].strip():
                fence = ""
        heading = None if fence else _HEADING.match(line)
        if heading:
            yield len(heading[1]), heading[2].strip()
        else:
            yield 0, line


def first_heading(body: str) -> str:
    if heading := _HEADING.match(body):
        return heading[2].strip()
    return next((text for level, text in outline(body) if level), "")


def section_name(heading: str) -> str:
    return word(heading.rstrip(":# \u00a0\u200b\u2060\ufeff"))


def sections(body: str) -> dict[str, str]:
    """Map each `##` heading, normalised by `word`, to the text under it. Repeated headings are joined."""
    found: dict[str, list[str]] = {}
    lines: list[str] = []
    for level, text in outline(body):
        if level in (1, 2):
            lines = found.setdefault(section_name(text), []) if level == 2 else []
        else:
            lines.append(f"{'#' * level} {text}" if level else text)
    return {name: "\n".join(lines).strip() for name, lines in found.items()}
