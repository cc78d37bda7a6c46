"""Identify processes in a way that survives pid reuse, and end those that Overseer started."""

import os
import sys
import time
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import psutil

from lab.errors import OverseerError

_GRACE_SECONDS = 5


@dataclass(frozen=True)
class Process:
    pid: int
    started: float
    boot: str
    namespace: str

    def alive(self) -> bool | None:
        """Whether the process still runs, or None if it cannot be seen, as from a sandbox with its own pids."""
        boot, namespace = _boot_and_namespace()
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
    """Return the process that has `pid` now, or None if there is none or it is a zombie."""
    try:
        process = psutil.Process(pid)
        with process.oneshot():
            if process.status() == psutil.STATUS_ZOMBIE:
                return None
            started = _start_time(process)
    except psutil.NoSuchProcess:
        return None
    return Process(pid, round(started, 3), *_boot_and_namespace())


def _start_time(process: psutil.Process) -> float:
    """Return the kernel's own start time. psutil's `create_time()` follows the wall clock, which sleep and NTP move."""
    if sys.platform in ("linux", "darwin"):
        return float(process._proc.create_time(monotonic=True))  # type: ignore[attr-defined]
    return process.create_time()


def this_process() -> Process:
    process = identify(os.getpid())
    assert process
    return process


@cache
def _boot_and_namespace() -> tuple[str, str]:
    """Return the boot id and pid namespace. A pid and start time identify a process only within both."""
    with suppress(OSError):
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip(), os.readlink("/proc/self/ns/pid")
    return "", ""


def processes_ending_in(*words: str) -> list[Process]:
    """Return the processes whose command line ends in these words."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError, SystemError):
            if tuple(process.cmdline()[-len(words) :]) == words:
                found.append(identify(process.pid))
    return list(filter(None, found))


def end_family(leaders: Iterable[int], variable: str, folder: Path) -> list[int]:
    """End the leaders, whatever has `variable` set to a path inside `folder`, and their descendants."""
    return end_marked(leaders, variable, f"{folder}/")


def end_marked(leaders: Iterable[int], variable: str, prefix: str) -> list[int]:
    """End the leaders, whatever has a `variable` that starts with `prefix`, and their descendants."""
    family: set[psutil.Process] = set()
    for end in (psutil.Process.terminate, psutil.Process.kill):
        # Search again, since a process may start more while it shuts down.
        family |= _family({*leaders, *(process.pid for process in _living(family))}, variable, prefix)
        if not family:
            break
        leaders = ()
        for process in _living(family):
            with suppress(psutil.Error):
                end(process)
        deadline = time.monotonic() + _GRACE_SECONDS
        while _living(family) and time.monotonic() < deadline:
            time.sleep(0.005)
    if left := ", ".join(str(process.pid) for process in _living(family)):
        raise OverseerError(f"these processes would not end: {left}", "End them yourself")
    return sorted(process.pid for process in family)


def _family(leaders: set[int], variable: str, prefix: str) -> set[psutil.Process]:
    left, children = [], defaultdict(list)
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            children[process.ppid()].append(process)
            if process.pid in leaders or environment_of(process).get(variable, "").startswith(prefix):
                left.append(process)
    found = set()
    while left:
        found.add(process := left.pop())
        left += children.pop(process.pid, ())
    return {process for process in found if process.pid != os.getpid()}


def environment_of(process: psutil.Process) -> dict[str, str]:
    """Return a process's variables, or {} if they cannot be read. macOS refuses with any of the errors caught here."""
    try:
        return process.environ()
    except (psutil.Error, OSError, SystemError):
        return {}


def _living(processes: Iterable[psutil.Process]) -> list[psutil.Process]:
    living = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                living.append(process)
    return living
