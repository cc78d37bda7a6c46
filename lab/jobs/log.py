"""A log of bounded size: of an output that is too long, it keeps the start and the end."""

import os
import select
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from lab.system.files import MIB

KEPT_BYTES = 2 * MIB
"""How much is kept of the start, and as much of the end."""

_SAVE_SECONDS = 1
_LONGEST_HELD = 4096
_CHUNK = MIB  # No less than a pipe holds, so one read empties it.


class CappedLog:
    """Appends until the file is full. After that the end is kept in memory, and `save` writes it over the old end."""

    def __init__(self, fd: int, mask: Callable[[str], str] = str) -> None:
        self._fd, self._mask = fd, mask
        self._open_line = b""
        self._received = 0
        self._end = bytearray()
        self.unsaved = False

    def write(self, data: bytes) -> None:
        """The end of an unfinished line is held back until `save`, since it may be half of a secret."""
        data = self._open_line + data
        cut = max(data.rfind(b"\n") + 1, len(data) - _LONGEST_HELD)
        self._open_line = data[cut:]
        self._append(data[:cut])
        self.unsaved |= bool(self._open_line)

    def _append(self, data: bytes) -> None:
        data = self._mask(data.decode(errors="surrogateescape")).encode(errors="surrogateescape")
        self._end += data[max(0, KEPT_BYTES - self._received) :]
        del self._end[:-KEPT_BYTES]
        if self._received < 2 * KEPT_BYTES:
            self._write_at(self._received, data[: 2 * KEPT_BYTES - self._received])
        self._received += len(data)
        self.unsaved = self._received > 2 * KEPT_BYTES

    def save(self) -> None:
        self._append(self._open_line)
        self._open_line = b""
        if self.unsaved:
            gap = f"\n[{self._received - 2 * KEPT_BYTES:,} bytes of output are left out here]\n"
            self._write_at(KEPT_BYTES, gap.encode() + self._end)
            self.unsaved = False

    def _write_at(self, offset: int, data: bytes) -> None:
        with suppress(OSError):  # A full disk loses output, but must not block or break the command.
            os.pwrite(self._fd, data, offset)


@contextmanager
def capped_output(path: Path, inherited: Sequence[int], mask: Callable[[str], str]) -> Iterator[int]:
    """Yield a pipe whose content goes to a new log at `path`. On exit, all that was written so far is in the file.

    A process of its own empties the pipe until the last writer closes it. So a command survives the death of
    its runner, and a server that it leaves behind can go on writing, under the same cap. That process closes
    the `inherited` descriptors, and passes whole lines through `mask`.
    """
    file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666)
    source, output = os.pipe()
    # Each side signals by closing its end, which a kill does too.
    finished, announce_finished = os.pipe()
    saved, announce_saved = os.pipe()
    if not os.fork():
        try:
            for fd in (*inherited, output, announce_finished, saved):
                os.close(fd)
            os.chdir("/")
            _copy(source, CappedLog(file, mask), finished, announce_saved)
        finally:
            os._exit(0)
    for fd in (file, source, finished, announce_saved):
        os.close(fd)
    try:
        yield output
    finally:
        os.close(output)
        os.close(announce_finished)
        os.read(saved, 1)
        os.close(saved)


def _copy(source: int, log: CappedLog, finished: int, announce_saved: int) -> None:
    watched = [source, finished]
    saved_at = time.monotonic()
    while True:
        ready, _, _ = select.select(watched, [], [], _SAVE_SECONDS if log.unsaved else None)
        # The last output may have come between the looks at the two pipes.
        if source in ready or (finished in ready and select.select([source], [], [], 0)[0]):
            data = os.read(source, _CHUNK)
            if not data:
                log.save()
                return
            log.write(data)
        if finished in ready or time.monotonic() >= saved_at + _SAVE_SECONDS:
            log.save()
            saved_at = time.monotonic()
        if finished in ready:
            watched.remove(finished)
            os.close(announce_saved)
