"""What `stop --all` does to the autopilot. `start`, `run` and `advance` undo it."""

import os
import signal
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from lab.errors import OverseerError
from lab.lifecycle.assignments import last_step
from lab.settings import load_settings
from lab.work import open_work
from lab.work.handovers import has_open_plans, open_handovers, set_halted
from overseer.autopilot.advancing import advancing_process
from overseer.work.attempts import end_checks, excuse_coworker

_PATIENCE = 5  # Seconds for a running `advance` to finish its step. Any step is safe to kill.


@dataclass(frozen=True)
class Halt:
    """The field names are public."""

    root: Path
    tasks: tuple[str, ...]
    """Those that the autopilot was driving."""
    ended_jobs: tuple[str, ...]
    """The `setup` and `verify` jobs that were ended."""
    running_steps: tuple[str, ...]
    """The ship steps that were left to finish."""


def halt(root: Path) -> Halt:
    """Halt the root's autopilot and end its checks.

    Call it before the agents are ended, so that none is launched again and none spends an attempt.
    """
    handed = tuple(each.task for each in open_handovers(root))
    if handed or has_open_plans(root) or _dispatches(root):
        set_halted(root, True)
        _end_advance(root)
    ended, steps = [], []
    for work in open_work(root):
        excuse_coworker(root, work)
        if work.task in handed:
            ended += [f"{job.name.partition('-')[0]} of {work.task}" for job in end_checks(root, work)]
        step = last_step(root, work)
        steps += [f"{step.run.name} of {work.task}"] if step and step.state == "running" else []
    return Halt(root, handed, tuple(ended), tuple(steps))


def _dispatches(root: Path) -> bool:
    with suppress(OverseerError, OSError):
        return load_settings(root).config.work.dispatch == "auto"
    return False


def _end_advance(root: Path) -> None:
    deadline = time.monotonic() + _PATIENCE
    while process := advancing_process(root):
        if time.monotonic() > deadline:
            with suppress(ProcessLookupError):
                os.kill(process.pid, signal.SIGKILL)
        time.sleep(0.02)
