"""Blocking work that may never return, as on a dead network disk, and an event loop that hears when it does."""

import asyncio
import os
import socket
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TypeVar

Result = TypeVar("Result")


class _Loop(asyncio.SelectorEventLoop):
    """asyncio wakes its loop with `send`, and ignores a failure. Codex's sandbox forbids `send`, but not `write`."""

    def __init__(self) -> None:
        super().__init__()
        self._bell, self._ear = socket.socketpair()
        self._bell.setblocking(False)
        self.add_reader(self._ear, os.read, self._ear.fileno(), 4096)

    def call_soon_threadsafe(self, *args: Any, **options: Any) -> asyncio.Handle:  # type: ignore[override]
        handle = super().call_soon_threadsafe(*args, **options)
        with suppress(OSError):  # It is ringing already, or the loop has just closed.
            os.write(self._bell.fileno(), b"\0")
        return handle

    def close(self) -> None:
        super().close()
        self._bell.close()
        self._ear.close()


def run_loop(main: Coroutine[Any, Any, Result]) -> Result:
    """`asyncio.run` for a command, which an agent may call from inside a sandbox."""
    with asyncio.Runner(loop_factory=_Loop) as runner:
        return runner.run(main)


async def in_thread(work: Callable[[], Result]) -> Result:
    """Cancelling abandons the thread. Python waits at exit for anyio's own threads, but not for this one."""
    future: Future[Result] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(future)
