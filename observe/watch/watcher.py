"""File events for a whole lab from one watcher, since the system gives a user few of those."""

import math
import os
import sys
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

import anyio

from lab.system.backoff import doubling
from observe.threads import in_thread
from observe.watch.folders import Events, WatchedFolder, changed_since, ignored
from observe.watch.trigger import Trigger

if sys.platform == "linux":
    from observe.watch.inotify import FolderWatches as _Watches
else:
    from observe.watch.fsevents import TreeWatches as _Watches

_RETRIES = doubling(1, 300)

Listener = Callable[[], None]


@dataclass(frozen=True)
class _Interest:
    folders: frozenset[WatchedFolder]
    since: float
    """When it last began to read."""


class Watcher:
    """Tells listeners of changes in their folders."""

    def __init__(self) -> None:
        self.error = ""
        self._listeners: dict[Listener, _Interest] = {}
        self._unwatched: set[Listener] = set()
        """Listeners that may miss an event until the watches are renewed."""
        self._inside: dict[str, set[Listener]] = {}
        """By folder, the listeners to its entries."""
        self._at: dict[str, set[Listener]] = {}
        """By folder, the listeners to its coming or going."""
        self._changed = Trigger()

    def listen(self, listener: Listener, folders: frozenset[WatchedFolder], since: float) -> None:
        """Call `listener` at any change in these folders after the wall time `since`. Repeat this after each change."""
        before = self._listeners.get(listener)
        self._listeners[listener] = _Interest(folders, since)
        if not before or before.folders != folders:
            self._unwatched.add(listener)
            self._changed.set()

    def forget(self, listener: Listener) -> None:
        if self._listeners.pop(listener, None):
            self._changed.set()

    async def run(self) -> None:
        watches, failures = _Watches(self._on_events, self._on_lost), 0
        try:
            while True:
                await self._changed.wait(_RETRIES.after(failures) if self.error else math.inf)
                await anyio.sleep(0.05)  # Many listeners change together.
                await self._renew(watches)
                failures = failures + 1 if self.error else 0
                await anyio.sleep(_RETRIES.after(failures) if self.error else 0.2)
        finally:
            watches.close()

    async def _renew(self, watches: _Watches) -> None:
        """Watch every wanted folder, and tell the listeners that missed a change while one was not watched."""
        unwatched, self._unwatched = self._unwatched, set()
        try:
            await watches.watch(self._route())
        except OSError as error:
            self.error = f"File events are off, so only the interval is left: {error}"
        else:
            if self.error:
                unwatched |= self._listeners.keys()
            self.error = ""
        listeners = {listener: self._listeners[listener] for listener in unwatched if listener in self._listeners}
        with anyio.move_on_after(10):  # A dead disk must not keep other roots from being watched.
            for listener in await in_thread(_missed, listeners):
                listener()

    def _route(self) -> set[str]:
        """Index the listeners by folder, and return the folders to watch."""
        inside, at, wanted = defaultdict(set), defaultdict(set), set()
        for listener, interest in self._listeners.items():
            for folder, nearest, _ in interest.folders:
                wanted.add(nearest)
                inside[folder].add(listener)
                at[nearest].add(listener)
                while folder != nearest:
                    at[folder].add(listener)
                    folder = os.path.dirname(folder)
        self._inside, self._at = dict(inside), dict(at)
        return wanted

    def _on_events(self, events: Events) -> None:
        listeners: set[Listener] = set()
        for path, comes_or_goes in events:
            if not ignored(path):
                listeners.update(self._inside.get(os.path.dirname(path), ()))
                listeners.update(self._at.get(path, ()) if comes_or_goes else ())
        for listener in listeners:
            listener()

    def _on_lost(self, folders: set[str]) -> None:
        self._unwatched.update(*(self._at.get(folder, ()) for folder in folders))
        self._changed.set()


def _missed(listeners: dict[Listener, _Interest]) -> list[Listener]:
    return [listener for listener, interest in listeners.items() if changed_since(interest.folders, interest.since)]
