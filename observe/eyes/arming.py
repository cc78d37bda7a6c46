"""Starting and ending the eyes' process."""

import os
import select
import signal
import subprocess
import time
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Literal

from lab import membership, runs
from lab.environment import caller_environment
from lab.errors import OverseerError, describe
from lab.installation import python_module
from lab.processes import Process
from lab.roots import eyes_pid_file, make_state_dir
from lab.settings import load_settings
from lab.text import one_line
from observe.eyes import records
from observe.eyes.records import Server

_ARMING_SECONDS = 60
_RETRY_SECONDS = 2  # An error that the eyes still show this long after a poke is no old one.
_ENDING_SECONDS = 5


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
    """Broken settings do not blind a root: the eyes report them."""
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
def arming(home: Path) -> Iterator["Attempt"]:
    """Start the eyes of `home` unless they run, and let the caller do other work while they come up."""
    with ExitStack() as pipes:
        attempt = Attempt(home, pipes)
        attempt.revive()
        yield attempt


class Attempt:
    def __init__(self, home: Path, pipes: ExitStack) -> None:
        self.home, self._pipes = home, pipes
        self._output: IO[bytes] | None = None
        self._failure = ""

    def revive(self) -> None:
        try:
            make_state_dir(self.home)  # In a copy of a project, the eyes on record are the original's.
            server = records.live_server(self.home)
            # A service manager would only start the old ones again, and a sandbox cannot end them.
            if server and server.build != records.build() and not server.foreground and server.process.alive():
                end(server.process)
                server = None
            if not server:
                self._output = self._pipes.enter_context(_spawn(self.home))
        except (OverseerError, OSError) as error:
            self._failure = describe(error)

    def outcome(self, roots: Collection[Path]) -> dict[Path, Arming]:
        """Wait until each root has had its first look, so that any later change is news."""
        began, poked = time.monotonic(), False
        while True:
            server = records.live_server(self.home)
            progress = records.progress_of(server) if server else records.Progress()
            missing = [root for root in roots if str(root) not in progress.observations]
            waited = time.monotonic() - began
            refused = all(progress.errors.get(str(root)) for root in missing) and waited > _RETRY_SECONDS
            if not missing or refused or self._failure or waited > _ARMING_SECONDS or (not server and self._gave_up()):
                break
            if server and not poked:
                poked = True
                records.poke(server.home)
            time.sleep(0.01)
        outcomes = dict.fromkeys(roots, Arming(True, True, progress.pid))
        for root in missing:
            why = " ".join(progress.errors.get(str(root), ())) or self._failure or "They gave no answer in time."
            outcomes[root] = Arming(True, message=f"The eyes are not running: {why}")
        return outcomes

    def _gave_up(self) -> bool:
        if not self._output:  # Those that were found have ended since.
            if not self._failure:
                self.revive()
        elif select.select([self._output], [], [], 0)[0]:
            said = one_line(self._output.read().decode(errors="replace"), 1000)
            self._failure = said or f"They ended at once. See {_crash_log(self.home)}."
        return bool(self._failure)


def _spawn(home: Path) -> IO[bytes]:
    """The shell forks and exits, so the eyes are nobody's child. The pipe gives their refusal, and ends with them."""
    runs.refuse_sandbox()
    records.make_eyes_dir(home)
    argv = ["/bin/sh", "-c", '"$@" &', "sh", *python_module("observe.eyes", str(home))]
    ours, theirs = os.pipe()
    with ExitStack() as on_failure, open(theirs, "wb") as output, _crash_log(home).open("wb") as errors:
        pipe = on_failure.enter_context(open(ours, "rb"))
        env = caller_environment()
        subprocess.run(
            argv, cwd=home, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=errors, start_new_session=True
        )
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
                if (theirs := records.last_server(each)) and theirs.home == last.home:
                    eyes_pid_file(each).unlink()

    forbid_revival()
    if server:
        end(server.process)
        forbid_revival()  # They may have taken up a root meanwhile.
    return server


def end(process: Process) -> None:
    for number in (signal.SIGTERM, signal.SIGKILL):
        with suppress(ProcessLookupError):
            if process.alive():
                os.kill(process.pid, number)
        deadline = time.monotonic() + _ENDING_SECONDS
        while process.alive() and time.monotonic() < deadline:
            time.sleep(0.01)
    if process.alive():
        raise OverseerError(f"the eyes (pid {process.pid}) would not end", "End them yourself")
