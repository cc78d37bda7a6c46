"""The agent's side of a run, for couriers written in Python. Hooks import it, so it imports little."""

import errno
import json
import os
import re
import time
from collections.abc import Mapping

_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASSWORD|CREDENTIAL", re.IGNORECASE)
_COARSEST_TICK = 2
_empty_at: dict[str, float] = {}


def append_line(path: str, fields: Mapping[str, object]) -> None:
    """One write, so that lines from several processes never mix."""
    line = json.dumps(fields).encode() + b"\n"
    with open(path, "ab+", buffering=0) as file:
        if file.tell() and os.pread(file.fileno(), 1, file.tell() - 1) != b"\n":
            line = b"\n" + line  # A full disk cut the last line short.
        if file.write(line) < len(line):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), path)


def signal(run: str, event: str, **fields: object) -> None:
    """On a full disk it waits for room: an agent whose `idle` was lost would never be woken again."""
    if "detail" in fields:
        fields["detail"] = redact(str(fields["detail"]), os.environ)
    while True:
        try:
            return append_line(f"{run}/signals.jsonl", {"event": event, **fields})
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            time.sleep(0.5)


def waiting(run: str) -> list[str]:
    """The names in the inbox, oldest first. Listing it is a file event for the eyes, so that is done sparingly."""
    changed = os.stat(inbox := f"{run}/inbox").st_mtime
    if _empty_at.get(run) == changed:
        return []
    settled = abs(time.time() - changed) > _COARSEST_TICK  # Any later change will leave another mtime.
    if not (names := sorted(os.listdir(inbox))) and settled:
        _empty_at[run] = changed
    return names


def take(run: str) -> str | None:
    """The oldest message in the inbox, which is then ours alone to deliver."""
    for name in waiting(run):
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


def revive_eyes() -> None:
    """Call it every few seconds, or from a hook. Eyes that were stopped on purpose leave no pid file."""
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
    """`text` without the keys in `env`, which providers and crashing agents like to quote."""
    for name, value in env.items():
        if len(value) >= 8 and _SECRET_NAME.search(name):
            text = text.replace(value, f"${name}")
    return text
