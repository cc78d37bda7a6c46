"""Whether Claude Code is idle, working or at a dialog, and where it takes messages.

Its session file says all that, but is undocumented. Hooks are documented, but none fires on Esc, on a dialog's answer,
on a menu, or for a prompt that a user's hook stops. So the file is believed, and hooks stand in where it is missing.
"""

import json
import os
import subprocess
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

SOCKET_VARIABLE = "CLAUDE_CODE_MESSAGING_SOCKET"
LAG = 5
"""The seconds by which the session file and the hooks may trail each other."""

_STATES = {"idle": "idle", "shell": "idle", "busy": "working", "waiting": "blocked"}  # shell: a background command.
_MENU = "dialog open"
_QUIET_SECONDS = 660  # Claude's longest shell command takes ten minutes.


@dataclass(frozen=True)
class Status:
    state: str
    detail: str
    address: str
    """The path of its socket for messages."""
    from_file: bool = True

    @property
    def at_menu(self) -> bool:
        """Whether it shows a dialog of its own, as opposed to one that a tool call waits on."""
        return self.state == "blocked" and self.detail == _MENU


class StatusReader:
    def __init__(self, agent_pid: int, clock: Callable[[], float]) -> None:
        config = os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude"
        self._file, self._clock = Path(config, "sessions", f"{agent_pid}.json"), clock
        self._file_read_at: float | None = None
        self._hooked_at = clock()
        self._address = self._asking_for = ""
        self._asker: str | None = None
        self._in_turn = False
        self.version = ""
        """As the status line was told it."""

    def hook(self, payload: dict[str, Any]) -> None:
        self._hooked_at = self._clock()
        self._address = payload.get("variables", {}).get(SOCKET_VARIABLE) or self._address
        event = payload["hook_event_name"]
        asker = payload.get("agent_id")
        if event == "PermissionRequest":
            self._asker, self._asking_for = asker, payload["tool_name"]
        elif asker == self._asker or event in ("UserPromptSubmit", "Stop"):  # Another agent's hook answers no dialog.
            self._asking_for = ""
        if event in ("UserPromptSubmit", "PreToolUse", "Stop", "StopFailure") and not asker:
            self._in_turn = not event.startswith("Stop")

    def interrupted(self) -> None:
        self._in_turn, self._asking_for = False, ""

    def read(self) -> Status | None:
        """Return the status, or None for the first seconds without the file, which may be being rewritten."""
        now = self._clock()
        if status := self._by_file():
            self._file_read_at = now
            return status
        if self._file_read_at is None:
            self._file_read_at = now
        return self._by_hooks(now) if now >= self._file_read_at + LAG else None

    def program(self) -> str:
        """Name Claude Code with its version, for a fault that an update may have brought."""
        if not self.version:
            self.version = "of unknown version"
            with suppress(OSError, subprocess.SubprocessError, IndexError):
                self.version = subprocess.check_output(["claude", "--version"], text=True, timeout=5).split()[0]
        return f"Claude Code {self.version}"

    def _by_file(self) -> Status | None:
        with suppress(OSError, ValueError, KeyError, TypeError):
            session = json.loads(self._file.read_bytes())
            state, address = _STATES[session["status"]], session.get("messagingSocketPath") or self._address
            dialog = str(session.get("waitingFor") or "a dialog")
            return Status(state, self._named(dialog) if state == "blocked" else "", address)
        return None

    def _by_hooks(self, now: float) -> Status:
        state, detail = "working" if self._in_turn else "idle", ""
        if self._asking_for:
            state, detail = "blocked", self._named("permission prompt")
        elif self._in_turn and now >= self._hooked_at + _QUIET_SECONDS:
            state = "unknown"
            detail = f"{self.program()} does not give its state in {self._file}, and no hook has ended its turn"
        return Status(state, detail, self._address, from_file=False)

    def _named(self, dialog: str) -> str:
        return f"{dialog} for {self._asking_for}" if "permission" in dialog and self._asking_for else dialog
