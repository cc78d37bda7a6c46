"""Ending a seat's agent with all that it started, and nothing else. The caller holds the seat."""

import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from lab import runs
from lab.agents.receipts import pane_of, pane_text
from lab.callers import calling_run
from lab.errors import OverseerError
from lab.runs import conversation
from lab.system.files import write_whole
from lab.system.processes import end_family
from lab.terminal import Pane, TerminalError, terminal
from lab.work import leases

USAGE_PENDING = "usage-pending"
"""A marker file that a courier keeps while the agent is in a turn whose usage is not all reported yet."""
_USAGE_SECONDS = 5


class OutOfSight(OverseerError):
    """The agent's pid means nothing here, as in a sandbox."""


def end_seat(root: Path, seat: str, unrecorded: Sequence[Pane] = ()) -> list[int]:
    """End the seat's processes and close its pane. Returns their pids.

    `unrecorded` are panes that bear the seat's marks, for an agent whose run folder was deleted.
    """
    run = runs.latest(root, seat)
    leaders = [pane.pid for pane in unrecorded if pane.runs_our_process]
    if run:
        alive = run.process.alive()
        if alive is None:
            raise OutOfSight(f"the agent of {root} cannot be seen from here", "Stop it from outside this sandbox")
        if seat != runs.OVERSEER and not run.stopped:
            _keep_pane(run)
        run.mark("stopped")
        if alive:
            _await_usage(run)
            leaders.append(run.process.pid)

    ended = end_family(leaders, "OVERSEER_RUN", runs.seat_dir(root, seat))
    with suppress(TerminalError):
        recorded = pane_of(run) if run and not run.foreground else None
        unrecorded = [*unrecorded, recorded] if recorded else unrecorded
    _close(unrecorded)
    with suppress(OverseerError, OSError):  # The eyes try again.
        leases.revoke_ended(root)
    return ended


def _keep_pane(run: runs.Run) -> None:
    if not conversation.is_noted(str(run.folder)):
        with suppress(TerminalError, OSError):
            if text := pane_text(run):
                write_whole(run.folder / conversation.PANE, text)


def _await_usage(run: runs.Run) -> None:
    """Interrupt such a turn first. A coworker is ended as soon as it reports, so its whole cost would be lost."""
    if not (run.folder / USAGE_PENDING).exists() or calling_run() == run:  # An interrupt ends the agent's commands.
        return
    run.mark("interrupt")
    deadline = time.monotonic() + _USAGE_SECONDS
    while (run.folder / USAGE_PENDING).exists() and time.monotonic() < deadline:
        time.sleep(0.02)


def end_without_records(root: Path, seat: str, panes: Sequence[Pane]) -> list[int]:
    """End what the process table shows of a seat, and close its `panes`. It reads, writes and locks no file."""
    ended = end_family((), "OVERSEER_RUN", runs.seat_dir(root, seat))
    _close([pane for pane in panes if pane.dead or pane.pid in ended])
    return ended


def _close(panes: Sequence[Pane]) -> None:
    for pane in {pane.id: pane for pane in panes}.values():
        with suppress(TerminalError):  # The agent is gone either way, and the next start closes a dead pane.
            if pane.dead or pane.runs_our_process:
                terminal(pane.server).close(pane)
