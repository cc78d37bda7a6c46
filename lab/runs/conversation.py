"""A coworker's conversation, as its courier notes it for `overseer logs`. Couriers load this, so it imports little."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress

from lab.runs.courier import append_line, redact

FILE = "conversation.jsonl"
"""Only a run that has this file gets one noted. Each line has a `kind` and a `text`."""
PANE = "pane.txt"
"""What the pane showed at the end, if the courier noted nothing."""
TOLD = "told"
"""A message of Overseer's own. A courier notes the other kinds."""
KINDS = (TOLD, "typed", "said", "command", "result")

_LONGEST = 40_000
_OURS = re.compile(r"msg-\d{6}-[0-9a-f]{8}")
_ONLY_OVERSEER = re.compile(r"(\S*sh -l?c ['\"])?overseer ")


def note(run: str, kind: str, text: str) -> None:
    """Of a long text, the start and the end are kept. A full disk must not stop the agent."""
    path = f"{run}/{FILE}"
    if not (text.strip() and os.path.exists(path)) or (kind == "typed" and _OURS.search(text)):
        return
    text = redact(text, os.environ)
    if len(text) > _LONGEST and kind != TOLD:
        text = f"{text[: _LONGEST // 2]}\n[{len(text) - _LONGEST:,} characters are left out]\n{text[-_LONGEST // 2 :]}"
    with suppress(OSError):
        append_line(path, {"kind": kind, "text": text})


def as_command(tool: str, arguments: object) -> str:
    """Write a tool call as one would type it."""
    if isinstance(arguments, dict) and isinstance(arguments.get("command"), str):
        return str(arguments["command"])
    return f"{tool} {json.dumps(arguments, ensure_ascii=False)}"


def entries(run: str, offset: int = 0) -> Iterator[tuple[int, str, str]]:
    """Yield the offset after each whole entry, its kind and its text. The agent can write the file."""
    with suppress(OSError), open(os.open(f"{run}/{FILE}", os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        file.seek(offset)
        while (line := file.readline()).endswith(b"\n"):
            with suppress(ValueError, LookupError, TypeError, RecursionError):
                entry = json.loads(line)
                if entry["kind"] in KINDS:
                    yield file.tell(), entry["kind"], str(entry["text"])


def is_noted(run: str) -> bool:
    return any(kind != TOLD for _, kind, _ in entries(run))


def has_run_a_command(run: str) -> bool:
    """Whether the agent did anything but talk to Overseer."""
    return any(kind == "command" and not _ONLY_OVERSEER.match(text) for _, kind, text in entries(run))
