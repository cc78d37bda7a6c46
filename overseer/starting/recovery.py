"""What a start repairs before it looks at agents: damaged records, and the `overseer` on agents' PATH."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from lab.errors import OverseerError
from lab.repair import repair
from lab.system.installation import mend_shims

HOOKED_HARNESSES = ("claude", "codex")
"""Their hooks name the installation that launched them, so after it has moved only a restart helps."""


def recover(labs: Mapping[Path, Path | None], warn: Callable[[str], object]) -> None:
    """Repair each root, given with its lab if that is known. What fails here fails again where it is reported."""
    with suppress(OSError):
        for shim in mend_shims():
            warn(f"{shim}, the `overseer` of agents, ran nothing. It now runs this installation.")
    for root, lab in labs.items():
        with suppress(OverseerError, OSError):
            for note in repair(root, lab):
                warn(note)
