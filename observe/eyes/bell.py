"""A reason to look again. Ringing it twice is the same as once."""

import math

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
