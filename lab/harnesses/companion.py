"""A process beside an agent, for a harness whose hooks are commands and so cannot keep state or watch an inbox.

The harness puts `wrapper(...)` before its program and `hook_command(...)` in its hooks. The wrapper forks the
companion and becomes the agent. The companion runs the harness's `Courier` until the agent is gone.
"""

import json
import os
import select
import shlex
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

from lab.harnesses import hook
from lab.runs import courier, launcher
from lab.system.installation import python_module

_TICK_SECONDS = 0.1
_REVIVE_EVERY = 5


class Courier(Protocol):
    """Made by `Courier(run, agent_pid, *args)` in the module given to `wrapper`, in the agent's folder and environment.

    Calls come one at a time, and the agent waits for each hook, so neither method may take long.
    """

    def hook(self, payload: dict[str, Any]) -> dict[str, str] | None:
        """Return what the hook is to print, if anything."""

    def tick(self) -> None:
        """Called after each hook, and ten times a second."""


def wrapper(module: str, *args: str) -> list[str]:
    """Return the `Command.wrapper` that runs the `Courier` of `module` beside the agent."""
    return python_module("lab.harnesses.companion", json.dumps([module, *args]))


def hook_command(run: Path) -> str:
    """Return the shell command to register as the agent's hook. It always succeeds."""
    return shlex.join([sys.executable, "-I", "-S", hook.__file__, str(run)])


def main(courier_spec: str, *agent: str) -> None:
    run, agent_pid = os.environ["OVERSEER_RUN"], os.getpid()
    with socket.socket(socket.AF_UNIX) as listener:
        with chdir(run):  # Bound before the agent exists, so that no hook comes too early.
            listener.bind(hook.SOCKET)
        listener.listen(64)
        if os.fork():
            try:
                launcher.become(list(agent), dict(os.environ), os.getcwd())
            except OSError as error:
                print(f"Cannot run {agent[0]}: {error.strerror}", file=sys.stderr)
                sys.exit(127)
        _detach(run)
        with _watchdog(run):
            module, *args = json.loads(courier_spec)
            _serve(import_module(module).Courier(run, agent_pid, *args), listener, run, agent_pid)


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


def _serve(harness: Courier, listener: socket.socket, run: str, agent_pid: int) -> None:
    next_revival = time.monotonic() + _REVIVE_EVERY
    last_fault = ""
    while os.getppid() == agent_pid:
        try:
            if select.select([listener], [], [], _TICK_SECONDS)[0]:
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
        payload: dict[str, Any] = json.load(stream)
        return payload
    return None


if __name__ == "__main__":
    main(*sys.argv[1:])
