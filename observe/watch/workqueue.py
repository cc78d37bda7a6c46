"""The names of what one root's loop must look at next. Events and timers only add a name here."""

import asyncio
import math
import time
from typing import NamedTuple

import anyio

from observe.watch.trigger import Trigger


class _Timer(NamedTuple):
    handle: asyncio.TimerHandle
    wall_time: float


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
        """Queue a name after `seconds`, unless a timer will do so sooner."""
        if time.time() + seconds < (self._timers[name].wall_time if name in self._timers else math.inf):
            self._cancel_timer(name)
            handle = asyncio.get_running_loop().call_later(seconds, self._fire, name)
            self._timers[name] = _Timer(handle, time.time() + seconds)

    def take(self, name: str) -> float | None:
        """Remove a name. Return when it was last added, or None if it was not queued."""
        return self._added_at.pop(name, None)

    def forget(self, name: str) -> None:
        self.take(name)
        self._cancel_timer(name)

    def check_clock(self, now: float) -> None:
        """Fire the timers that are due by the wall clock. The event loop's own clock stops while a laptop sleeps."""
        for name in [name for name, timer in self._timers.items() if timer.wall_time <= now]:
            self._fire(name)

    def wake(self) -> None:
        self._changed.set()

    async def wait(self) -> None:
        await self._changed.wait()

    def close(self) -> None:
        for name in list(self._timers):
            self._cancel_timer(name)

    def _fire(self, name: str) -> None:
        self._cancel_timer(name)
        self.add(name)

    def _cancel_timer(self, name: str) -> None:
        if name in self._timers:
            self._timers.pop(name).handle.cancel()
