"""Deleting old logs once an hour, in each root that sets `work.keep_logs_days`."""

import time
from pathlib import Path

from lab.text import count
from lab.usage.expiry import expire_logs
from observe.faults import fault_of
from observe.threads import in_thread
from overseer.daemon.duties import Duties, Duty, note

_HOUR = 3600


class Expirer(Duty):
    cares_about = ("settings",)

    def __init__(self, duties: Duties) -> None:
        super().__init__(duties)
        self._last: dict[Path, tuple[float, float]] = {}
        """For each root, when its logs last expired and by which setting."""

    async def step(self) -> float:
        for root, loop in list(self.loops.items()):
            days = loop.settings.work.keep_logs_days if loop.settings else None
            at, before = self._last.get(root, (0, None))
            if days is None:
                loop.report("expiry", "")
            elif days != before or time.monotonic() - at >= _HOUR:
                self._last[root] = time.monotonic(), days
                try:
                    tasks = await in_thread(expire_logs, root, days)
                except Exception as error:
                    loop.report("expiry", f"Old logs cannot be deleted: {fault_of(error).error}")
                    continue
                loop.report("expiry", "")
                if tasks:
                    await note(root, f"Deleted the logs of {count(len(tasks), 'finished task')}.")
        return _HOUR / 4
