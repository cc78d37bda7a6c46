"""One git process that resolves many names. Starting git takes twenty times as long as asking it."""

import os
import select
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

_ANSWER_SECONDS = 10
_RECENT_SECONDS = 3

Done = subprocess.CompletedProcess[str]


class Session:
    """Git reads a ref anew for each question, so an answer is as fresh as that of a new process."""

    def __init__(self, root: Path, env: Mapping[str, str]) -> None:
        self.root, self._env = root, env
        self._process: subprocess.Popen[bytes] | None = None
        self._has_failed = False
        self._recent: dict[Sequence[str], tuple[float, Done]] = {}

    def resolve(self, name: str) -> str | None:
        """Return an object's id, or "" if there is none. With None, git must be asked in the usual way."""
        if self._has_failed or not name.isprintable():
            return None
        with suppress(OSError):
            process = self._process = self._process or self._start()
            assert process.stdin and process.stdout
            process.stdin.write(os.fsencode(f"{name}\n"))
            waiting = select.poll()
            waiting.register(process.stdout, select.POLLIN)
            answer = process.stdout.read(65536) if waiting.poll(_ANSWER_SECONDS * 1000) else b""
            if answer.endswith(b" missing\n"):
                return ""
            if answer.endswith(b"\n") and answer[:-1].isalnum():
                return answer[:-1].decode()
        self._has_failed = True
        return None

    def recent(self, args: Sequence[str], ask: Callable[[], Done]) -> Done:
        if args not in self._recent or time.monotonic() > self._recent[args][0]:
            self._recent[args] = time.monotonic() + _RECENT_SECONDS, ask()
        return self._recent[args][1]

    def close(self) -> None:
        if self._process:
            with self._process:
                self._process.kill()

    def _start(self) -> subprocess.Popen[bytes]:
        argv, pipe = ["git", "-C", str(self.root), "cat-file", "--batch-check=%(objectname)"], subprocess.PIPE
        return subprocess.Popen(argv, 0, env=self._env, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL)
