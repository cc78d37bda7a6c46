"""Run commands in children of a process that has already imported them. Start-up is nine tenths of a short command.

`ForkServer` starts such a process, which calls `serve`. Each child has its own arguments, folder, variables and
standard files, can be killed, and outlives the server.
"""

import gc
import marshal
import os
import signal
import socket
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn, TextIO

from lab.errors import OverseerError


@dataclass(frozen=True)
class Child:
    pid: int
    _replies: TextIO

    def wait(self) -> int:
        """Return the exit status, or -9 if the child was ended before it could give one."""
        with self._replies:
            return int(self._replies.read() or -signal.SIGKILL)


class ForkServer:
    """Starts the server when it is first needed, and again after it has ended. Any thread may use it."""

    def __init__(self, argv: Sequence[str], env: Mapping[str, str]) -> None:
        self._argv, self._env, self._lock = argv, env, threading.Lock()
        self._running: tuple[subprocess.Popen[bytes], socket.socket] | None = None

    def start(self, args: Sequence[str], cwd: Path, env: Mapping[str, str], files: Sequence[int]) -> Child:
        """Start a child whose standard input, output and error are the three `files`."""
        request = marshal.dumps((list(args), os.fspath(cwd), dict(env)))
        with self._lock:
            child = self._ask(request, files) if self._running else None
            if not child:  # A server ends when it has been idle.
                self._launch()
                child = self._ask(request, files)
        if not child:
            raise OverseerError(f"`{' '.join(self._argv)}` ended at once", "Run `overseer doctor`")
        return child

    def close(self) -> None:
        if self._running:
            (process, requests), self._running = self._running, None
            requests.close()
            process.wait()

    def _launch(self) -> None:
        self.close()
        ours, theirs = socket.socketpair()
        with theirs:
            requests, quiet = theirs.fileno(), subprocess.DEVNULL
            process = subprocess.Popen(self._argv, env=self._env, cwd="/", stdin=requests, stdout=quiet, stderr=quiet)
        self._running = process, ours

    def _ask(self, request: bytes, files: Sequence[int]) -> Child | None:
        """Return None if the server has ended, in which case nothing was started."""
        assert self._running
        ours, theirs = socket.socketpair()
        with ours, theirs, suppress(ConnectionError):
            socket.send_fds(self._running[1], [b"."], [theirs.fileno(), *files])
            theirs.close()
            ours.sendall(request)
            ours.shutdown(socket.SHUT_WR)
            replies = ours.makefile("r")
            if pid := replies.readline():
                return Child(int(pid), replies)
            replies.close()
        return None


def serve(command: Callable[[], None], idle_seconds: float | None = None) -> None:
    """Run `command` in a new child for each request, until the client has gone or has long asked for nothing."""
    gc.freeze()  # A child's collector would otherwise touch, and so copy, every page.
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    with socket.socket(fileno=os.dup(0)) as requests, suppress(TimeoutError, ConnectionError):
        requests.settimeout(idle_seconds)
        while files := socket.recv_fds(requests, 1, 4)[1]:
            if not os.fork():
                requests.close()
                _become(command, files)
            for file in files:
                os.close(file)


def _become(command: Callable[[], None], files: Sequence[int]) -> NoReturn:
    client, *standard = files
    try:
        os.set_inheritable(client, False)
        os.setsid()
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        for number, file in enumerate(standard):
            os.dup2(file, number)
            os.close(file)
        sys.stdin, sys.stdout, sys.stderr = (
            open(number, mode, errors=old.errors, closefd=False, buffering=1 if number == 2 else -1)  # noqa: SIM115
            for number, mode, old in ((0, "r", sys.stdin), (1, "w", sys.stdout), (2, "w", sys.stderr))
        )
        with open(client, "rb", closefd=False) as request:
            args, cwd, env = marshal.loads(request.read())
        os.write(client, b"%d\n" % os.getpid())
        os.write(client, b"%d" % _run(command, args, cwd, env))
    finally:
        os._exit(0)


def _run(command: Callable[[], None], args: list[str], cwd: str, env: dict[str, str]) -> int:
    try:
        os.chdir(cwd)
        os.environ.clear()
        os.environ.update(env)
        sys.argv[1:] = args
        command()
    except SystemExit as end:
        if isinstance(end.code, str):
            print(end.code, file=sys.stderr)
            return 1
        return end.code or 0
    except Exception:
        traceback.print_exc()
        return 1
    finally:
        sys.stdout.flush()
        sys.stderr.flush()
    return 0
