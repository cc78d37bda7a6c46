"""Helpers for couriers written in Python: take messages, and write signals. Hooks load this, so it imports little."""

import errno
import json
import os
import re
import time
from collections.abc import Mapping

STEERED = "steered"
"""A marker file. From then on, the run gets its messages between tool calls."""

_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASSWORD|CREDENTIAL", re.IGNORECASE)
_COARSEST_TICK = 2
_empty_at: dict[str, float] = {}


def append_line(path: str, fields: Mapping[str, object]) -> None:
    """Append one JSON line in a single write, so that lines from several processes never mix."""
    line = json.dumps(fields).encode() + b"\n"
    with open(path, "ab+", buffering=0) as file:
        if file.tell() and os.pread(file.fileno(), 1, file.tell() - 1) != b"\n":
            line = b"\n" + line  # A full disk cut the last line short.
        if file.write(line) < len(line):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), path)


def signal(run: str, event: str, **fields: object) -> None:
    """Append a signal. On a full disk it waits for space, since an agent whose `idle` is lost is never woken."""
    if "detail" in fields:
        fields["detail"] = redact(str(fields["detail"]), os.environ)
    if event == "usage":  # It may be read much later.
        fields["at"] = time.time()
    while True:
        try:
            return append_line(f"{run}/signals.jsonl", {"event": event, **fields})
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            time.sleep(0.5)


def waiting(run: str) -> list[str]:
    """List the inbox, oldest first. An empty one is not listed again until it has changed."""
    inbox = f"{run}/inbox"
    changed = os.stat(inbox).st_mtime
    if _empty_at.get(run) == changed:
        return []
    settled = abs(time.time() - changed) > _COARSEST_TICK  # Any later change will leave another mtime.
    names = sorted(os.listdir(inbox))
    if not names and settled:
        _empty_at[run] = changed
    return names


def take(run: str) -> str | None:
    """Remove the oldest message from the inbox and return it, or None if there is none."""
    for name in waiting(run):
        try:
            with open(f"{run}/inbox/{name}", encoding="utf-8", errors="replace", newline="") as file:
                text = file.read()
            os.unlink(f"{run}/inbox/{name}")
        except FileNotFoundError:
            continue
        return text
    return None


def requested(run: str, name: str) -> bool:
    """Take the request `interrupt` or `compact`, if Overseer has made it. One that does not apply now is dropped."""
    try:
        os.unlink(f"{run}/{name}")
    except OSError:
        return False
    return True


def take_midway(run: str) -> str | None:
    """Take a message that is not to wait for the end of the turn."""
    return take(run) if os.path.exists(f"{run}/{STEERED}") else None


def message_id(text: str) -> str:
    return text.rstrip().rpartition("\n")[2]


def revive_eyes() -> None:
    """Restart the eyes if they have died. Call it every few seconds. Eyes stopped on purpose leave no pid file."""
    try:
        with open(os.environ["OVERSEER_EYES_PID_FILE"]) as file:
            if _exists(int(file.read())):
                return
        stamp = f"{os.environ['OVERSEER_RUN']}/revived"  # A file, since each hook is a new process.
        if os.path.exists(stamp) and 0 <= time.time() - os.path.getmtime(stamp) < 60:
            return
        open(stamp, "w").close()
        import subprocess

        # The shell exits at once, so a courier that lives on is left no child to wait for.
        subprocess.run(["/bin/sh", "-c", "overseer eyes start </dev/null >/dev/null 2>&1 &"])
    except (KeyError, ValueError, OSError):
        return


def _exists(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


def redact(text: str, env: Mapping[str, str]) -> str:
    """Replace the values of secret variables in `text` with their names. Providers often quote a key in errors."""
    for name, value in env.items():
        if len(value) >= 8 and _SECRET_NAME.search(name):
            text = text.replace(value, f"${name}")
    return text
