"""Add or remove a project in the text of a topology file, changing no other byte."""

import copy
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import yaml

from lab.errors import OverseerError
from lab.formats import yamltext
from lab.formats.editing import line_end, render

Entry = Mapping[str, str]

_LINE_END = re.compile(r"\r\n?|\n|\Z")


def with_entry(text: str, path: Path, entry: Entry) -> str:
    return _verified_edit(text, path, lambda entries: [*entries, entry], lambda body: _add(body, entry))


def without_entry(text: str, path: Path, index: int) -> str:
    return _verified_edit(
        text, path, lambda entries: entries[:index] + entries[index + 1 :], lambda body: _remove(body, index)
    )


def _verified_edit(text: str, path: Path, intend: Callable[[list[Any]], list[Any]], edit: Callable[[str], str]) -> str:
    """Apply `edit` and return the text. Raise unless it parses to the intended list, with all else unchanged."""
    body = text.removeprefix("\ufeff")
    intended = copy.deepcopy(yamltext.parse(body, path) or {})
    topology = intended.get("topology") or {}
    intended["topology"] = topology | {"projects": intend(topology.get("projects") or [])}
    try:
        edited = edit(body)
        if yamltext.parse(edited, path) == intended:
            return text.removesuffix(body) + edited
    except (OverseerError, yaml.YAMLError, LookupError):
        pass
    cause = "its list cannot be changed without harm to the rest, as when it uses anchors or aliases"
    raise OverseerError(cause, "Edit the file yourself", path=path)


def _add(text: str, entry: Entry) -> str:
    top = _compose(text)
    topology_key, topology = _child(top, "topology")
    projects_key, projects = _child(topology, "projects")
    item = f"- {render(entry)}"
    if projects and projects.value and isinstance(projects, yaml.SequenceNode):
        last = projects.value[-1]
        if projects.flow_style:
            lead = text[_line_start(text, last.start_mark.index) : last.start_mark.index]
            gap = line_end(text) + lead if lead.isspace() else " "
            return _splice(text, _end(text, last), _end(text, last), f",{gap}{render(entry)}")
        indent = " " * projects.start_mark.column
        if last.flow_style:
            return _insert_lines(text, _end(text, last), indent + item)
        first, *rest = (f"{key}: {render(value)}" for key, value in entry.items())
        return _insert_lines(text, _end(text, last), f"{indent}- {first}", *(f"{indent}  {line}" for line in rest))

    # The list is empty, or it or its section is missing.
    for key, node, parent, name, value in (
        (projects_key, projects, topology, "projects", [entry]),
        (topology_key, topology, top, "topology", {"projects": [entry]}),
    ):
        if not isinstance(parent, yaml.MappingNode):
            continue
        if parent.flow_style and node:
            return _splice(text, node.start_mark.index, node.end_mark.index, render(value))
        if parent.flow_style:
            at = parent.start_mark.index + 1
            return _splice(text, at, at, f"{name}: {render(value)}{', ' if parent.value else ''}")
        indent = " " * parent.value[0][0].start_mark.column
        lines = [f"  {item}"] if name == "projects" else ["  projects:", f"    {item}"]
        if not node:
            return _insert_lines(text, _end(text, parent), *(indent + line for line in (f"{name}:", *lines)))
        text = text[: node.start_mark.index].rstrip(" \t") + text[node.end_mark.index :]
        return _insert_lines(text, key.end_mark.index, *(indent + line for line in lines))
    return _insert_lines(text, len(text.rstrip()), "topology:", "  projects:", f"    {item}")


def _remove(text: str, index: int) -> str:
    key, projects = _child(_child(_compose(text), "topology")[1], "projects")
    if not projects or projects.start_mark.index < key.start_mark.index:
        raise LookupError("a list that is written elsewhere")
    item = projects.value[index]
    start, end = item.start_mark.index, _end(text, item)
    tokens = list(yaml.scan(_tabless(text), Loader=yaml.BaseLoader))
    if projects.flow_style:
        after = next(token for token in tokens if token.start_mark.index >= end)
        if isinstance(after, yaml.FlowEntryToken):
            text = _splice(text, after.start_mark.index, after.end_mark.index, "")
        return _cut(text, start, end)
    dashes = [token.start_mark.index for token in tokens if isinstance(token, yaml.BlockEntryToken)]
    text = _cut(text, [dash for dash in dashes if dash < start][-1], end)
    if len(projects.value) > 1:
        return text
    colon = text.index(":", key.end_mark.index) + 1
    return _splice(text, colon, colon, " []")


def _cut(text: str, start: int, end: int) -> str:
    """Remove an entry from the text, with any lines that it has to itself. Lines with only a comment stay."""
    first, last = _line_start(text, start), _line_stop(text, end)
    if text[first:start].strip() or text[end:last].strip()[:1] not in ("", "#"):
        return text[:start] + text[end:].lstrip(" ")
    comments = [line for line in text[first:last].splitlines(keepends=True) if line.lstrip().startswith("#")]
    return text[:first] + "".join(comments) + _LINE_END.sub("", text[last:], count=1)


def _compose(text: str) -> Any:
    return yaml.compose(_tabless(text), Loader=yaml.BaseLoader)


def _tabless(text: str) -> str:
    """Replace tabs with spaces. We need Python's parser for its character offsets, and it refuses tabs."""
    return text.replace("\t", " ")


def _child(node: Any, name: str) -> tuple[Any, Any]:
    pairs = node.value if isinstance(node, yaml.MappingNode) else ()
    return next((pair for pair in pairs if pair[0].value == name), (None, None))


def _end(text: str, node: Any) -> int:
    """Return the offset just past a node's last character. A block's own end mark is where the next node starts."""
    while isinstance(node, yaml.CollectionNode) and not node.flow_style:
        inner = node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1]
        if inner.start_mark.index <= node.start_mark.index:
            raise LookupError("an alias, whose marks are its anchor's")
        node = inner
    return len(text[: node.end_mark.index].rstrip())


def _line_start(text: str, at: int) -> int:
    return max(text.rfind("\n", 0, at), text.rfind("\r", 0, at)) + 1


def _line_stop(text: str, at: int) -> int:
    return next(_LINE_END.finditer(text, at)).start()


def _insert_lines(text: str, at: int, *lines: str) -> str:
    stop = _line_stop(text, at)
    return _splice(text, stop, stop, "".join(line_end(text) + line for line in lines))


def _splice(text: str, start: int, end: int, new: str) -> str:
    return text[:start] + new + text[end:]
