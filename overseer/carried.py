"""The process of one carried command, on the host. It sees the caller's identity, and asks the lab for its input."""

import io
import os
import sys
from pathlib import Path
from typing import Any, BinaryIO

import click

from lab.callers import CARRIED, carried_caller
from lab.hosts.protocol import Answer, Run, decode
from lab.system.files import write_whole
from overseer.__main__ import main


class _Lab:
    """The other end of the pipe on which the request came."""

    def __init__(self, folder: Path, pipe: BinaryIO) -> None:
        self._folder, self._pipe, self._asked = folder, pipe, 0

    def ask(self, what: str, prompt: str = "") -> str:
        sys.stdout.flush()
        click.echo(prompt, nl=False, err=True)
        self._asked += 1
        write_whole(self._folder / "asks", f"{what} {self._asked}")
        line = self._pipe.readline()
        if not line.endswith(b"\n"):  # Commands ask before they act, so a repeat of the request may begin anew.
            (self._folder / "began").unlink(missing_ok=True)
            os._exit(1)
        answer = decode(line)
        assert isinstance(answer, Answer)
        return answer.text


class _Input(io.RawIOBase):
    def __init__(self, lab: _Lab, terminal: bool) -> None:
        self._lab, self._terminal = lab, terminal
        self._data: io.BytesIO | None = None

    def readable(self) -> bool:
        return True

    def isatty(self) -> bool:
        return self._terminal

    def readinto(self, buffer: Any) -> int:
        if self._data is None:
            self._data = io.BytesIO(self._lab.ask("input").encode(errors="surrogateescape"))
        return self._data.readinto(buffer)


class _Terminal(io.FileIO):
    """A file whose content is going to a terminal."""

    def isatty(self) -> bool:
        return True


def run(satellite: Path, folder: Path, lock: int) -> None:
    os.set_inheritable(lock, False)
    pipe = os.fdopen(os.dup(0), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    line = pipe.readline()
    if not line.endswith(b"\n"):
        return
    request, lab = decode(line), _Lab(folder, pipe)
    assert isinstance(request, Run)
    write_whole(folder / "began", str(os.getpid()), durable=True)
    os.environ[CARRIED] = carried_caller(request.caller[0], satellite, request.caller[1])
    sys.argv[1:] = request.argv
    sys.stdin = io.TextIOWrapper(io.BufferedReader(_Input(lab, request.terminal[0])), "utf-8", "surrogateescape")
    output = (_Terminal if request.terminal[1] else io.FileIO)(1, "w", closefd=False)
    sys.stdout = io.TextIOWrapper(io.BufferedWriter(output), "utf-8", "replace", line_buffering=True)
    click.termui.visible_prompt_func = lambda prompt: lab.ask("line", prompt)
    click.termui.hidden_prompt_func = lambda prompt: lab.ask("hidden", prompt)
    code = 0
    try:
        main()
    except SystemExit as end:
        if isinstance(end.code, str):
            click.echo(end.code, err=True)
        code = 1 if isinstance(end.code, str) else int(end.code or 0)
    sys.stdout.flush()
    write_whole(folder / "exit", str(code))


if __name__ == "__main__":
    run(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]))
