"""What the feed last read. It is quick to import, so that the board can paint before the feed starts."""

from collections.abc import Sequence
from dataclasses import dataclass

from observe.model import LabStatus, Need


@dataclass
class Latest:
    """What the board knows of the lab."""

    recalled: Sequence[Need]
    """Shown until there is a status."""
    status: LabStatus | None = None
    error: str = ""
    """Why the last read failed. The status is then an older one."""
    reading_since: float | None = None
