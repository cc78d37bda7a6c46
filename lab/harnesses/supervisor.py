"""The parent of an agent that may have to be restarted within its run. It is the process that the run records."""

import json
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

from lab.system.files import write_whole

_REQUEST = "restart.json"
_PASSED_ON = (signal.SIGTERM, signal.SIGHUP)
_FROM_KEYS = (signal.SIGINT, signal.SIGQUIT)  # The terminal sends these to the agent as well.


def restart(run: str, agent_pid: int, args: list[str]) -> None:
    """Ask the agent to exit, and have it started again with `args`."""
    write_whole(Path(run, _REQUEST), json.dumps(args))
    os.kill(agent_pid, signal.SIGTERM)


def supervise(run: str) -> list[str] | None:
    """Fork, and return only in the child: None the first time, and the `args` of each `restart` after that.

    The parent exits as the last child did.
    """
    request, args = Path(run, _REQUEST), None
    while child := os.fork():
        code, told_to_end = _wait(child)
        if told_to_end or not request.exists():
            sys.exit(code if code >= 0 else 128 - code)
        args = json.loads(request.read_bytes())
        request.unlink()
    return args


def _wait(child: int) -> tuple[int, bool]:
    """Stand in for the child until it exits. Return its exit code, and whether this process was told to end."""
    received = []

    def pass_on(number: int, _: object) -> None:
        received.append(number)
        with suppress(ProcessLookupError):
            os.kill(child, number)

    handlers = {number: signal.signal(number, pass_on) for number in _PASSED_ON}
    handlers |= {number: signal.signal(number, signal.SIG_IGN) for number in _FROM_KEYS}
    while os.WIFSTOPPED(status := os.waitpid(child, os.WUNTRACED)[1]):
        os.kill(os.getpid(), signal.SIGSTOP)  # After Ctrl-Z, a shell waits for this process to stop.
    for number, handler in handlers.items():
        signal.signal(number, handler)
    return os.waitstatus_to_exitcode(status), bool(received)
