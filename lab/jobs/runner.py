"""The detached process that runs one job's commands and records how they ended."""

import os
import shlex
import subprocess
import sys
import time
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import NamedTuple

from lab import state
from lab.errors import OverseerError
from lab.jobs import NEVER_STARTED, outputs
from lab.jobs.log import capped_output
from lab.state.transitions import Event
from lab.system.commands import run_command
from lab.system.files import read_record, write_record


class Failure(NamedTuple):
    cause: str
    cut_short: bool = False
    never_started: bool = False


def run(argv: list[str], cwd: str, timeout: float, log: int, lock: int) -> Failure | None:
    """Run one command. Return None if it passed."""
    shown = shlex.join(argv)
    with suppress(BrokenPipeError):  # The log's writer was killed.
        os.write(log, os.fsencode(f"$ {shown}\n"))
    try:
        # It shares the lock, so that the job counts as running for as long as it does, even if we are killed.
        done = run_command(argv, timeout=timeout, cwd=cwd, stdout=log, stderr=log, pass_fds=[lock], process_group=0)
    except OSError as error:
        return Failure(f"`{shown}` could not start: {error.strerror}", never_started=True)
    except subprocess.TimeoutExpired:
        return Failure(f"`{shown}` was ended after {timeout:g} s", cut_short=True)
    if done.returncode < 0:
        return Failure(f"`{shown}` was ended by signal {-done.returncode}", cut_short=True)
    return Failure(f"`{shown}` exited with status {done.returncode}") if done.returncode else None


def main(folder: Path, lock: int) -> None:
    if os.fork():  # No longer a descendant of the agent that asked, so stopping that agent spares it.
        return
    order = read_record(folder / "job.json")
    assert order
    recording = outputs.recording(folder, Path(order["cwd"])) if order.get("record_outputs") else nullcontext()
    with recording, capped_output(folder / "log", inherited=lock) as log:
        failures = (run(argv, order["cwd"], order["timeout"], log, lock) for argv in order["commands"])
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
