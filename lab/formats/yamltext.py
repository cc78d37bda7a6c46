"""Parse hand-written YAML, with limits on its size and helpful errors.

Scalars stay text (`010` and `no` are what they look like); the reader of a field converts it. The value
is built from libyaml's events, because its own composer recurses in C and accepts duplicate keys.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import yaml

from lab.errors import OverseerError

MAX_DEPTH = 32
MAX_VALUES = 100_000
_NULLS = frozenset(("", "~", "null", "Null", "NULL"))
_COMMON_MISTAKES = {
    r"^ *\t": "Indent with spaces, not tabs",
    r"(^ *|[:-])\u00a0": "Retype the no-break space on or before that line as a plain one",
    r"^```": "Remove the Markdown fence",
    r"^(<{7}|={7}|>{7})": "Resolve the merge conflict",
}


def parse(text: str, path: Path | str, first_line: int = 1) -> Any:
    """Parse the one document in `text`, or return None if it is empty. Errors count lines from `first_line`."""
    parser = yaml.CBaseLoader(text)
    try:
        return _Builder(iter(parser.get_event, None)).document()
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        cause = " ".join(filter(None, (error.problem, error.context)))
        line = first_line + mark.line if mark else None
        remedy = error.note or _remedy(text, error)
        raise OverseerError(f"not valid YAML: {cause}", remedy, path=path, line=line) from None
    except yaml.reader.ReaderError as error:
        line = first_line + text.encode().count(b"\n", 0, error.position)
        raise OverseerError(f"not valid YAML: {error.reason}", "Remove it", path=path, line=line) from None


def _remedy(text: str, error: yaml.MarkedYAMLError) -> str:
    """Suggest a fix for a common mistake that libyaml's message does not name. It may report the line after."""
    lines = [mark.line for mark in (error.context_mark, error.problem_mark) if mark] or [0]
    near = text.split("\n")[max(min(lines) - 1, 0) : max(lines) + 1]
    found = (remedy for pattern, remedy in _COMMON_MISTAKES.items() if any(re.search(pattern, line) for line in near))
    return next(found, "Check the indentation, quotes and brackets there")


def line_of(text: str, keys: Sequence[str | int]) -> int:
    """Return the line of the value at `keys`, or of its nearest ancestor, in a text that `parse` accepted."""
    node, line = _composed(text), 0
    for key in keys:
        entries = _entries(node)
        if key not in entries:
            break
        start, node = entries[key]
        line = start.start_mark.line
    return line + 1


# Both are cached, since a file may have a fault, and so a line to find, in each of thousands of entries.
@lru_cache(maxsize=4)
def _composed(text: str) -> Any:
    return yaml.compose(text, Loader=yaml.CBaseLoader)


@lru_cache(maxsize=MAX_DEPTH)
def _entries(node: Any) -> dict[str | int, tuple[Any, Any]]:
    """Map each key or index of a node to the node at which that entry starts, and its value."""
    if isinstance(node, yaml.MappingNode):
        return {name.value: (name, value) for name, value in node.value}
    items = node.value if isinstance(node, yaml.SequenceNode) else ()
    return {index: (item, item) for index, item in enumerate(items)}


def _yaml_error(event: Any, cause: str, remedy: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=cause, problem_mark=event.start_mark, note=remedy)


@dataclass
class _Builder:
    events: Iterator[Any]
    anchors: dict[str, tuple[Any, int, int]] = field(default_factory=dict)  # value, size, height
    size: int = 0
    deepest: int = 0

    def document(self) -> Any:
        next(self.events)
        if type(next(self.events)) is yaml.StreamEndEvent:
            return None
        value = self.value(next(self.events), 0)
        next(self.events)
        event = next(self.events)
        if type(event) is not yaml.StreamEndEvent:
            raise _yaml_error(event, "a second document", "Remove the '---' line")
        return value

    def value(self, event: Any, depth: int) -> Any:
        kind, size = type(event), self.size
        if kind is yaml.AliasEvent:
            if event.anchor not in self.anchors:
                raise _yaml_error(event, f"unknown alias *{event.anchor}", "Put text that starts with * in quotes")
            value, size, height = self.anchors[event.anchor]
            self.grow(event, size, depth + height)
            return value
        outer, self.deepest = self.deepest, depth
        self.grow(event, 1, depth)
        if kind is yaml.ScalarEvent:
            # Long text weighs more, so that aliases cannot multiply it past the limit either.
            self.size += len(event.value) // 100
            value = None if not event.style and event.value in _NULLS else event.value
        elif kind is yaml.SequenceStartEvent:
            value = [self.value(item, depth + 1) for item in self.until(yaml.SequenceEndEvent)]
        else:
            value = self.mapping(depth + 1)
        if event.anchor:
            self.anchors[event.anchor] = value, self.size - size, self.deepest - depth
        self.deepest = max(outer, self.deepest)
        return value

    def mapping(self, depth: int) -> dict[str, Any]:
        found: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for event in self.until(yaml.MappingEndEvent):
            if type(event) is not yaml.ScalarEvent:
                raise _yaml_error(event, "a key must be text", "Put a value that has braces in quotes")
            if event.value in found:
                raise _yaml_error(event, f"the key '{event.value}' is given twice", "Keep one of them")
            value = self.value(next(self.events), depth)
            if event.value != "<<" or event.style:
                found[event.value] = value
                continue
            for base in value if isinstance(value, list) else [value]:
                if not isinstance(base, dict):
                    raise _yaml_error(event, "'<<' merges only mappings", "Give it an alias of a mapping")
                merged = base | merged
        return merged | found

    def until(self, end: type) -> Iterator[Any]:
        for event in self.events:
            if type(event) is end:
                return
            yield event

    def grow(self, event: Any, size: int, depth: int) -> None:
        self.size += size
        if depth > self.deepest:
            self.deepest = depth
        if depth > MAX_DEPTH:
            raise _yaml_error(event, f"nested deeper than the limit of {MAX_DEPTH}", "Flatten it")
        if self.size > MAX_VALUES:
            cause = f"more than the limit of {MAX_VALUES:,} values, counting what aliases repeat"
            raise _yaml_error(event, cause, "Shorten it")
