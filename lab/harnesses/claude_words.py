"""What a line of Claude Code's transcript adds to the conversation."""

from collections.abc import Iterator, Mapping
from typing import Any

from lab.runs.conversation import as_command


def spoken(entry: Mapping[str, Any], main: bool) -> Iterator[tuple[str, str]]:
    """Yield each kind and text. Of a subagent, only the commands and their results count."""
    for block in _blocks(entry["message"]["content"]):
        if block["type"] == "tool_use":
            yield "command", as_command(block["name"], block["input"])
        elif block["type"] == "tool_result":
            yield "result", "\n".join(each.get("text", "") for each in _blocks(block.get("content", "")))
        elif block["type"] == "text" and main:
            yield "said" if entry["type"] == "assistant" else "typed", block["text"]


def _blocks(content: Any) -> list[Mapping[str, Any]]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else list(content)
