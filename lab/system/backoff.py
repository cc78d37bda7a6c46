"""How long to wait before trying again what has failed."""

from typing import NamedTuple


class Backoff(NamedTuple):
    delays: tuple[float, ...]
    """The seconds to wait after each failure in a row. The last stands for all later ones."""

    def after(self, failures: int) -> float:
        return self.delays[min(max(failures, 1), len(self.delays)) - 1]


def doubling(first: float, longest: float) -> Backoff:
    delays = [first]
    while delays[-1] < longest:
        delays.append(min(delays[-1] * 2, longest))
    return Backoff(tuple(delays))
