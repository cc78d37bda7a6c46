"""The file by which systemd or launchd runs a command at login."""

import html
import plistlib
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from platformdirs.unix import Unix

from lab.errors import OverseerError

MARK = "Written by `overseer service install`"


@dataclass(frozen=True)
class Launch:
    name: str
    root: Path
    command: Sequence[str]
    environment: Mapping[str, str]


class Manager(Protocol):
    name: str

    def file(self, service: str) -> Path: ...

    def link(self, service: str) -> Path | None:
        """The symbolic link to the file that enables it, if the manager needs one."""

    def text(self, launch: Launch) -> str: ...

    def runs(self, text: str, folder: str) -> bool:
        """Whether the file with this text starts a program in that folder, where Python goes by several names."""


class Systemd:
    name = "systemd"

    def file(self, service: str) -> Path:
        return Unix().user_config_path / "systemd/user" / f"{service}.service"

    def link(self, service: str) -> Path:
        """Return the link that enables the unit.

        `systemctl --user enable` only makes this link, and needs a running manager for it.
        """
        file = self.file(service)
        return file.parent / "default.target.wants" / file.name

    def text(self, launch: Launch) -> str:
        folder = str(launch.root)
        if not folder.isprintable() or folder != folder.rstrip(" \\"):
            raise OverseerError(f"a systemd unit cannot name the folder {folder!r}", "Rename it")
        program, *arguments = launch.command
        command = [_quoted(program), *(_quoted(word.replace("$", "$$")) for word in arguments)]
        lines = [
            f"# {MARK}, which replaces any edit. `systemctl --user edit` keeps yours apart.",
            "[Unit]",
            f"Description=Overseer for {folder.replace('%', '%%')}",
            "",
            "[Service]",
            "Type=oneshot",
            "RemainAfterExit=yes",
            "# tmux, the agents and the eyes outlive this command, even if it fails. `overseer stop --all` ends them.",
            "KillMode=process",
            f"WorkingDirectory={folder.replace('%', '%%')}",
            *(f"Environment={_quoted(f'{name}={value}')}" for name, value in launch.environment.items()),
            f"ExecStart={' '.join(command)}",
            "",
            "[Install]",
            "WantedBy=default.target",
        ]
        return "\n".join(lines) + "\n"

    def runs(self, text: str, folder: str) -> bool:
        return f"\nExecStart={_quoted(folder)[:-1]}/" in text


class Launchd:
    name = "launchd"

    def file(self, service: str) -> Path:
        return Path.home() / "Library/LaunchAgents" / f"{service}.plist"

    def link(self, service: str) -> None:
        return None

    def text(self, launch: Launch) -> str:
        job = {
            "Label": launch.name,
            "ProgramArguments": list(launch.command),
            "WorkingDirectory": str(launch.root),
            "EnvironmentVariables": dict(launch.environment),
            "RunAtLoad": True,
            "AbandonProcessGroup": True,
            "ProcessType": "Interactive",  # Otherwise launchd throttles the agents' CPU and disk.
        }
        try:
            declaration, rest = plistlib.dumps(job).decode().split("\n", 1)
        except ValueError:
            raise OverseerError(f"a launchd agent cannot name the folder {str(launch.root)!r}", "Rename it") from None
        return f"{declaration}\n<!-- {MARK}, which replaces any edit. -->\n{rest}"

    def runs(self, text: str, folder: str) -> bool:
        return f"<array>\n\t\t<string>{html.escape(folder, quote=False)}/" in text


MANAGERS: Mapping[str, Manager] = {"systemd": Systemd(), "launchd": Launchd()}
NATIVE = "launchd" if sys.platform == "darwin" else "systemd"


def _quoted(word: str) -> str:
    """Quote one word of a systemd command line or `Environment=`."""
    escaped = re.sub(r'["\\]', r"\\\g<0>", word).replace("%", "%%")
    return '"' + re.sub(r"[\x00-\x1f\x7f]", lambda found: f"\\x{ord(found[0]):02x}", escaped) + '"'
