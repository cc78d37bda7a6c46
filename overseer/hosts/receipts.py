"""Running a carried command on a host, at most once.

It runs apart from the link, and writes to a folder that is named after the request. So it outlives the link, and a
repeat of the request finds the folder and is sent the same reply. What it is given, secrets included, goes through a
pipe and is never stored.
"""

import codecs
import fcntl
import os
import shutil
import signal
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import anyio

from lab.hosts.calls import in_background
from lab.hosts.protocol import Answer, Ask, Exit, Message, Output, Run, checked, encode
from lab.remote_roots import hosts_dir
from lab.system.environment import caller_environment
from lab.system.files import is_locked, names_in
from lab.system.installation import python_module
from observe.threads import in_thread

_STEP_SECONDS = 0.01
_CHUNK = 256 * 1024
_KEPT_SECONDS = 7 * 86400
_STREAMS = ("stdout", "stderr")


def forget_old(satellite: Path) -> None:
    """Delete the receipts that no lab came back for."""
    folder = hosts_dir(satellite) / "requests"
    for name in names_in(folder):
        with suppress(OSError):
            if time.time() - (folder / name).stat().st_mtime > _KEPT_SECONDS and not is_locked(folder / name / "lock"):
                shutil.rmtree(folder / name)


class Receipt:
    def __init__(self, satellite: Path, request: Run, send: Callable[[Message], None]) -> None:
        self._satellite, self._request, self._send = satellite, request, send
        self._folder = hosts_dir(satellite) / "requests" / request.id
        self._process: subprocess.Popen[bytes] | None = None
        self._offsets = list(request.offsets)

    async def follow(self, cwd: Path) -> Exit:
        """Start the command unless it has begun before, and send its output and questions until it has ended."""
        name, asked, step = self._request.id, "", _STEP_SECONDS
        while True:
            running = is_locked(self._folder / "lock")
            if not running and not self._process and not (self._folder / "began").exists():
                await self._start(cwd)
                continue
            question = self._read("asks") if self._process else ""  # Read first: its prompt is in the output by then.
            if self._send_output(final=not running):
                await anyio.sleep(0)
                continue
            if not running:
                return self._exit()
            if question not in ("", asked):
                asked = question
                self._send(checked(Ask, {"id": name, "what": question.split()[0]}))
            await anyio.sleep(step)
            step = min(step * 1.02, 0.2)

    async def _start(self, cwd: Path) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)
        self._folder.mkdir(parents=True)
        env = caller_environment() | {"TERM": "dumb", "COLUMNS": str(self._request.columns), "LINES": "50"}
        with (
            (self._folder / "lock").open("w") as lock,
            (self._folder / "stdout").open("ab") as stdout,
            (self._folder / "stderr").open("ab") as stderr,
        ):
            fcntl.flock(lock, fcntl.LOCK_EX)
            arguments = str(self._satellite), str(self._folder), str(lock.fileno())
            self._process = subprocess.Popen(
                python_module("overseer.carried", *arguments),
                cwd=cwd,
                env=env,
                stdin=subprocess.PIPE,
                stdout=stdout,
                stderr=stderr,
                pass_fds=[lock.fileno()],
                start_new_session=True,
            )
        await self.tell(self._request)

    async def tell(self, message: Run | Answer) -> None:
        def write() -> None:
            with suppress(OSError, ValueError):  # It has ended, which `follow` reports.
                if self._process and self._process.stdin:
                    self._process.stdin.write(encode(message))
                    self._process.stdin.flush()

        await in_thread(write)

    def interrupt(self) -> None:
        with suppress(OSError, ValueError):
            if is_locked(self._folder / "lock"):
                os.kill(self._process.pid if self._process else int(self._read("began")), signal.SIGINT)

    def close(self, received: bool) -> None:
        """Close the command's input. One that then asks for it gives up, having changed nothing; any other goes on."""
        process = self._process
        if process and process.stdin:
            with suppress(OSError):
                process.stdin.close()
            in_background(process.wait)
        if received:
            shutil.rmtree(self._folder, ignore_errors=True)

    def _send_output(self, final: bool) -> bool:
        sent = False
        for index in (1, 0):
            with suppress(FileNotFoundError), (self._folder / _STREAMS[index]).open("rb") as file:
                file.seek(self._offsets[index])
                data = file.read(_CHUNK)
                text, used = codecs.utf_8_decode(data, "replace", final and len(data) < _CHUNK)
                if used:
                    self._offsets[index] += used
                    self._send(Output(self._request.id, 1 if index else 0, text, self._offsets[index]))
                    sent = True
        return sent

    def _exit(self) -> Exit:
        code = self._read("exit")
        if not code.isdigit():
            text = "error: the command was ended on the host before it had finished. Running it again is safe.\n"
            self._send(Output(self._request.id, 1, text, self._offsets[1]))
        return Exit(self._request.id, int(code) % 256 if code.isdigit() else 1)

    def _read(self, name: str) -> str:
        with suppress(FileNotFoundError):
            return (self._folder / name).read_text()
        return ""
