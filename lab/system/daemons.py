"""Starting, checking and ending the processes that outlive a command."""

import os
import subprocess
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import IO

from lab.system.environment import caller_environment
from lab.system.processes import Process


def start_daemon(argv: list[str], cwd: Path, stdout: IO[bytes] | int, log: Path, timeout: float | None = None) -> None:
    """Start a program as nobody's child, with its standard error in `log`. With a PIPE, wait until it closes that."""
    with log.open("wb") as errors, suppress(subprocess.TimeoutExpired):
        subprocess.run(
            ["/bin/sh", "-c", '"$@" &', "sh", *argv],
            cwd=cwd,
            env=caller_environment(),
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=errors,
            start_new_session=True,
            timeout=timeout,
        )


def all_exist(pids: Iterable[int]) -> bool:
    """A check that is cheap enough for every second. It counts a zombie, or a reused pid, as existing."""
    try:
        for pid in pids:
            os.kill(pid, 0)
    except OSError:
        return False
    return True


def signal_and_wait(process: Process, number: int, seconds: float) -> None:
    """Send a signal if the process lives, and wait up to `seconds` for its end."""
    with suppress(ProcessLookupError):
        if process.alive():
            os.kill(process.pid, number)
    deadline = time.monotonic() + seconds
    while process.alive() and time.monotonic() < deadline:
        time.sleep(0.01)
