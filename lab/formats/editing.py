"""Edit the front matter and body of a Markdown file, leaving every other byte as it is."""

import json
import os
import re
import stat
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from lab.errors import OverseerError
from lab.formats import frontmatter, yamltext
from lab.system.files import unix_lines, write_whole

# Narrow, since the tools that share these files use YAML 1.1 and 1.2, which take different words for numbers.
_PLAIN = re.compile(r"(?!(y|n|yes|no|on|off|true|false|null)\Z)([^\W\d_]|\w{3}\.t\.|\.{0,2}/)([\w./ -]*[\w./-])?", re.I)
_KEY = re.compile(r"[a-z_][a-z0-9_-]{0,99}")
_LINE_END = re.compile(r"\r\n?|\n")


class _Entry(NamedTuple):
    start: int
    key_end: int
    end: int
    comments: list[str]
    """The comments between the key and the end of its value."""


def render(value: object) -> str:
    """Render `value` as YAML on one line."""
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(render, value))}]"
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{render(key)}: {render(item)}" for key, item in value.items()) + "}"
    if isinstance(value, int | float | None):
        return json.dumps(value)
    text = str(value)
    if _PLAIN.fullmatch(text):
        return text
    return yaml.safe_dump(text, default_style='"', allow_unicode=True, width=sys.maxsize).strip()


def compose(fields: Mapping[str, object], body: str) -> str:
    """Return the text of a new file with this front matter and body. Fields that are None are left out."""
    header = "".join(f"{_valid_key(key)}: {render(value)}\n" for key, value in fields.items() if value is not None)
    return f"---\n{header}---\n" + (f"\n{_lines(body)}\n" if body.strip() else "")


def set_fields(text: str, path: str, fields: Mapping[str, object], mend: Callable[[str], str] | None = None) -> str:
    """Return `text` with `fields` set in its front matter. None removes a field; an equal value is not rewritten."""
    expected = frontmatter.parse(_lines(text), path, mend).fields
    for key, value in fields.items():
        new_value = yamltext.parse(f"{_valid_key(key)}: {render(value)}", path)[key]
        if expected.get(key) == new_value:
            continue
        expected = expected | {key: new_value}
        if value is None:
            del expected[key]
        try:
            start, end, _ = frontmatter.locate(text, path)
            text = text[:start] + _set(text[start:end], key, value, line_end(text)) + text[end:]
            safe = frontmatter.parse(_lines(text), path, mend).fields == expected
        except (OverseerError, yaml.YAMLError):
            safe = False
        if not safe:  # As when other keys borrow its value through an anchor.
            raise OverseerError(f"'{key}' can't be changed without harm to the rest", "Edit the file", path=path)
    return text


def set_nested(text: str, path: str, keys: Sequence[str], value: object) -> str:
    """Return a YAML file's `text` with the value at `keys` set. None removes it."""
    known = yamltext.parse(text, path) or {}
    expected = _with_value(known, keys, yamltext.parse(f"x: {render(value)}", path)["x"])
    with suppress(OverseerError, yaml.YAMLError):
        end = line_end(text)
        changed = _set_nested(text + end * (text[-1:] not in "\r\n"), known, keys, value, end)
        if _without_empty(yamltext.parse(changed, path) or {}) == _without_empty(expected):
            return changed
    raise OverseerError(f"{'.'.join(keys)} can't be changed without harm to the rest", "Edit the file", path=path)


def _set_nested(text: str, known: Mapping[str, Any], keys: Sequence[str], value: object, end: str) -> str:
    (key, *rest), entries = keys, _entries(text)
    entry, inner = entries.get(key.lower()), known.get(key)
    if not entry:
        indent = _indent(text, next(iter(entries.values()))) if entries else ""
        nested = end.join(f"{indent}{'  ' * depth}{render(name)}:" for depth, name in enumerate(keys))
        return text if value is None else f"{text}{nested} {render(value)}{end}"
    opening = re.compile(r" *:[ \t]*(#[^\r\n]*)?(\r\n?|\n)").match(text, entry.key_end)
    if rest and opening and isinstance(inner, dict) and not text[opening.end() :].lstrip().startswith("{"):
        last = _LINE_END.search(text, entry.end)
        assert last
        block = _set_nested(text[opening.end() : last.end()], inner, rest, value, end)
        return text[: opening.end()] + block + text[last.end() :]
    return _set(text, key.lower(), _with_value(inner, rest, value), end)


