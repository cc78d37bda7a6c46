"""Which roots a lab's eyes serve, and claiming each so that no other process does."""

import os
import time
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from pathlib import Path

from lab import membership
from lab.errors import OverseerError
from lab.files import Busy, locked
from lab.roots import eyes_pid_file, is_lab, state_dir
from lab.topology import load_topology
from observe.eyes import arming, records
from observe.eyes.records import Server

_LOCK_SECONDS = 1  # For a holder that is just exiting, or a command that only tests the lock.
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


class Claim:
    """The lock on a root, and the files that name its holder."""

    def __init__(self, root: Path, server: Server) -> None:
        self.root = root
        records.make_eyes_dir(root)
        other = records.live_server(root)
        if other and other.home == root != server.home and not other.foreground:
            arming.end(other.process, at_once=records.is_frozen(other))  # A lab's eyes take over from a project's.
        with ExitStack() as stack:
            try:
                stack.enter_context(locked(records.lock_file(root), _LOCK_SECONDS))
            except Busy:
                other = records.live_server(root)
                whose = f" (pid {other.process.pid})" if other else ""
                raise Busy(f"other eyes{whose} already serve {root}", "End them with `overseer eyes stop`") from None
            self._lock = str(records.lock_file(root))
            self._inode = os.stat(self._lock).st_ino
            records.announce(root, server)
            self._held = stack.pop_all()

    def holds(self) -> bool:
        """Whether the lock is still on the file at its path. It is not once `git clean -x` has deleted the folder."""
        with suppress(OSError):
            return os.stat(self._lock).st_ino == self._inode
        return False

    def still_wanted(self, home: Path) -> bool:
        with suppress(OverseerError, OSError):  # Not knowing is no reason to let go.
            if self.root != home and membership.lab_of(self.root) not in (home, None):
                return False
        return self.holds()

    def withdraw(self) -> None:
        """Delete the files which say that the root is served, so that no courier revives the eyes."""
        with suppress(OSError):
            if self.holds():
                eyes_pid_file(self.root).unlink(missing_ok=True)
                records.save_server(self.root, None)

    def release(self) -> None:
        with self._held:
            self.withdraw()
