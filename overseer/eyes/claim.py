"""Claiming a root, so that no other eyes serve it. It imports little: a start waits until the claim is made."""

import os
import signal
from contextlib import ExitStack, suppress
from pathlib import Path

from lab import membership
from lab.errors import OverseerError
from lab.roots import eyes_pid_file
from lab.system.daemons import signal_and_wait
from lab.system.files import Busy, locked, write_whole
from lab.system.processes import Process, this_process
from observe.ledger import records
from observe.ledger.database import peek
from observe.ledger.records import Server

_LOCK_SECONDS = 1  # For a holder that is just exiting, or a command that only tests the lock.
_ENDING_SECONDS = 5


class Claim:
    """The lock on a root, and the files that name its holder."""

    def __init__(self, root: Path, server: Server) -> None:
        self.root, self.server = root, server
        records.make_eyes_dir(root)
        other = records.live_server(root)
        if other and other.home == root != server.home and not other.foreground:
            end(other.process, at_once=records.is_frozen(other))  # A lab's eyes take over from a project's.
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

    def still_wanted(self) -> bool:
        home = self.server.home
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


def claim_home(home: Path, foreground: bool) -> Claim:
    """Make this process the eyes of `home`. Raise OverseerError if others serve it, or its state cannot be written."""
    server = Server(this_process(), home, records.build(), foreground)
    peek(home, lambda db: None, None)  # A ledger from a newer version is refused before anything is claimed.
    claim = Claim(home, server)
    write_whole(records.heartbeat_file(home), str(server.process.pid))
    return claim


def end(process: Process, at_once: bool = False) -> None:
    """End a process of the eyes. Frozen ones are ended `at_once`, since they would not handle SIGTERM."""
    if not at_once:
        signal_and_wait(process, signal.SIGTERM, _ENDING_SECONDS)
    signal_and_wait(process, signal.SIGKILL, _ENDING_SECONDS)
    if process.alive():
        raise OverseerError(f"the eyes (pid {process.pid}) would not end", "End them yourself")
