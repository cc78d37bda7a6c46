"""Noticing when a budget runs low or is spent. One project's calls can spend the budget of a whole lab."""

import math
import time
from contextlib import suppress
from pathlib import Path

import anyio

from lab.capacity import budgets
from lab.errors import OverseerError
from lab.settings.last_good import known_settings
from lab.usage import Budget
from lab.work import open_work
from observe.threads import in_thread
from overseer.daemon.duties import Duties, Duty

_AGEING_SECONDS = 300
"""How often a day's budget that is low is read again, since old calls drop out of it."""


class Accountant(Duty):
    cares_about = ("usage", "settings")

    def __init__(self, duties: Duties) -> None:
        super().__init__(duties)
        self._due: set[Path] = set(self.loops)
        self._troubled: dict[Path, list[Budget]] = {}
        """By root, the budgets over it that are low, spent or cannot be kept."""

    def changed(self, root: Path, what: str) -> None:
        if what in self.cares_about:
            self._due.add(root)
        super().changed(root, what)

    async def step(self) -> float:
        due, self._due = (self._due or set(self._troubled)) & self.loops.keys(), set()
        for root in due:
            with suppress(OverseerError, OSError):  # The root's own status reports it.
                before, after = self._troubled.get(root, []), await in_thread(_troubled, root)
                self._troubled[root] = after
                for scope in {scope for scope, *_ in _summary(before) ^ _summary(after)}:
                    for each, loop in self.loops.items():
                        if each == root or scope == "lab":
                            loop.look_again()
        await anyio.sleep(budgets.RECENT_SECONDS)  # Calls come in bursts.
        days = [budget for found in self._troubled.values() for budget in found if not budget.task]
        return min((min((each.until or math.inf) - time.time(), _AGEING_SECONDS) for each in days), default=math.inf)


def _troubled(root: Path) -> list[Budget]:
    settings = known_settings(root)
    of_tasks = (budgets.task_budget(settings, work) for work in open_work(root))
    found = (*budgets.day_budgets(settings, budgets.RECENT_SECONDS), *filter(None, of_tasks))
    return [budget for budget in found if budget.spent or budget.low or budget.unpriced]


def _summary(found: list[Budget]) -> set[tuple[object, ...]]:
    return {(each.scope, each.task, each.spent, each.low, each.unpriced) for each in found}
