"""Running the daemon's work in child processes, which can be killed and may block on git for minutes.

On Linux they are forked from a server that has imported that work. It starts at first need, and ends when it is idle.
"""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import anyio

from lab.errors import OverseerError, describe
from lab.system.environment import caller_environment
from lab.system.forks import ForkServer
from lab.system.installation import python_module
from lab.text import one_line
from observe.threads import in_thread

_WORK = "overseer.daemon.work"


class Ended(NamedTuple):
    ok: bool
    said: str


async def run_child(root: Path, *args: str, secret: str = "", outlives: bool = False) -> Ended:
    """Run one piece of `overseer.daemon.work` in `root`. Cancelling this kills it, unless it `outlives` the daemon.

    A short `secret` reaches it by pipe, where `ps` cannot show it.
    """
    with ExitStack() as files:
        (given, giving), (heard, saying) = (
            [files.enter_context(open(end, mode, 0)) for end, mode in zip(os.pipe(), ("rb", "wb"), strict=True)]
            for _ in range(2)
        )
        giving.write(secret.encode()[:4000])
        giving.close()
        try:
            with anyio.CancelScope(shield=True):  # Once it has started, its pid must be known.
                pid, wait = await in_thread(_start, args, root, given.fileno(), saying.fileno())
        except (OverseerError, OSError) as error:
            return Ended(False, describe(error))
        try:
            status = await in_thread(wait)
        except anyio.get_cancelled_exc_class():
            if not outlives:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            raise
        os.set_blocking(heard.fileno(), False)
        said = one_line((heard.read() or b"")[-600:].decode(errors="replace"))
    return Ended(not status, said or (f"it ended with status {status}." if status else ""))


def start_child(root: Path, *args: str) -> None:
    """Start one piece of work, and leave it to itself."""
    with open(os.devnull, "r+b") as nothing:
        _, wait = _start(args, root, nothing.fileno(), nothing.fileno())
    threading.Thread(target=wait, daemon=True).start()


def _start(args: Sequence[str], root: Path, stdin: int, output: int) -> tuple[int, Callable[[], int]]:
    env = caller_environment()
    if sys.platform == "linux":
        child = _server().start(args, root, env, (stdin, output, output))
        return child.pid, child.wait
    argv = python_module(_WORK, *args)  # On macOS, system libraries are not safe to use after a fork.
    process = subprocess.Popen(
        argv, cwd=root, env=env, stdin=stdin, stdout=output, stderr=output, start_new_session=True
    )
    return process.pid, process.wait


@cache
def _server() -> ForkServer:
    return ForkServer(python_module(_WORK), caller_environment())
