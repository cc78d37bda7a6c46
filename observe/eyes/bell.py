"""An event that resets itself when it is awaited. Setting it twice is the same as once."""

import math
from collections.abc import Callable

import anyio


class Bell:
    def __init__(self) -> None:
        self._event = anyio.Event()
        self.rung_at = -math.inf

    @property
    def ringing(self) -> bool:
        return self._event.is_set()

    def ring(self) -> None:
        self.rung_at = anyio.current_time()
        self._event.set()

    async def wait(self, seconds: float = math.inf) -> None:
        with anyio.move_on_after(seconds):
            await self._event.wait()
        self._event = anyio.Event()


class Callback(Bell):
    """Calls a function in place of setting an event."""

    def __init__(self, call: Callable[[], None]) -> None:
        self._call = call

    def ring(self) -> None:
        self._call()
