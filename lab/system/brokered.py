"""The two ends of an `overseer` command that is typed in a sandbox, and that its keeper runs outside.

The outside never opens a path that the inside names. It asks the inside, which sends the open file.
"""

import json
import os
import socket
import sys
from collections.abc import Sequence
from pathlib import Path

from lab.system.keeper import BROKERED


def forward(broker: str, args: Sequence[str]) -> int:
    """Have the broker run a command, and return its exit status."""
    try:
        with socket.socket(socket.AF_UNIX) as keeper:
            keeper.connect(f"\0{broker}")
            socket.send_fds(keeper, [b"."], [0, 1, 2])
            keeper.sendall(json.dumps(args).encode() + b"\n")
            for request in map(json.loads, keeper.makefile("rb")):
                if "exit" in request:
                    return int(request["exit"])
                _send_file(keeper, request["open"])
    except KeyboardInterrupt:
        return 130
    except ConnectionError:
        pass
    print("error: Overseer cannot be reached from this sandbox any more. End your turn.", file=sys.stderr)
    return 1


def _send_file(keeper: socket.socket, path: str) -> None:
    try:
        file = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except OSError as error:
        keeper.sendall(bytes([error.errno or 0]))
    else:
        socket.send_fds(keeper, [b"\0"], [file])
        os.close(file)


def is_brokered() -> bool:
    return BROKERED in os.environ


def open_named(path: Path | str, flags: int) -> int:
    """Open a file that the caller of this command has named, as `os.open` does."""
    return _open_inside(os.fspath(path)) if is_brokered() else os.open(path, flags)


def _open_inside(path: str) -> int:
    """Return a descriptor of the file that the caller of this brokered command has at `path`."""
    with socket.fromfd(int(os.environ[BROKERED]), socket.AF_UNIX, socket.SOCK_STREAM) as caller:
        caller.sendall(json.dumps({"open": path}).encode() + b"\n")
        code, files, _, _ = socket.recv_fds(caller, 1, 1)
    if not files:
        raise OSError(code[0], os.strerror(code[0]), path)
    return files[0]
