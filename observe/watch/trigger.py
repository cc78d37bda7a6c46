"""An event that clears itself when it has been awaited."""

import math
from collections.abc import Callable

import anyio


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


class Callback(Trigger):
    """Calls a function whenever it is set."""

    def __init__(self, call: Callable[[], None]) -> None:
        self._call = call

    def set(self) -> None:
        self._call()
