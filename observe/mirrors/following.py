"""Hearing of each change to the mirrors at once, which also keeps the keeper running."""

import logging
import socket
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import anyio

from lab.errors import OverseerError
from lab.hosts.client import FROZEN_SECONDS, connect, holder_of
from lab.hosts.protocol import Open, encode
from observe.threads import in_thread

_log = logging.getLogger(__name__)

_RETRY_SECONDS = 10


async def follow(lab: Path, changed: Callable[[], None]) -> None:
    """Call `changed` whenever a host has pushed, or a link has come or gone. A keeper that dies is started again."""
    while True:
        pause = 0.5
        try:
            with await in_thread(connect, lab) as keeper, suppress(ConnectionError):
                keeper.sendall(encode(Open(None)))
                while await _next_change(lab, keeper):
                    changed()
        except (OverseerError, OSError) as error:
            _log.warning("The links cannot be followed: %s", error)
            pause = _RETRY_SECONDS
        changed()
        await anyio.sleep(pause)


async def _next_change(lab: Path, keeper: socket.socket) -> bool:
    """Wait until the keeper tells of a change. Return False if it has ended or is frozen."""
    while True:
        with anyio.move_on_after(FROZEN_SECONDS):
            await anyio.wait_readable(keeper)
            return bool(keeper.recv(4096))
        holder = holder_of(lab)
        if not (holder and holder.current):
            return False
