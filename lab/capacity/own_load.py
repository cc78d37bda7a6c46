"""What a lab's roots on this machine use, as it is told to the other machines."""

from contextlib import suppress
from pathlib import Path

from lab import membership
from lab.capacity.budgets import last_day, limit_set_in
from lab.capacity.slots import total_use
from lab.errors import OverseerError
from lab.hosts.protocol import Load
from lab.settings.last_good import known_settings


def own_load(lab: Path) -> Load:
    """Add up this machine's slots and launches, and its spending if the lab has a budget for the day."""
    roots = {lab, *membership.members(lab)}
    active, launches = total_use(roots)
    spends = []
    if limit_set_in(known_settings(lab), "max_usd_per_day") is not None:
        for root in roots:
            with suppress(OverseerError, OSError):  # That project's own need.
                spends += [(charge.at, charge.usd) for charge in last_day(known_settings(root))]
    return Load(active, sorted(launches), sorted(spends))
