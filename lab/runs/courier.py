"""The agent's side of a run, for couriers written in Python. Hooks import it, so it imports little."""

import json
import os
import re
from collections.abc import Mapping

_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASSWORD|CREDENTIAL", re.IGNORECASE)


def append_line(path: str, fields: Mapping[str, object]) -> None:
    """One write, so that lines from several processes never mix."""
    with open(path, "ab", buffering=0) as file:
        file.write(json.dumps(fields).encode() + b"\n")


def signal(run: str, event: str, **fields: object) -> None:
    if "detail" in fields:
        fields["detail"] = redact(str(fields["detail"]), os.environ)
    append_line(f"{run}/signals.jsonl", {"event": event, **fields})


def take(run: str) -> str | None:
    """The oldest message in the inbox, which is then ours alone to deliver."""
    for name in sorted(os.listdir(f"{run}/inbox")):
        try:
            with open(f"{run}/inbox/{name}", encoding="utf-8", errors="replace", newline="") as file:
                text = file.read()
            os.unlink(f"{run}/inbox/{name}")
        except FileNotFoundError:
            continue
        return text
    return None


def message_id(text: str) -> str:
    return text.rstrip().rpartition("\n")[2]


def redact(text: str, env: Mapping[str, str]) -> str:
    """`text` without the keys in `env`, which providers and crashing agents like to quote."""
    for name, value in env.items():
        if len(value) >= 8 and _SECRET_NAME.search(name):
            text = text.replace(value, f"${name}")
    return text
