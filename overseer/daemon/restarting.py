"""Restarting an overseer that has died, with back-off. `overseer service revive` does the launch."""

import math
import time
from pathlib import Path

import anyio

from lab import runs
from lab.runs import Run
from observe.faults import fault_of
from observe.threads import in_thread
from overseer.daemon.children import run_child
from overseer.daemon.duties import Duties, Duty, note
from overseer.daemon.restarts import RESTARTS, next_restart, save_restarts

_AT_ONCE = 4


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
            coming = await in_thread(next_restart, root)
            if not coming:
                continue
            run, number, at = coming
            if at > time.time():
                wait = min(wait, at - time.time())
                self._awaited.add(root)
            else:
                self._under_way.add(root)
                self.group.start_soon(self._restart, run, number)
        for root in awaited - self._awaited - self._under_way:
            self.look_for_needs(root)  # If its restart was switched off, its death is now to be told.
        self.unfinished = wait < math.inf or bool(self._under_way)
        return wait

    async def _restart(self, run: Run, number: int) -> None:
        """The attempt is counted first, so that one which kills the eyes is not repeated for ever."""
        root = run.root
        try:
            async with self._slots:
                await in_thread(save_restarts, root, number, finished=False)
                # Ending the eyes kills the child, so that `overseer stop --all` is not undone by a restart.
                outcome = (await run_child(root, "revive", run.id)).said
                await in_thread(save_restarts, root, number, finished=True)
        except Exception as error:
            outcome = fault_of(error).error
            await anyio.sleep(RESTARTS.after(3))  # The attempt may not have been counted, as on a full disk.
        await note(root, f"The overseer died. Restart {number} of {len(RESTARTS.delays)}: {outcome}")
        self._under_way.discard(root)
        self.trigger.set()
        self.look_for_needs(root)
