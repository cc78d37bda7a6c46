"""What the commands that hand work to the autopilot share."""

from collections.abc import Iterable
from pathlib import Path

from lab.errors import OverseerError
from overseer.eyes.arming import arm


def arm_eyes(roots: Iterable[Path], otherwise: str) -> list[str]:
    """Arm the eyes of each root, or fail with the words `otherwise`. Return a remark if any are disabled."""
    armings = [arm(root) for root in roots]
    if failed := next((arming for arming in armings if arming.failed), None):
        raise OverseerError(f"{otherwise}. {failed.message}")
    disabled = any(not arming.enabled for arming in armings)
    return ["`eyes.enabled` is false, so nothing moves until `overseer advance` is run."] if disabled else []
