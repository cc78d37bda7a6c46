"""The eyes: one process that watches a lab, and wakes an agent once for each real change.

What other features call is named here. None of it reads a source or uses the network.
"""

from observe.eyes.arming import Arming, arm, disarm
from observe.eyes.pending import note_written, pending_rows
from observe.eyes.snapshot import latest
from observe.eyes.status import Status, read_status

__all__ = ["Arming", "Status", "arm", "disarm", "latest", "note_written", "pending_rows", "read_status"]
