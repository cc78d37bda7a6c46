"""File events on macOS, through watchfiles. FSEvents watches a whole tree at the price of one path, and allows few."""

import asyncio
import os
import resource
import threading
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress

import anyio
import watchfiles

from lab.system.files import allow_open_files
from observe.watch.folders import BATCH_SECONDS, Events, FileEvent, and_above

_FILES_PER_PATH = 12
"""Past one path for each ten allowed open files, over all streams, FSEvents closes descriptors that are not its own."""
_OVERLAP_SECONDS = 1


class TreeWatches:
    def __init__(self, on_events: Callable[[Events], None], on_lost: Callable[[set[str]], None]) -> None:
        """`on_lost` is given the folders whose events may be missed until `watch` is called again."""
        self._on_events, self._on_lost = on_events, on_lost
        self._stream: _Stream | None = None
        self._folders: Collection[str] = ()
        allow_open_files(4096)

    async def watch(self, folders: Collection[str]) -> None:
        """Watch trees that hold these folders. Raise OSError if that fails."""
        self._folders = folders
        # Half the budget, because the old stream and the new overlap.
        trees = covering_trees(folders, resource.getrlimit(resource.RLIMIT_NOFILE)[0] // _FILES_PER_PATH // 2)
        old = self._stream
        if not trees or (old and old.trees == trees and not old.error):
            return
        self._stream = new = _Stream(trees, self._on_events, lambda: self._on_lost(set(self._folders)))
        try:
            await new.up.wait()
        finally:
            if old:  # It first passes on what it has gathered.
                asyncio.get_running_loop().call_later(_OVERLAP_SECONDS, old.stop)
        if old:  # A third stream would pass the budget.
            await old.ended.wait()
        if new.error:
            raise OSError(new.error)

    def close(self) -> None:
        if self._stream:
            self._stream.stop()


class _Stream:
    """One watchfiles watcher in a thread. Its trees are fixed, so other trees take another stream."""

    def __init__(self, trees: set[str], on_events: Callable[[Events], None], failed: Callable[[], None]) -> None:
        self.trees = trees
        self.up, self.ended = anyio.Event(), anyio.Event()
        self.error: Exception | None = None
        self._stopped = self._polled = False
        self._in_loop = asyncio.get_running_loop().call_soon_threadsafe
        threading.Thread(target=self._run, args=[on_events, failed], daemon=True).start()

    def stop(self) -> None:
        self._stopped = True

    def is_set(self) -> bool:
        """watchfiles polls this to learn when to stop. The first call is the only sign that it is watching."""
        if not self._polled:
            self._polled = True
            self._in_loop(self.up.set)
        return self._stopped

    def _run(self, on_events: Callable[[Events], None], failed: Callable[[], None]) -> None:
        step = int(BATCH_SECONDS * 1000)
        try:
            for changes in watchfiles.watch(
                *self.trees,
                watch_filter=None,
                debounce=step // 2,
                step=step,
                stop_event=self,
                rust_timeout=0,
                ignore_permission_denied=True,  # It also lets a tree be deleted before it is watched.
            ):
                self._in_loop(on_events, [FileEvent(path, how != watchfiles.Change.modified) for how, path in changes])
        except Exception as error:
            self.error = error
        with suppress(RuntimeError):  # The loop has ended.
            self._in_loop(self.up.set)
            self._in_loop(self.ended.set)
            if self.error:
                self._in_loop(failed)


def covering_trees(folders: Iterable[str], limit: int) -> set[str]:
    """Return at most `limit` folders that hold all of `folders`, by replacing the deepest with their parents."""
    tops = set(folders)
    while True:
        tops = {top for top in tops if tops.isdisjoint(list(and_above(top))[1:])}
        if len(tops) <= max(limit, 1):
            return tops
        depth = max(top.count("/") for top in tops)
        tops = {os.path.dirname(top) if top.count("/") == depth else top for top in tops}
