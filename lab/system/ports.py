"""A block of ten ports for each worktree, so that tests and servers in two of them do not collide."""

import errno
import os
import zlib
from pathlib import Path

from lab.errors import OverseerError
from lab.system.files import locked, read_record, write_record

VARIABLE = "OVERSEER_PORT"
BLOCK = 10
# Below the ports that Linux and macOS hand out for outgoing connections.
_BLOCKS = tuple(range(20000, 30000, BLOCK))


def port_environment(worktree: Path) -> dict[str, str]:
    return {VARIABLE: str(first_port(worktree))}


def first_port(worktree: Path) -> int:
    """The start of the worktree's block, which it keeps for as long as its folder exists.

    One list in the user's state folder covers all projects, since they share the machine's ports.
    """
    import platformdirs

    folder, name = platformdirs.user_state_path("overseer", ensure_exists=True), os.path.realpath(worktree)
    with locked(folder / "ports.lock"):
        blocks = _read(folder / "ports.json")
        if name not in blocks:
            blocks = {path: port for path, port in blocks.items() if os.path.lexists(path)}
            blocks[name] = _free_block(name, set(blocks.values()))
            write_record(folder / "ports.json", {"blocks": blocks})
        return blocks[name]


def _read(path: Path) -> dict[str, int]:
    try:
        return dict((read_record(path) or {}).get("blocks", {}))
    except OverseerError:
        return {}  # The search starts from the path, so most worktrees get the same block again.


def _free_block(name: str, taken: set[int]) -> int:
    start = zlib.crc32(os.fsencode(name)) % len(_BLOCKS)
    for first in _BLOCKS[start:] + _BLOCKS[:start]:
        if first not in taken and not any(map(_in_use, range(first, first + BLOCK))):
            return first
    raise OverseerError(f"all {len(_BLOCKS)} blocks of ports are taken", "Run `overseer prune`")


def _in_use(port: int) -> bool:
    import socket

    with socket.socket() as probe:
        try:
            probe.bind(("127.0.0.1", port))
        except OSError as error:
            return error.errno == errno.EADDRINUSE
    return False
