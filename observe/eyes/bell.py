"""`Trigger` under the names by which it was released."""

import math

import anyio

from observe.eyes.trigger import Trigger


class Bell(Trigger):
    rung_at = -math.inf

    @property
    def ringing(self) -> bool:
        return self.is_set()

    def ring(self) -> None:
        self.set()

    def set(self) -> None:
        self.rung_at = anyio.current_time()
        super().set()
