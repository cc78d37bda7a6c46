"""The names of what one root's loop must look at next. Events and timers only add a name here."""

import math
import time
from typing import NamedTuple

import anyio

from observe.watch.trigger import Trigger


class _Timer(NamedTuple):
    loop_time: float
    wall_time: float
    """The event loop's own clock stops while a laptop sleeps, so a timer is due by either."""


class WorkQueue:
    def __init__(self) -> None:
        self._added_at: dict[str, float] = {}
        self._timers: dict[str, _Timer] = {}
        self._changed = Trigger()

    def __contains__(self, name: str) -> bool:
        return name in self._added_at

    def add(self, *names: str) -> None:
        """Queue these names. Adding one twice is the same as once."""
        self._added_at |= dict.fromkeys(names, anyio.current_time())
        self.wake()

    def add_later(self, name: str, seconds: float) -> None:
        """Queue a name after `seconds`, unless a timer will do so sooner. Only the task that waits may call this."""
        if time.time() + seconds < (self._timers[name].wall_time if name in self._timers else math.inf):
            self._timers[name] = _Timer(anyio.current_time() + seconds, time.time() + seconds)

    def take(self, name: str) -> float | None:
        """Remove a name. Return when it was last added, or None if it was not queued."""
        return self._added_at.pop(name, None)

    def forget(self, name: str) -> None:
        self.take(name)
        self._timers.pop(name, None)

    def fire_due_timers(self) -> None:
        for name, timer in list(self._timers.items()):
            if timer.loop_time <= anyio.current_time() or timer.wall_time <= time.time():
                del self._timers[name]
                self.add(name)

    def wake(self) -> None:
        self._changed.set()

    async def wait(self) -> None:
        """Return when a name has been added, by an event or by a timer."""
        soonest = min((timer.loop_time for timer in self._timers.values()), default=math.inf)
        await self._changed.wait(soonest - anyio.current_time())
        self.fire_due_timers()
