"""A process beside an agent, for a harness whose hooks are commands and so cannot keep state or watch an inbox.

The harness puts `wrapper(...)` before its program and `hook_command(...)` in its hooks. The wrapper stays as the
agent's supervisor. Each child of it forks a companion and becomes the agent, since an agent may heed only its own
descendants. The companion runs the harness's `Courier` until that agent is gone.
"""

import json
import os
import select
import shlex
import signal
import socket
import subprocess
import sys
import time
import traceback
from collections.abc import Iterator
from contextlib import chdir, contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any, Protocol

from lab.harnesses import hook, supervisor
from lab.runs import courier, launcher
from lab.system.installation import python_module

_TICK_SECONDS = 0.1
_REVIVE_EVERY = 5


class Courier(Protocol):
    """Made by `Courier(run, agent_pid, *args)` in the module given to `wrapper`, in the agent's folder and environment.

    A restarted agent gets a new one, made without `args`.
    Calls come one at a time, and the agent waits for each hook, so neither method may take long.
    """

    def hook(self, payload: dict[str, Any]) -> dict[str, Any] | None:
        """Return what the hook is to print, if anything."""

    def tick(self) -> None:
        """Called after each hook, and ten times a second."""


def wrapper(module: str, *args: str, first_only: int = 0) -> list[str]:
    """Return the `Command.wrapper` that runs the `Courier` of `module` beside the agent.

    A restart's arguments replace the agent's last `first_only` ones.
    """
    return python_module("lab.harnesses.companion", json.dumps([module, first_only, *args]))


def hook_command(run: Path, *variables: str) -> str:
    """Return the shell command to register as the agent's hook. It always succeeds.

    The courier gets the hook's values of these environment variables in the payload, as `variables`.
    """
    return shlex.join([sys.executable, "-I", "-S", hook.__file__, str(run), *variables])


def main(spec: str, *agent: str) -> None:
    run, argv = os.environ["OVERSEER_RUN"], list(agent)
    module, first_only, *args = json.loads(spec)
    supervisor_gone, supervisor_end = os.pipe()
    if (again := supervisor.supervise(run)) is not None:
        argv, args = argv[: len(argv) - first_only] + again, []
    os.close(supervisor_end)
    agent_pid = os.getpid()
    with socket.socket(socket.AF_UNIX) as listener:
        with chdir(run):  # Bound before the agent exists, so that no hook comes too early.
            Path(hook.SOCKET).unlink(missing_ok=True)
            listener.bind(hook.SOCKET)
        listener.listen(64)
        if os.fork():
            launcher.become_or_exit(argv, dict(os.environ), os.getcwd())
        _detach(run)
        with _watchdog(run):
            _serve(import_module(module).Courier(run, agent_pid, *args), listener, run, agent_pid, supervisor_gone)


def _detach(run: str) -> None:
    os.setsid()
    with open(os.devnull) as nothing, open(f"{run}/companion.log", "a") as log:
        for number, file in enumerate((nothing, log, log)):
            os.dup2(file.fileno(), number)


@contextmanager
def _watchdog(run: str) -> Iterator[None]:
    """Keep a shell waiting that signals `unknown` if this process dies, so that the agent is not taken for idle."""
    lost = {"event": "unknown", "detail": "its courier has ended, so it cannot be reached until it is restarted"}
    script = 'read -r _ || printf "%s\\n" "$1" >> "$2"'
    argv = ["/bin/sh", "-c", script, "overseer-witness", json.dumps(lost), f"{run}/signals.jsonl"]
    with subprocess.Popen(argv, stdin=subprocess.PIPE) as watchdog:
        yield
        watchdog.communicate(b"\n")


def _serve(harness: Courier, listener: socket.socket, run: str, agent_pid: int, supervisor_gone: int) -> None:
    next_revival = time.monotonic() + _REVIVE_EVERY
    last_fault = ""
    while os.getppid() == agent_pid:
        try:
            ready = select.select([listener.fileno(), supervisor_gone], [], [], _TICK_SECONDS)[0]
            if supervisor_gone in ready:  # It was killed, so the run counts as dead and its agent must not work on.
                with suppress(ProcessLookupError):
                    os.kill(agent_pid, signal.SIGKILL)
                return
            if ready:
                with listener.accept()[0] as connection:
                    payload = _payload(connection)
                    answer = harness.hook(payload) if payload else None
                    if answer:
                        connection.sendall(json.dumps(answer).encode())
            harness.tick()
            if time.monotonic() >= next_revival:
                next_revival = time.monotonic() + _REVIVE_EVERY
                courier.revive_eyes()
        except Exception as error:  # A full disk, or a payload that a new version reshaped, may well pass.
            fault = f"its courier failed: {type(error).__name__}: {error}"
            if fault != last_fault:
                with suppress(OSError):
                    courier.signal(run, "unknown", detail=fault)
                    traceback.print_tb(error.__traceback__)
                    last_fault = fault


def _payload(connection: socket.socket) -> dict[str, Any] | None:
    """Read one hook's input, or return None if the hook was killed part way."""
    connection.settimeout(10)
    with suppress(OSError, ValueError), connection.makefile("rb") as stream:
        *variables, text = stream.read().split(b"\0")
        payload: dict[str, Any] = json.loads(text)
        return payload | {"variables": dict(os.fsdecode(each).split("=", 1) for each in variables)}
    return None


if __name__ == "__main__":
    main(*sys.argv[1:])
