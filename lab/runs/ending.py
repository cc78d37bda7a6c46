"""Ending a seat's agent with all that it started, and nothing else. The caller holds the seat."""

import os
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from lab import runs
from lab.errors import OverseerError
from lab.runs.receipts import pane_of
from lab.terminal import Pane, TerminalError, terminal

_GRACE_SECONDS = 5


def end_seat(root: Path, seat: str, unrecorded: Sequence[Pane] = ()) -> list[int]:
    """End the seat's processes and close its pane. Returns their pids.

    `unrecorded` are panes that bear the seat's marks, for an agent whose run folder was deleted.
    """
    run = runs.latest(root, seat)
    leaders = [pane.pid for pane in unrecorded if pane.runs_our_process]
    if run:
        alive = run.process.alive()
        if alive is None:
            raise OverseerError(f"the agent of {root} cannot be seen from here", "Stop it from outside this sandbox")
        (run.folder / "stopped").touch()
        leaders += [run.process.pid] if alive else []

    ended: set[psutil.Process] = set()
    for end in (psutil.Process.terminate, psutil.Process.kill):
        # Looked for anew: an agent may start more while it shuts down.
        ended |= _family([*leaders, *(process.pid for process in _living(ended))], f"{runs.seat_dir(root, seat)}/")
        leaders = []
        _end(ended, end)
    if left := _living(ended):
        pids = ", ".join(str(process.pid) for process in left)
        raise OverseerError(f"these processes would not end: {pids}", "End them yourself")

    with suppress(TerminalError):  # The agent is gone either way, and the next start closes a dead pane.
        recorded = pane_of(run) if run and not run.foreground else None
        for pane in {pane.id: pane for pane in (*unrecorded, recorded) if pane}.values():
            if pane.dead or pane.runs_our_process:
                terminal(pane.server).close(pane)
    return sorted(process.pid for process in ended)


def _family(leaders: Iterable[int], run_prefix: str) -> set[psutil.Process]:
    """The leaders, what still carries one of the seat's runs in its environment, and their descendants."""
    found = set()
    leaders = set(leaders)
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.pid in leaders or process.environ().get("OVERSEER_RUN", "").startswith(run_prefix):
                found |= {process, *process.children(recursive=True)}
    return {process for process in found if process.pid != os.getpid()}


def _end(processes: set[psutil.Process], end: Callable[[psutil.Process], None]) -> None:
    for process in _living(processes):
        with suppress(psutil.Error):
            end(process)
    deadline = time.monotonic() + _GRACE_SECONDS
    while _living(processes) and time.monotonic() < deadline:
        time.sleep(0.02)


def _living(processes: Iterable[psutil.Process]) -> list[psutil.Process]:
    living = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                living.append(process)
    return living
