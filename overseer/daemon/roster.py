"""Which roots a lab's eyes serve."""

import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from lab import membership
from lab.errors import OverseerError
from lab.roots import is_lab, state_dir
from lab.topology import load_topology
from observe.ledger import records
from overseer.eyes import arming

_QUIET_SECONDS = 60


def listed(home: Path, before: Iterable[Path]) -> set[Path]:
    """Return the topology's projects (those from `before` if it is broken), and any that left it but may still run."""
    roots = set(before)
    with suppress(OverseerError, OSError):  # The `sessions` source reports it.
        projects = load_topology(home) if is_lab(home) else ()
        roots = {project.root for project in projects if project.root and not project.problem}
    with suppress(OverseerError, OSError):
        roots |= membership.members(home).keys()
    return roots | {home}


def deletion_is_over(root: Path) -> bool:
    """Whether a root whose lock was deleted may be claimed again: a command has asked for it, or all is quiet."""
    with suppress(OSError):
        return records.eyes_dir(root).is_dir() or abs(time.time() - state_dir(root).stat().st_ctime) > _QUIET_SECONDS
    return False


def wanted(root: Path, home: Path) -> bool:
    """Whether the eyes of `home` should serve `root`. Not if nothing was started there, or another lab started it."""
    if root == home:
        return True
    lab = membership.lab_of(root)
    return (lab == home if lab else state_dir(root).is_dir() and not is_lab(root)) and arming.enabled(root)
