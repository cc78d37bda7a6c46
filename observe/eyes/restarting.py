"""Restarting an overseer that has died, with back-off. `overseer service revive` does the launch."""

import math
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import anyio
from pydantic import BaseModel, ValidationError

from lab import runs
from lab.backoff import Backoff
from lab.errors import OverseerError
from lab.files import read_record, write_record
from lab.runs import Run, receipts
from lab.runs.state import read_state
from observe.eyes.children import run_child
from observe.eyes.duties import Duties, Duty, restarts_overseer
from observe.eyes.records import eyes_dir
from observe.faults import fault_of
from observe.threads import in_thread

RESTARTS = Backoff((2, 10, 60, 300, 900))
"""The seconds before each restart in a row. After the last, the death is left to a person."""
STABLE_SECONDS = 600
_AT_ONCE = 4


class Restarts(BaseModel, frozen=True):
    count: int = 0
    at: float = 0
    """When the last one began or ended."""
    run: str | None = None
    """The latest run after it. None while it is under way, or if the eyes were killed meanwhile."""


def restarts_in_a_row(record: Restarts, run: Run, died_at: float) -> int:
    """Count the restarts so far. The count begins again with a run that a person started, or one that lasted."""
    if record.run not in (None, run.id):
        return 0
    lasted = died_at - run.started_at >= STABLE_SECONDS
    return 0 if lasted and record.at < died_at else record.count


def next_restart(root: Path) -> tuple[Run, int, float] | None:
    """Return the dead run, the number of its next restart and the time for it; or None if there is to be none."""
    run = runs.latest(root)
    if not run or run.stopped or run.foreground or run.process.alive() is not False:
        return None
    if not restarts_overseer(root):
        return None
    record, died_at = _load(root), receipts.died_at(run, read_state(run))
    done = restarts_in_a_row(record, run, died_at)
    if done >= len(RESTARTS.delays):
        return None
    return run, done + 1, min(max(died_at, record.at), time.time()) + RESTARTS.after(done + 1)


def _file(root: Path) -> Path:
    return eyes_dir(root) / "restarts.json"


def _load(root: Path) -> Restarts:
    try:
        return Restarts.model_validate(read_record(_file(root)) or {})
    except ValidationError:
        raise OverseerError("this record is damaged", "Delete it and try again", path=_file(root)) from None


def _save(root: Path, count: int, finished: bool) -> None:
    run = runs.latest(root) if finished else None
    write_record(_file(root), Restarts(count=count, at=time.time(), run=run.id if run else None).model_dump())


class Restarter(Duty):
    cares_about = ("agents", "settings")

    def __init__(self, duties: Duties) -> None:
        super().__init__(duties)
        self._under_way: set[Path] = set()
        self._awaited: set[Path] = set()
        self._slots = anyio.Semaphore(_AT_ONCE)

    async def step(self) -> float:
        wait, awaited, self._awaited = math.inf, self._awaited, set()
        for root, loop in list(self.loops.items()):
            overseer = loop.agents.get(runs.OVERSEER)
            if root in self._under_way or not overseer or overseer.state.agent != "dead":
                continue
            with suppress(OverseerError, OSError):  # Then its death is told as a need.
                coming = await in_thread(partial(next_restart, root))
                if coming:
                    run, number, at = coming
                    if at > time.time():
                        wait = min(wait, at - time.time())
                        self._awaited.add(root)
                    else:
                        self._under_way.add(root)
                        self.group.start_soon(self._restart, run, number)
        for root in (awaited - self._awaited - self._under_way) & self.loops.keys():
            self.loops[root].look_for_needs()  # If its restart was switched off, its death is now to be told.
        self.unfinished = wait < math.inf or bool(self._under_way)
        return wait

    async def _restart(self, run: Run, number: int) -> None:
        """The attempt is counted first, so that one which kills the eyes is not repeated for ever."""
        root = run.root
        try:
            async with self._slots:
                await in_thread(partial(_save, root, number, finished=False))
                # Ending the eyes kills the child, so that `overseer stop --all` is not undone by a restart.
                outcome = (await run_child(root, "revive", run.id)).said
                await in_thread(partial(_save, root, number, finished=True))
        except Exception as error:
            outcome = fault_of(error).error
            await anyio.sleep(RESTARTS.after(3))  # The attempt may not have been counted, as on a full disk.
        await self.note(root, f"The overseer died. Restart {number} of {len(RESTARTS.delays)}: {outcome}")
        self._under_way.discard(root)
        self.trigger.set()
        if root in self.loops:
            self.loops[root].look_for_needs()
