"""The worker thread for blocking work that may never return. Python does not wait for it at exit."""

import threading
import time
from collections.abc import Callable
from functools import cache
from queue import SimpleQueue

_TURN_SECONDS = 0.02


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
