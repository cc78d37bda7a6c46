"""Starting and ending the eyes' process."""

import math
import os
import select
import time
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Literal

from lab import membership, runs
from lab.errors import OverseerError, describe
from lab.roots import eyes_pid_file, make_state_dir
from lab.settings import load_settings
from lab.system.daemons import start_daemon
from lab.system.files import write_record
from lab.system.installation import python_module
from lab.text import one_line
from observe.ledger import database, records
from observe.ledger.records import Server
from overseer.eyes.claim import end

_ARMING_SECONDS = 60
_RETRY_SECONDS = 2  # An error that the eyes still show this long after a poke is no old one.


@dataclass(frozen=True)
class Arming:
    enabled: bool
    running: bool = False
    pid: int | None = None
    message: str = ""
    """Why they are not running."""

    @property
    def failed(self) -> bool:
        return self.enabled and not self.running


DISABLED = Arming(False, message="The eyes are disabled by `eyes.enabled: false`.")


def enabled(root: Path) -> bool:
    """Whether the root's settings ask for eyes. If they are broken it has eyes, which report that."""
    with suppress(OverseerError, OSError):
        return load_settings(root).config.eyes.enabled
    return True


def home_of(root: Path) -> Path:
    lab = membership.lab_of(root)
    return lab if lab and enabled(lab) else root


def arm(root: Path) -> Arming:
    """See that current eyes serve `root`: its lab's, if it has one. It never raises; `running` says how it went."""
    if not enabled(root):
        return DISABLED
    try:
        home = home_of(root)
    except (OverseerError, OSError) as error:
        return Arming(True, message=describe(error))
    with arming(home) as attempt:
        return attempt.outcome([root])[root]


@contextmanager
def arming(home: Path, caller_first: bool = False) -> Iterator["Attempt"]:
    """Start the eyes of `home` unless they run, and let the caller do other work while they come up.

    With `caller_first`, they claim `home` and then leave the CPU to the caller's block, for up to a second.
    """
    with ExitStack() as pipes:
        attempt = Attempt(home, pipes, caller_first)
        attempt.revive()
        yield attempt


class Attempt:
    def __init__(self, home: Path, pipes: ExitStack, caller_first: bool) -> None:
        self.home, self._pipes, self._caller_first = home, pipes, caller_first
        self._output: IO[bytes] | None = None
        self._failure = ""
        self._began = time.time()

    def revive(self) -> None:
        """Start the eyes unless sound and current ones run."""
        try:
            make_state_dir(self.home)  # In a copy of a project, the eyes on record are the original's.
            server = records.live_server(self.home)
            if server and _must_be_replaced(server):
                end(server.process, at_once=records.is_frozen(server))
                server = None
            if not server:
                self._output = self._pipes.enter_context(_spawn(self.home, self._caller_first))
        except (OverseerError, OSError) as error:
            self._failure = describe(error)

    def outcome(self, roots: Collection[Path], patience: float = math.inf) -> dict[Path, Arming]:
        """Wait until the eyes run and have looked at each root, so that any later change is news.

        Once they have run for `patience` seconds, a root is left to them unseen, unless it shows trouble.
        """
        began, up_at = time.monotonic(), math.inf
        left_to: dict[Path, Server] = {}
        while True:
            server = records.live_server(self.home)
            progress = records.progress_of(server) if server else records.Progress()
            missing = [root for root in roots if str(root) not in progress.observations]
            if server and missing:
                first_sight, up_at = up_at == math.inf, min(up_at, time.monotonic())
                if time.monotonic() - up_at >= patience:
                    untroubled = [root for root in missing if root not in left_to and str(root) not in progress.errors]
                    left_to |= {root: server for root in untroubled if self._leave_to(server, root)}
                    missing = [root for root in missing if left_to.get(root) != server]
                if first_sight:
                    records.poke(server.home)
            waited = time.monotonic() - began
            refused = all(progress.errors.get(str(root)) for root in missing) and waited > _RETRY_SECONDS
            if not missing or refused or self._failure or waited > _ARMING_SECONDS or (not server and self._gave_up()):
                break
            time.sleep(0.01)
        outcomes = dict.fromkeys(roots, Arming(True, True, server.process.pid if server else None))
        for root in missing:
            why = " ".join(progress.errors.get(str(root), ())) or self._failure or "They gave no answer in time."
            outcomes[root] = Arming(True, message=f"The eyes are not running: {why}")
        return outcomes

    def _leave_to(self, server: Server, root: Path) -> bool:
        """Record that `server` is to serve `root`, and since when changes are news. False if it might not be able."""
        try:
            other = records.live_server(root)
            if other not in (None, server):
                return False
            database.peek(root, lambda db: None, None)
            records.make_eyes_dir(root)
            if not records.first_look_file(root).exists():
                write_record(records.first_look_file(root), {"news_from": self._began})
            if not other:
                records.announce(root, server)
        except (OverseerError, OSError):
            return False
        return True

    def _gave_up(self) -> bool:
        if not self._output:  # Those that were found have ended since.
            if not self._failure:
                self.revive()
        elif select.select([self._output], [], [], 0)[0]:
            said = one_line(self._output.read().decode(errors="replace"), 1000)
            self._failure = said or f"They ended at once. See {_crash_log(self.home)}."
        return bool(self._failure)


def _must_be_replaced(server: Server) -> bool:
    if not server.process.alive():  # From inside a sandbox, they cannot be ended.
        return False
    # A service manager would only start outdated ones again.
    return records.is_frozen(server) or (server.build != records.build() and not server.foreground)


def _spawn(home: Path, caller_first: bool) -> IO[bytes]:
    """Start the eyes as nobody's child. Return a pipe that says why they cannot serve, and closes when they end."""
    runs.refuse_sandbox()
    records.make_eyes_dir(home)
    argv = python_module("overseer.daemon", str(home), *(["--caller-first"] if caller_first else []))
    ours, theirs = os.pipe()
    with ExitStack() as on_failure, open(theirs, "wb") as output:
        pipe = on_failure.enter_context(open(ours, "rb"))
        start_daemon(argv, home, output, _crash_log(home))
        on_failure.pop_all()
    return pipe


def _crash_log(home: Path) -> Path:
    return records.eyes_dir(home) / "stderr.log"


def disarm(root: Path, whose: Literal["own", "any"] = "own") -> Server | None:
    """End the eyes for good, and return them if they ran. A project's `own` are not its lab's."""
    last, server = records.last_server(root), records.live_server(root)
    if not last or (last.home != root and whose == "own"):
        return None
    if server and server.process.alive() is None:
        raise OverseerError("the eyes cannot be seen from here", "Stop them from outside this sandbox")
    progress = records.progress_of(last)
    roots = {root, last.home, *map(Path, [*progress.observations, *progress.errors]), *membership.members(last.home)}

    def forbid_revival() -> None:
        for each in roots:
            with suppress(OSError):
                theirs = records.last_server(each)
                if theirs and theirs.home == last.home:
                    eyes_pid_file(each).unlink()

    forbid_revival()
    if server:
        end(server.process, at_once=records.is_frozen(server))
        forbid_revival()  # They may have taken up a root meanwhile.
    return server
