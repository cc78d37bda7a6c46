"""Running `overseer intake` every `intake.interval` seconds."""

import math
import time
from pathlib import Path

import anyio

from overseer.daemon.children import run_child
from overseer.daemon.duties import Duties, Duty

_TIMEOUT = 300
_LASTING = 3  # Failures in a row that are shown among the eyes' errors.


class IntakeTimer(Duty):
    cares_about = ("settings",)

    def __init__(self, duties: Duties) -> None:
        super().__init__(duties)
        self._ran_at: dict[Path, float] = {}
        self._failures: dict[Path, int] = {}

    async def step(self) -> float:
        next_at = math.inf
        for root, loop in list(self.loops.items()):
            interval = loop.settings and loop.settings.intake and loop.settings.intake.interval
            if not interval:
                loop.report("intake", "")
                continue
            if time.monotonic() >= self._ran_at.get(root, -math.inf) + interval:
                failure = await _take_in(root)
                self._ran_at[root] = time.monotonic()
                self._failures[root] = self._failures.get(root, 0) + 1 if failure else 0
                loop.report(
                    "intake", f"`overseer intake` keeps failing: {failure}" * (self._failures[root] >= _LASTING)
                )
            next_at = min(next_at, self._ran_at[root] + interval)
        return next_at - time.monotonic()


async def _take_in(root: Path) -> str:
    """Return why it failed, if it did."""
    with anyio.move_on_after(_TIMEOUT):
        ended = await run_child(root, "intake")
        return "" if ended.ok else ended.said
    return f"it did not end in {_TIMEOUT} s"
