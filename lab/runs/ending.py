"""Ending a seat's agent with all that it started, and nothing else. The caller holds the seat."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from lab import runs
from lab.errors import OverseerError
from lab.processes import end_family
from lab.runs.receipts import pane_of
from lab.terminal import Pane, TerminalError, terminal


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

    ended = end_family(leaders, "OVERSEER_RUN", runs.seat_dir(root, seat))
    with suppress(TerminalError):  # The agent is gone either way, and the next start closes a dead pane.
        recorded = pane_of(run) if run and not run.foreground else None
        for pane in {pane.id: pane for pane in (*unrecorded, recorded) if pane}.values():
            if pane.dead or pane.runs_our_process:
                terminal(pane.server).close(pane)
    return ended
