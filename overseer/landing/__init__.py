"""The steps from a reviewed commit to a task that is merged, released and recorded."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from lab.errors import OverseerError
from lab.work import Work, save_work


class Outdated(OverseerError):
    """The pull request or the base changed between the look and the merge. Nothing was merged."""


def note(root: Path, work: Work, **changes: Any) -> Work:
    """Save a change to the shipment. The caller holds the work."""
    return save_work(root, replace(work, shipment=replace(work.shipment, **changes)))
