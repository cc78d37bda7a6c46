"""What the sources on this machine's disks share."""

import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from lab.formats.file_index import Entries, Index, indexes_in
from lab.formats.scanning import Invalid
from observe.reading import Fault, Reading, Source, Watch
from observe.rows import Row, make_row

DEADLINE = 8
SESSIONS = "sessions"
GIT_DEADLINE = 7  # Shorter, so that a hung git is ended and not left behind.


@dataclass(frozen=True)
class LocalSource:
    name: str
    look: Callable[[], Reading]
    watched: Callable[[], Sequence[Watch]]
    deadline: float = DEADLINE
    remote: bool = False
    probe: Callable[[], bool] | None = None
    """Asked at each interval: whether something has changed that is not watched. It must be cheap, and not raise."""
    look_at_open: Callable[[], Reading] | None = None
    """As `look`, but it may leave out the rows of finished work. The eyes read through this."""
    _looking: threading.Lock = field(default_factory=threading.Lock, compare=False, repr=False)

    async def read(self) -> Reading:
        from observe.threads import in_thread  # Here, so that a command which only calls `look` loads no asyncio.

        return await in_thread(self._look_alone)

    def watches(self) -> Sequence[Watch]:
        return self.watched()

    def _look_alone(self) -> Reading:
        """Read the source unless an earlier read is still going.

        A thread that is stuck on a dead disk can't be ended, but more need not pile up behind it.
        """
        if not self._looking.acquire(timeout=self.deadline):
            raise TimeoutError
        try:
            return self.look()
        finally:
            self._looking.release()


def open_only(source: Source) -> Source:
    """Return the source in the form that leaves out finished work, if it has one."""
    if isinstance(source, LocalSource) and source.look_at_open:
        return replace(source, look=source.look_at_open)
    return source


def open_watch(folder: Path) -> Watch:
    """Watch a folder of tasks or cases, but for what this process has found to be finished."""
    skips = [index.entries.paths for index in indexes_in(folder) if index.entries.by_path]
    return Watch(folder, skip=skips[0] if len(skips) == 1 else frozenset().union(*skips))


class FinishedCheck:
    """A source's probe. It tells whether a finished file has changed, since no file event would."""

    def __init__(self, limit: int) -> None:
        """One check looks at `limit` paths of each folder, and the next one goes on from there."""
        self._limit = limit
        self._as_read: list[tuple[Index, Entries]] = []

    def note_read(self, folders: Iterable[Path]) -> None:
        self._as_read = [(index, index.entries) for folder in folders for index in indexes_in(folder)]

    def __call__(self) -> bool:
        for index, _ in self._as_read:
            index.recheck(self._limit)
        return any(index.entries is not entries for index, entries in self._as_read)


def file_reading(
    root: Path, source: str, prefix: str, rows: list[Row], invalid: Sequence[Invalid], unseen: Sequence[str]
) -> Reading:
    """Return `rows`, with one more for each invalid file, whose own key is unknown."""
    unknown = frozenset(f"{prefix}:{name}" for bad in invalid for name in bad.ids)
    if unknown:
        unknown -= {row.key for row in rows}
    for bad in invalid:
        path, error = bad.path.removeprefix(f"{root}/"), bad.error
        facts = {"path": path, "line": error.line, "cause": error.cause, "remedy": error.remedy}
        summary = str(error).removeprefix(f"{bad.path}:").replace(f"{root}/", "")
        summary = f"line {summary}" if error.line else summary
        rows.append(make_row(f"invalid:{path}", source, summary, facts, meaning=error.cause, open=True))
    return Reading(rows, Fault("io", " ".join(dict.fromkeys(sorted(unseen)))) if unseen else None, unknown)
