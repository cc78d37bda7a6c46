"""The detached process that runs one job's commands and records how they ended."""

import marshal
import os
import shlex
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, NamedTuple

from lab import state
from lab.errors import OverseerError
from lab.jobs import NEVER_STARTED, inside, outputs
from lab.jobs.log import capped_output
from lab.state.transitions import Event
from lab.system import keeper
from lab.system.commands import run_command
from lab.system.files import read_record, write_record


class Failure(NamedTuple):
    cause: str
    cut_short: bool = False
    never_started: bool = False


Execute = Callable[[list[str], float], int]
"""Run a command for at most so many seconds, and return its exit status."""


def run(argv: list[str], execute: Execute, timeout: float, log: int) -> Failure | None:
    """Run one command. Return None if it passed."""
    shown = shlex.join(argv)
    with suppress(BrokenPipeError):  # The log's writer was killed.
        os.write(log, os.fsencode(f"$ {shown}\n"))
    try:
        status = execute(argv, timeout)
    except (subprocess.TimeoutExpired, TimeoutError):
        return Failure(f"`{shown}` was ended after {timeout:g} s", cut_short=True)
    except OSError as error:
        return Failure(f"`{shown}` could not start: {error.strerror}", never_started=True)
    if status < 0:
        return Failure(f"`{shown}` was ended by signal {-status}", cut_short=True)
    return Failure(f"`{shown}` exited with status {status}") if status else None


@contextmanager
def _directly(cwd: str, log: int, lock: int) -> Iterator[Execute]:
    # A command shares the lock, so that the job counts as running for as long as it does, even if we are killed.
    options: dict[str, Any] = {"cwd": cwd, "stdout": log, "stderr": log, "pass_fds": [lock], "process_group": 0}
    yield lambda argv, timeout: run_command(argv, timeout=timeout, **options).returncode


@contextmanager
def _in_sandbox(sandbox: list[str], log: int) -> Iterator[Execute]:
    """All that was started in the sandbox ends with the block, or with this process."""
    ours, theirs = socket.socketpair()
    argv = [*sandbox, sys.executable, "-I", "-S", inside.__file__, str(theirs.fileno())]
    with theirs:
        process = subprocess.Popen(argv, cwd="/", stdout=log, stderr=log, pass_fds=[theirs.fileno()])
    with process, ours, ours.makefile() as replies:
        started = replies.readline()

        def execute(argv: list[str], timeout: float) -> int:
            if not started:
                raise OSError(0, "its sandbox did not start")
            ours.settimeout(timeout)
            ours.sendall(marshal.dumps(argv))
            reply = replies.readline()
            if reply.startswith("!"):
                raise OSError(int(reply[1:]), os.strerror(int(reply[1:])))
            return int(reply or -signal.SIGKILL)

        try:
            yield execute
        finally:
            process.kill()


def main(folder: Path, lock: int) -> None:
    if os.fork():  # No longer a descendant of the agent that asked, so stopping that agent spares it.
        return
    order = read_record(folder / "job.json")
    assert order
    recording = outputs.recording(folder, Path(order["cwd"])) if order.get("record_outputs") else nullcontext()
    if order["marked"]:
        keeper.mark()
    with (
        recording,
        capped_output(folder / "log", inherited=lock) as log,
        _in_sandbox(order["sandbox"], log) if order["sandbox"] else _directly(order["cwd"], log, lock) as execute,
    ):
        failures = (run(argv, execute, order["timeout"], log) for argv in order["commands"])
        failure = next(filter(None, failures), Failure(""))
    if failure.never_started:
        (folder / NEVER_STARTED).touch()
    now = time.time()
    if order["event"]:
        with suppress(OverseerError, OSError):  # The result matters more.
            event = Event(now, "job", f"{order['event']} {'failed' if failure.cause else 'passed'}")
            state.append_event(folder.parents[4], folder.parent.name, event)
    result = {"failure": failure.cause, "cut_short": failure.cut_short, "ended_at": now}
    write_record(folder / "result.json", result, durable=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
