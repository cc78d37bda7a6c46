"""The harnesses' own folders. A sandbox holds that of its own harness, and no other.

The folder itself is mounted, and never a copy: a refresh token works once, so all agents must share one login file,
with the lock that the harness makes beside it.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from lab.sandbox import home
from lab.sandbox.bubblewrap import Mount

_FOLDER = None


@dataclass(frozen=True)
class _Own:
    folder: str
    """From the home folder. It holds the login."""
    programs: Mapping[str, str | None] = field(default_factory=dict)
    """Its entries that can name a program for a later session to run, each with the content of an empty one.

    They are read-only. One that is missing is made first, since a mount needs a place.
    """
    settings: str = ""
    """Its further entries that are read-only."""
    private: str = ""
    """Its folders that hold other sessions' conversations, variables or sockets. A seat has its own of each."""
    beside: Mapping[str, str] = field(default_factory=dict)
    """Its other paths from the home folder, each to `read`, to `write`, or to show `by_entry`."""


_HARNESSES = {
    "claude": _Own(
        ".claude",
        {"settings.json": "{}\n"} | dict.fromkeys(("agents", "commands", "plugins", "skills"), _FOLDER),
        settings=".claude.json CLAUDE.md settings.local.json keybindings.json hooks local rules output-styles *.sh",
        private="sessions projects shell-snapshots session-env file-history ide",
        beside={".claude.json": "read"},
    ),
    "codex": _Own(
        ".codex",
        {"config.toml": "", "hooks.json": "{}\n", "rules": _FOLDER},
        settings="*.md *.toml .env prompts packages plugins skills",
        private="shell_snapshots tmp app-server-control",
    ),
    "pi": _Own(
        ".pi/agent",
        {"settings.json": "{}\n", "extensions": _FOLDER},
        settings="*.md models.json mcp.json trust.json bin git npm prompts skills themes",
        private="sessions",
    ),
    "gemini": _Own(
        ".gemini",
        {"settings.json": "{}\n"} | dict.fromkeys(("commands", "extensions", "policies"), _FOLDER),
        settings="*.md .env trustedFolders.json agents hooks skills",
    ),
    "opencode": _Own(
        ".local/share/opencode",
        settings="bin",
        beside={".local/state/opencode": "write", ".config/opencode": "by_entry"},
    ),
}


def of_others(harness: str, env: Mapping[str, str]) -> Iterator[Path]:
    """Yield the paths of every harness but this one."""
    for own in (own for name, own in _HARNESSES.items() if name != harness):
        for name in (own.folder, *own.beside):
            yield from (home.located(name, env), home.located(name, {}))


def mounts(harness: str, env: Mapping[str, str], private: Path) -> Iterator[Mount]:
    """Yield the mounts of a harness's own paths. `private` is a folder that lasts as long as the seat."""
    own = _HARNESSES.get(harness)
    if not own:
        return
    folder = _made(home.located(own.folder, env))
    yield Mount("write", folder)
    for name, empty in own.programs.items():
        if empty is _FOLDER:
            _made(folder / name)
        else:
            with suppress(FileExistsError), (folder / name).open("x") as file:
                file.write(empty)
    for pattern in (*own.programs, *own.settings.split()):
        yield from (Mount("read", path.resolve()) for path in folder.glob(pattern))
    for name in own.private.split():
        yield Mount("write", _made(folder / name), _made(private / name))
    for name, how in own.beside.items():
        path = home.located(name, env).resolve()
        if how == "by_entry":
            yield from home.without(path, ())
        else:
            yield Mount("write", _made(path)) if how == "write" else Mount("read", path)


def _made(folder: Path) -> Path:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder.resolve()
