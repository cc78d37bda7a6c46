"""What the page knows of the lab, kept fresh by the board's feed."""

import asyncio
import threading
import time
from collections import deque
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from lab.errors import OverseerError, describe
from lab.usage import DAY
from observe.logs import as_lines, read_page
from observe.model import LabStatus, ProjectStatus, agents_of
from observe.status.feed import Feed
from observe.status.latest import Latest
from overseer.digest.gathering import gather
from overseer.digest.model import Digest

KEPT_LINES = 5000
_KEPT_LOGS = 50
_HEARTBEAT_SECONDS = 20
_LOG_SECONDS = 0.8

Lines = list[tuple[str, str]]
"""Each with its kind."""


@dataclass
class _Tail:
    seen: dict[str, int] = field(default_factory=dict)
    lines: deque[tuple[str, str]] = field(default_factory=lambda: deque(maxlen=KEPT_LINES))
    source: str = ""
    lock: threading.Lock = field(default_factory=threading.Lock)


class Live:
    def __init__(self, root: Path) -> None:
        self.latest, self._root = Latest(()), root
        self._feed = Feed(root, self.latest, self._announce)
        self._changed, self._has_read, self._is_closed = asyncio.Event(), threading.Event(), False
        self._digest: tuple[LabStatus, Digest] | None = None
        self._gathering, self._tails = threading.Lock(), dict[tuple[Path, str, str], _Tail]()

    async def follow(self) -> None:
        await self._feed.run()

    def read_again(self, root: Path) -> None:
        self._feed.read_again(root)

    def close(self) -> None:
        self._is_closed = True
        self._announce()

    def _announce(self) -> None:
        self._has_read.set()
        changed, self._changed = self._changed, asyncio.Event()
        changed.set()

    async def changes(self) -> AsyncIterator[bool]:
        """Yield whether to look again. A pane makes no file event, so that is often while an agent or a job runs."""
        changed, is_due = self._changed, True
        while not self._is_closed:
            yield is_due
            works = (
                [work for each in self.latest.status.roots for work in each.work or ()] if self.latest.status else []
            )
            is_due = any(agent.live for agent in agents_of(None, works)) or any(x.waits_for == "job" for x in works)
            with suppress(TimeoutError):
                await asyncio.wait_for(changed.wait(), _LOG_SECONDS if is_due else _HEARTBEAT_SECONDS)
            changed, is_due = self._changed, is_due or changed.is_set()

    # The rest blocks, so call it in a thread.

    def status(self) -> LabStatus:
        self._has_read.wait()
        if not self.latest.status:
            raise OverseerError(self.latest.error)
        return self.latest.status

    def project(self, root: str) -> tuple[ProjectStatus, Path]:
        """Only one of the lab's own roots may be named."""
        for each in self.status().roots:
            if each.root and str(each.root) == root:
                return each, each.root
        raise OverseerError("this lab has no such project")

    def digest(self) -> Digest:
        with self._gathering:
            status = self.status()
            if not self._digest or self._digest[0] is not status or time.time() > self._digest[1].at + 60:
                self._digest = status, gather(self._root, DAY, status)
            return self._digest[1]

    def log(self, root: Path, task: str, only: str = "") -> Lines:
        """The end of a task's log. Only what is new is read, but a pane is read anew."""
        tail = self._tails[root, task, only] = self._tails.pop((root, task, only), _Tail())
        for old in list(self._tails)[:-_KEPT_LOGS]:
            self._tails.pop(old, None)
        try:
            with tail.lock:
                while (page := read_page(root, task, tail.seen, only, live_panes=False)).entries:
                    tail.lines.extend(as_lines(page.entries, tail.source))
                    tail.seen, tail.source = page.seen, page.entries[-1].source
                panes = [each for each in read_page(root, task, tail.seen, only).entries if each.kind == "pane"]
                return [*tail.lines, *as_lines(panes, tail.source)][-KEPT_LINES:]
        except (OverseerError, OSError) as error:
            return [("report", describe(error))]
