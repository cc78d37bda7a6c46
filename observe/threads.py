"""Blocking work that may never return, as on a dead network disk, and an event loop that hears when it does."""

import asyncio
import os
import socket
import threading
import time
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from functools import cache
from queue import SimpleQueue
from typing import Any, TypeVar

Result = TypeVar("Result")

_TURN_SECONDS = 0.02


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
    """Cancelling abandons the work. Python waits at exit for anyio's own threads, but not for these."""
    future: Future[Result] = Future()

    def run() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(work())
            except Exception as error:
                future.set_exception(error)

    _crew().add(run)
    return await asyncio.wrap_future(future)


class _Crew:
    """One thread does the jobs in turn, and is replaced when it is slow over one.

    Threads that run together pass the GIL at every system call, which costs several times the work itself.
    """

    def __init__(self) -> None:
        self._jobs: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._added, self._taken = threading.Event(), 0
        self._hire()
        threading.Thread(target=self._watch, daemon=True).start()

    def add(self, job: Callable[[], None]) -> None:
        self._jobs.put(job)
        self._added.set()

    def _hire(self) -> None:
        self._worker = threading.Thread(target=self._work, daemon=True)
        self._worker.start()

    def _work(self) -> None:
        while self._worker is threading.current_thread():
            job = self._jobs.get()
            self._taken += 1
            job()

    def _watch(self) -> None:
        while self._added.wait():
            self._added.clear()
            while not self._jobs.empty():
                taken = self._taken
                time.sleep(_TURN_SECONDS)
                if taken == self._taken:
                    self._hire()


_crew = cache(_Crew)
