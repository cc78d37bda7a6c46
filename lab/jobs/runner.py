"""The detached process that runs one job's commands and records how they ended."""

import json
import marshal
import os
import shlex
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from lab import state
from lab.errors import OverseerError
from lab.jobs import FLAKE, NEVER_STARTED, inside, outputs
from lab.jobs.log import capped_output
from lab.secrets.masking import Known, mask_in_place, mask_known, named_as_secrets
from lab.state.transitions import Event
from lab.system import keeper
from lab.system.commands import run_command
from lab.system.files import read_record, write_record

_STARTED_BY = "OVERSEER_CHECK"
_ADOPT_ORPHANS = 36  # PR_SET_CHILD_SUBREAPER
_CRASHES = (signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGTRAP)
"""The signals that a program brings on itself."""


class Failure(NamedTuple):
    cause: str
    cut_short: bool = False
    never_started: bool = False
    killed: bool = False
    flaky: bool = False
    timed_out: bool = False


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
        return Failure(f"`{shown}` was ended after {timeout:g} s", cut_short=True, timed_out=True)
    except OSError as error:
        return Failure(f"`{shown}` could not start: {error.strerror}", never_started=True)
    if status < 0:
        return Failure(f"`{shown}` was ended by signal {-status}", cut_short=True, killed=-status not in _CRASHES)
    if status - 128 in (signal.SIGKILL, signal.SIGTERM):  # As a shell passes it on.
        return Failure(f"`{shown}` exited with status {status}, as after signal {status - 128}", killed=True)
    return Failure(f"`{shown}` exited with status {status}") if status else None


@contextmanager
def _directly(cwd: str, log: int, locks: Sequence[int]) -> Iterator[Execute]:
    # A command shares the lock, so that the job counts as running for as long as it does, even if we are killed.
    options: dict[str, Any] = {"cwd": cwd, "stdout": log, "stderr": log, "pass_fds": locks, "process_group": 0}
    yield lambda argv, timeout: run_command(argv, timeout=timeout, **options).returncode


@contextmanager
def _ending_all() -> Iterator[None]:
    """End whatever is started in the block, also what has left its parent and its variables."""
    import ctypes

    import psutil

    from lab.system.processes import end_marked

    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_ADOPT_ORPHANS, 1, 0, 0, 0)
    before, mark = set(psutil.Process().children()), os.urandom(8).hex()
    os.environ[_STARTED_BY] = mark
    try:
        yield
    finally:
        with suppress(OverseerError):
            end_marked((each.pid for each in set(psutil.Process().children()) - before), _STARTED_BY, mark)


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


@dataclass(frozen=True)
class Runner:
    folder: Path
    order: Mapping[str, Any]
    locks: Sequence[int]
    secrets: Known

    @property
    def root(self) -> Path:
        return self.folder.parents[4]

    @contextmanager
    def logging(self, path: Path) -> Iterator[int]:
        with capped_output(path, self.locks, partial(mask_known, known=self.secrets)) as log:
            yield log
        with suppress(OSError):
            mask_in_place(path, self.secrets)

    def run_all(self, commands: Sequence[Sequence[str]], log: int, then_end_all: bool = False) -> Failure:
        """Run commands until one fails. In a sandbox, what they start always ends with the last."""
        sandbox = self.order["sandbox"]
        if not commands:
            return Failure("")
        with (
            _ending_all() if then_end_all and not sandbox else nullcontext(),
            _in_sandbox(sandbox, log) if sandbox else _directly(self.order["cwd"], log, self.locks) as execute,
        ):
            failures = (run(list(argv), execute, self.order["timeout"], log) for argv in commands)
            return next(filter(None, failures), Failure(""))


def _perform(runner: Runner) -> Failure:
    order = runner.order
    recording = outputs.recording(runner.folder, Path(order["cwd"])) if order.get("record_outputs") else nullcontext()
    with recording, runner.logging(runner.folder / "log") as log:
        return runner.run_all(order["commands"], log)


def serve(folder: Path, locks: Sequence[int], perform: Callable[[Runner], Failure]) -> None:
    """The secrets to mask come on standard input, so that they are in no file and in no variable."""
    secrets = json.load(sys.stdin) | named_as_secrets(os.environ)
    if os.fork():  # No longer a descendant of the agent that asked, so stopping that agent spares it.
        os._exit(0)
    order = read_record(folder / "job.json")
    assert order
    if order["marked"]:
        keeper.mark()
    failure = perform(Runner(folder, order, locks, secrets))
    if failure.never_started:
        (folder / NEVER_STARTED).touch()
    now = time.time()
    if order["event"]:
        with suppress(OverseerError, OSError):  # The result matters more.
            ended = "failed" if failure.cause else "failed once, and then passed" if failure.flaky else "passed"
            event = Event(now, FLAKE if failure.flaky else "job", f"{order['event']} {ended}")
            state.append_event(folder.parents[4], folder.parent.name, event)
    result = {"failure": failure.cause, "cut_short": failure.cut_short, "ended_at": now}
    result |= {"killed": failure.killed, "flaky": failure.flaky}
    write_record(folder / "result.json", result, durable=True)


if __name__ == "__main__":
    serve(Path(sys.argv[1]), list(map(int, sys.argv[2:])), _perform)
