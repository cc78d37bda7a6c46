"""File events on Linux. One inotify instance watches each folder, and costs nothing while none changes."""

import asyncio
import errno
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from itertools import islice

from asyncinotify import Inotify, Mask, Watch

from observe.threads import in_thread
from observe.watch.folders import BATCH_SECONDS, Events, FileEvent, and_above

_COMES_OR_GOES = Mask.CREATE | Mask.DELETE | Mask.MOVE | Mask.DELETE_SELF | Mask.MOVE_SELF
_WANTED = _COMES_OR_GOES | Mask.MODIFY | Mask.ATTRIB | Mask.ONLYDIR
_EVENTS_AT_ONCE = 2000


class FolderWatches:
    def __init__(self, on_events: Callable[[Events], None], on_lost: Callable[[set[str]], None]) -> None:
        """`on_lost` is given the folders whose events may be missed until `watch` is called again."""
        self._on_events, self._on_lost = on_events, on_lost
        self._inotify: Inotify | None = None
        self._watches: dict[str, Watch] = {}
        self._folders: dict[Watch, set[str]] = defaultdict(set)
        """A folder that is mounted in two places has one watch."""
        self._coming_or_going: set[str] | None = None
        """While watches are being added, the paths that were made, moved or deleted meanwhile."""
        self._batch: asyncio.TimerHandle | None = None

    async def watch(self, folders: Collection[str]) -> None:
        """Watch these folders and no other. Raise OSError if the system has no instance or watch left."""
        if not self._inotify:
            self._inotify = Inotify(sync_timeout=0, cache_size=100)
            self._await_events()
        self._remove(self._watches.keys() - folders)
        self._coming_or_going = meanwhile = set[str]()
        added, any_refused = await in_thread(_add, self._inotify, set(folders) - self._watches.keys())
        self._coming_or_going = None
        for folder, watch in added.items():
            self._watches[folder] = watch
            self._folders[watch].add(folder)
        self._lose(meanwhile)
        if any_refused:
            raise OSError("the watch limit is reached. Raise fs.inotify.max_user_watches with sysctl")

    def close(self) -> None:
        if self._batch:
            self._batch.cancel()
        if self._inotify:
            asyncio.get_running_loop().remove_reader(self._inotify.fd)
            self._inotify.close()

    def _await_events(self) -> None:
        assert self._inotify
        loop, descriptor = asyncio.get_running_loop(), self._inotify.fd

        def gather() -> None:
            loop.remove_reader(descriptor)
            self._batch = loop.call_later(BATCH_SECONDS, self._read)

        loop.add_reader(descriptor, gather)

    def _read(self) -> None:
        assert self._inotify
        batch = list(islice(self._inotify, _EVENTS_AT_ONCE))
        if len(batch) < _EVENTS_AT_ONCE:
            self._await_events()
        else:  # A program that writes without a pause must not hold the event loop.
            self._batch = asyncio.get_running_loop().call_later(BATCH_SECONDS, self._read)
        events: set[FileEvent] = set()
        for event in batch:
            if Mask.Q_OVERFLOW in event.mask:
                events.add(FileEvent("/", True))
            elif event.watch:
                # A watch also ends when its disk is unmounted.
                comes_or_goes = bool(event.mask & (_COMES_OR_GOES | Mask.UNMOUNT))
                for folder in self._folders.get(event.watch) or [str(event.watch.path)]:
                    path = f"{folder.rstrip('/')}/{event.name}" if event.name else folder
                    events.add(FileEvent(path, comes_or_goes))
        self._on_events(events)
        self._lose({event.path for event in events if event.comes_or_goes})

    def _lose(self, replaced: set[str]) -> None:
        """End the watches on these folders and below them, which are on what was there before."""
        if self._coming_or_going is not None:
            self._coming_or_going |= replaced
        tops = {path for path in replaced if path in self._watches or path == "/"}
        if tops:
            lost = {folder for folder in self._watches if not tops.isdisjoint(and_above(folder))}
            self._remove(lost)
            self._on_lost(lost)

    def _remove(self, folders: Iterable[str]) -> None:
        assert self._inotify
        for folder in folders:
            watch = self._watches.pop(folder)
            self._folders[watch].remove(folder)
            if not self._folders[watch]:
                del self._folders[watch]
                with suppress(OSError):  # It has ended with its folder.
                    self._inotify.rm_watch(watch)


def _add(inotify: Inotify, folders: Iterable[str]) -> tuple[dict[str, Watch], bool]:
    """Return the watches that were added, and whether the system ran out of them."""
    added = {}
    for folder in folders:
        try:
            added[folder] = inotify.add_watch(folder, _WANTED)
        except OSError as error:  # Any other fault is the folder's, and the source's own read reports it.
            if error.errno in (errno.ENOSPC, errno.ENOMEM):
                return added, True
    return added, False
