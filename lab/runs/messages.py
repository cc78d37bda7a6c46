"""Sending a message to a run."""

import json
import os
import re
import time
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from lab.runs import conversation
from lab.runs.courier import append_line
from lab.system.files import write_whole

FIRST = "first"
"""The kind of a first prompt."""


@dataclass(frozen=True)
class Sent:
    id: str
    kind: str
    at: float
    timeout: float
    """How long the harness has to accept it, once it is taken."""
    in_arguments: bool = False


def new_id(folder: Path) -> str:
    """Return a message id that sorts after every earlier id of this run, whatever the clock does."""
    return f"msg-{_last_number(folder / 'sent.jsonl') + 1:06}-{os.urandom(4).hex()}"


def _last_number(log: Path) -> int:
    """Return the number in the newest message's id, reading only the end of the log."""
    with suppress(FileNotFoundError), log.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - 4096))
        return max(map(int, re.findall(rb'"msg-(\d+)-', file.read())), default=0)
    return 0


def stamped(text: str, message_id: str) -> str:
    """Append the id to a message. It comes last, so that a truncated message produces no receipt."""
    return f"{text.rstrip()}\n\n{message_id}"


def send(
    folder: Path, text: str, kind: str, *, message_id: str = "", timeout: float = 60, in_arguments: bool = False
) -> str:
    """Put a message in a run's inbox, or only record one that travels in its arguments. Returns its id."""
    sent = Sent(message_id or new_id(folder), kind, time.time(), timeout, in_arguments)
    write_whole(folder / f"last-{kind}", text)
    if not in_arguments:
        # Drafted outside the inbox, where a courier may take any file that it sees.
        write_whole(folder / sent.id, stamped(text, sent.id))
    # Recorded first: after a kill in between it is stranded, rather than arriving untracked.
    append_line(str(folder / "sent.jsonl"), asdict(sent))
    conversation.note(str(folder), conversation.TOLD, text)
    if not in_arguments:
        deliver(folder, sent.id)
    return sent.id


def stranded(folder: Path, message_id: str) -> bool:
    """Whether a recorded message has not reached the inbox. If the seat is not locked, its sender was killed."""
    return (folder / message_id).exists()


def deliver(folder: Path, message_id: str) -> None:
    (folder / message_id).rename(folder / "inbox" / f"{message_id}.txt")


def kept_text(folder: Path, kind: str) -> str | None:
    """Return the text of the last message of a kind, to send it again."""
    try:
        with open(os.open(folder / f"last-{kind}", os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            return file.read().decode(errors="surrogateescape")
    except FileNotFoundError:
        return None


def json_lines(path: Path) -> list[dict[str, Any]]:
    """Read the objects of a JSON-lines file, skipping lines that are truncated or hold something else."""
    try:
        return json_objects(path.read_bytes())
    except FileNotFoundError:
        return []


def json_objects(data: bytes) -> list[dict[str, Any]]:
    """The objects in some lines of a log."""
    found = []
    for line in data.splitlines():
        try:
            value = json.loads(line)
        except (ValueError, RecursionError):
            continue
        if isinstance(value, dict):
            found.append(value)
    return found
