"""A process's identity, which a later process with the same pid does not share."""

import os
import sys
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import psutil


@dataclass(frozen=True)
class Process:
    pid: int
    started: float
    boot: str
    namespace: str

    def alive(self) -> bool | None:
        """None when it cannot be seen from here, as from inside a sandbox with its own pids."""
        boot, namespace = _vantage()
        if boot != self.boot:
            return False
        if namespace != self.namespace:
            return None
        try:
            now = identify(self.pid)
        except psutil.AccessDenied:
            return None
        return now is not None and abs(now.started - self.started) < 0.005


def identify(pid: int) -> Process | None:
    """The process that has `pid` now. A zombie is no process."""
    try:
        process = psutil.Process(pid)
        with process.oneshot():
            if process.status() == psutil.STATUS_ZOMBIE:
                return None
            started = process.create_time()
    except psutil.NoSuchProcess:
        return None
    if sys.platform == "linux":
        started -= psutil.boot_time()  # Linux derives both from the wall clock, which sleep and NTP move.
    return Process(pid, round(started, 3), *_vantage())


def this_process() -> Process:
    process = identify(os.getpid())
    assert process
    return process


@cache
def _vantage() -> tuple[str, str]:
    """The boot and the pid namespace, within which a pid and a start time name one process."""
    with suppress(OSError):
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip(), os.readlink("/proc/self/ns/pid")
    return "", ""
