"""An event that clears itself when it has been awaited, and a task that can be cancelled alone."""

import math
from collections.abc import Awaitable, Callable

import anyio
from anyio.abc import TaskGroup


class Trigger:
    """Setting it twice before the next `wait` is the same as once."""

    def __init__(self) -> None:
        self._event = anyio.Event()

    def is_set(self) -> bool:
        return self._event.is_set()

    def set(self) -> None:
        self._event.set()

    async def wait(self, seconds: float = math.inf) -> None:
        with anyio.move_on_after(seconds):
            await self._event.wait()
        self._event = anyio.Event()


def start_cancellable(group: TaskGroup, work: Callable[..., Awaitable[None]], *args: object) -> anyio.CancelScope:
    """Start `work` in the group, and return a scope that cancels it alone."""
    scope = anyio.CancelScope()

    async def run() -> None:
        with scope:
            await work(*args)

    group.start_soon(run)
    return scope
