"""The eyes: one process that watches a lab, and wakes an agent once for each real change.

What other features call is named here. None of it reads a source or uses the network.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from observe.eyes.arming import Arming, arm, disarm
    from observe.eyes.pending import note_written, pending_rows
    from observe.eyes.snapshot import latest
    from observe.eyes.status import read_status

__all__ = ["Arming", "arm", "disarm", "latest", "note_written", "pending_rows", "read_status"]

_MODULES = {
    **dict.fromkeys(("Arming", "arm", "disarm"), "arming"),
    **dict.fromkeys(("note_written", "pending_rows"), "pending"),
    "read_status": "status",
    "latest": "snapshot",
}

if not TYPE_CHECKING:

    def __getattr__(name):
        """Import each name when it is first used, so that a module of this package loads without all the others."""
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
