"""Blocking work that may never return, as on a dead network disk, and an event loop that hears when it does."""

import asyncio
import os
import socket
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, ParamSpec, TypeVar

from observe.pool import submit

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class _Loop(asyncio.SelectorEventLoop):
    """asyncio wakes its loop with `send`, and ignores a failure. Codex's sandbox forbids `send`, but not `write`."""

    def __init__(self) -> None:
        super().__init__()
        self._writer, self._reader = socket.socketpair()
        self._writer.setblocking(False)
        self.add_reader(self._reader, os.read, self._reader.fileno(), 4096)

    def call_soon_threadsafe(self, *args: Any, **options: Any) -> asyncio.Handle:  # type: ignore[override]
        handle = super().call_soon_threadsafe(*args, **options)
        with suppress(OSError):  # A wake-up is pending already, or the loop has just closed.
            os.write(self._writer.fileno(), b"\0")
        return handle

    def close(self) -> None:
        super().close()
        self._writer.close()
        self._reader.close()


def run_loop(main: Coroutine[Any, Any, Result]) -> Result:
    """Run a coroutine as `asyncio.run` does, also inside an agent's sandbox."""
    with asyncio.Runner(loop_factory=_Loop) as runner:
        return runner.run(main)


async def in_thread(work: Callable[Arguments, Result], /, *args: Arguments.args, **more: Arguments.kwargs) -> Result:
    """Run `work` in the worker thread. Cancelling abandons it: Python does not wait for that thread at exit."""
    future: Future[Result] = Future()

    def run() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(work(*args, **more))
            except Exception as error:
                future.set_exception(error)

    submit(run)
    return await asyncio.wrap_future(future)
