"""What a lab's roots on this machine use, as it is told to the other machines."""

import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from lab import membership
from lab.capacity.budgets import last_day
from lab.capacity.slots import holds_slot
from lab.errors import OverseerError
from lab.hosts.protocol import Load
from lab.settings.last_good import known_settings
from lab.work import unpruned_work
from lab.work.finished import finished_launches

_DAY = 86400


def own_load(lab: Path) -> Load:
    """What the lab's roots on this machine use."""

    active, launches, since = 0, [], time.time() - _DAY
    for root in (lab, *membership.members(lab)):
        with suppress(OverseerError, OSError):  # That project's own need.
            assignments = [each for work in unpruned_work(root) for each in work.assignments]
            active += sum(holds_slot(root, each) for each in assignments)
            launches += [each.launched_at for each in assignments if each.launched_at and each.launched_at > since]
            launches += finished_launches(root, since)
    return Load(active, sorted(launches), sorted(_own_spends(lab)))


def _own_spends(lab: Path) -> Iterator[tuple[float, float]]:
    """Yield the times and dollars of this machine's last 24 hours, if the lab has a budget for the day."""

    own = known_settings(lab).own
    if not (own and own.get("work", "max_usd_per_day") is not None):
        return
    for root in {lab, *membership.members(lab)}:
        with suppress(OverseerError, OSError):  # That project's own need.
            yield from ((charge.at, charge.usd) for charge in last_day(known_settings(root)))
