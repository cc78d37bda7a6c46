"""Hearing of each change to the mirrors at once, which also keeps the keeper running."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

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
            lines, writer = await asyncio.open_unix_connection(sock=await in_thread(partial(connect, lab)))
            try:
                writer.write(encode(Open(None)))
                await _listen(lab, lines, changed)
            finally:
                writer.close()
        except (OverseerError, OSError) as error:
            _log.warning("The links cannot be followed: %s", error)
            pause = _RETRY_SECONDS
        changed()
        await asyncio.sleep(pause)


async def _listen(lab: Path, lines: asyncio.StreamReader, changed: Callable[[], None]) -> None:
    with suppress(ConnectionError):
        while True:
            try:
                if not await asyncio.wait_for(lines.read(4096), FROZEN_SECONDS):
                    return
                changed()
            except TimeoutError:
                holder = holder_of(lab)
                if not (holder and holder.current):
                    return
