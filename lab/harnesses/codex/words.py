"""What an item of a Codex turn adds to the conversation."""

from collections.abc import Iterator, Mapping
from typing import Any

from lab.runs.conversation import as_command


def spoken(item: Mapping[str, Any], is_over: bool) -> Iterator[tuple[str, str]]:
    """Yield each kind and text, as the item starts or as it ends."""
    match item["type"], is_over:
        case "userMessage", True:
            yield "typed", "\n".join(part.get("text", "") for part in item["content"])
        case "agentMessage", True:
            yield "said", item["text"]
        case "commandExecution", False:
            yield "command", item["command"]
        case "commandExecution", True:
            status = f"\n[exit status {item['exitCode']}]" if item.get("exitCode") else ""
            yield "result", (item.get("aggregatedOutput") or "").rstrip() + status
        case "fileChange", True:
            for change in item["changes"]:
                yield from (("command", f"edit {change['path']}"), ("result", change.get("diff", "")))
        case "mcpToolCall" | "dynamicToolCall" | "webSearch", True:
            yield "command", as_command(item.get("tool", "search"), item.get("arguments", item.get("query")))
            parts = (item.get("result") or {}).get("content") or item.get("contentItems") or ()
            yield "result", "\n".join(part.get("text", "") for part in parts)