def _with_value(known: Any, keys: Sequence[str], value: object) -> Any:
    if not keys:
        return value
    known = known if isinstance(known, dict) else {}
    return {
        key: each
        for key, each in (known | {keys[0]: _with_value(known.get(keys[0]), keys[1:], value)}).items()
        if each is not None
    }


def _without_empty(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    inner = {key: _without_empty(each) for key, each in value.items()}
    return {key: each for key, each in inner.items() if each not in (None, {})}


def set_heading(text: str, path: str, old: str, new: str) -> str:
    """Change the body's opening heading from `old` to `new`. Any other heading is left alone."""
    body = frontmatter.locate(text, path)[2]
    space = frontmatter.SPACE
    heading = re.compile(rf"\s*#+{space}+({re.escape(old)}){space}*(?:[\r\n]|\Z)").match(text, body)
    return text[: heading.start(1)] + new + text[heading.end(1) :] if heading else text


def append(text: str, paragraph: str) -> str:
    end = line_end(text)
    gap = end * (2 - len(_LINE_END.findall(text, len(text.rstrip("\r\n")))))
    return text + gap + _lines(paragraph).replace("\n", end) + end


def line_end(text: str) -> str:
    match = _LINE_END.search(text)
    return match[0] if match else "\n"


def replace_file(path: str, text: str) -> None:
    """Replace the file atomically, following symlinks and keeping its permissions."""
    target = Path(os.path.realpath(path))
    mode = stat.S_IMODE(target.stat().st_mode)
    write_whole(target, text, mode)
    target.chmod(mode)  # The umask may have narrowed it.


def _valid_key(key: str) -> str:
    if not _KEY.fullmatch(key):
        raise OverseerError(f"'{key}' can't be a key", "Use lower-case letters, digits, '_' and '-'")
    return key


def _lines(text: str) -> str:
    return unix_lines(text).strip("\n")


def _set(header: str, key: str, value: object, end: str) -> str:
    entries = _entries(header)
    entry = entries.get(key)
    if not entry:
        indent = _indent(header, next(iter(entries.values()))) if entries else ""
        return f"{header}{indent}{key}: {render(value)}{end}"
    indent = _indent(header, entry)
    before = header[: entry.start] + "".join(f"{comment}{end}{indent}" for comment in entry.comments)
    after = header[entry.end :]
    if value is not None:
        return f"{before}{header[entry.start : entry.key_end]}: {render(value)}{after}"
    if rest := re.match(r"[ \t]*(\r\n?|\n)", after):
        return before.removesuffix(indent) + after[rest.end() :]
    return before + after.lstrip(" \t")


def _indent(header: str, entry: _Entry) -> str:
    before = header[: entry.start]
    return before[len(before.rstrip(" ")) :]


def _entries(header: str) -> dict[str, _Entry]:
    """Return the position of each top-level key and its value in the header."""
    # Python's parser counts in characters, but refuses a tab or a leading @. Neither swap moves anything.
    events: Iterator[Any] = yaml.parse(header.replace("@", "_").replace("\t", " "), Loader=yaml.BaseLoader)
    entries, depth, end = {}, 0, 0
    key: Any = None
    comments: list[str] = []
    for event in events:
        scalar = isinstance(event, yaml.ScalarEvent)
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if key is None:
            if depth == 1 and scalar:
                key, end, comments = event, event.end_mark.index, []
            continue
        first, last = event.start_mark.index, event.end_mark.index
        if first < last or scalar:  # A block's end is marked where the next key starts.
            comments += re.findall(r"#[^\r\n]*", header[end:first])
            end = first + len(header[first:last].rstrip())
        if depth == 1:
            entries[key.value.lower()] = _Entry(key.start_mark.index, key.end_mark.index, end, comments)
            key = None
    return entries
