"""The detached process that runs one job's commands and records how they ended."""

import os
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import IO

from lab.files import read_record, write_record


def run(argv: list[str], cwd: str, timeout: float, log: IO[bytes], lock: int) -> tuple[str, bool] | None:
    """Why the command failed, and whether it was cut short; None if it passed."""
    shown = shlex.join(argv)
    log.write(os.fsencode(f"$ {shown}\n"))
    try:
        # It shares the lock, so that the job counts as running for as long as it does, even if we are killed.
        process = subprocess.Popen(argv, cwd=cwd, stdout=log, stderr=log, pass_fds=[lock], process_group=0)
    except OSError as error:
        return f"`{shown}` could not start: {error.strerror}", False
    try:
        status = process.wait(timeout)
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        return f"`{shown}` was ended after {timeout:g} s", True
    if status < 0:
        return f"`{shown}` was ended by signal {-status}", True
    return (f"`{shown}` exited with status {status}", False) if status else None


def main(folder: Path, lock: int) -> None:
    if os.fork():  # No longer a descendant of the agent that asked, so stopping that agent spares it.
        return
    order = read_record(folder / "job.json")
    assert order
    with (folder / "log").open("ab", buffering=0) as log:
        failures = (run(argv, order["cwd"], order["timeout"], log, lock) for argv in order["commands"])
        failure, cut_short = next(filter(None, failures), ("", False))
    result = {"failure": failure, "cut_short": cut_short, "ended_at": time.time()}
    write_record(folder / "result.json", result, durable=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
