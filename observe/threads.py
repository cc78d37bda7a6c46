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


async def in_thread(work: Callable[[], Result]) -> Result:
    """Run `work` in the worker thread. Cancelling abandons it: Python does not wait for that thread at exit."""
    future: Future[Result] = Future()

    def run() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(work())
            except Exception as error:
                future.set_exception(error)

    submit(run)
    return await asyncio.wrap_future(future)


def submit(job: Callable[[], None]) -> None:
    """Run `job` in the worker thread, without waiting for it. It must not raise."""
    _pool().add(job)


class _Pool:
    """One thread does the jobs in turn, and is replaced when it is slow over one.

    Threads that run together pass the GIL at every system call, which costs several times the work itself.
    """

    def __init__(self) -> None:
        self._jobs: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._added, self._taken = threading.Event(), 0
        self._start_worker()
        threading.Thread(target=self._watch, daemon=True).start()

    def add(self, job: Callable[[], None]) -> None:
        self._jobs.put(job)
        self._added.set()

    def _start_worker(self) -> None:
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
                    self._start_worker()


_pool = cache(_Pool)
