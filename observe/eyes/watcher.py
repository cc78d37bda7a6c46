"""File events for a whole lab, from one watchfiles watcher: the system gives a user few of those, and each polls."""

import asyncio
import math
import os
import resource
import sys
import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import anyio
import watchfiles

from lab.files import allow_open_files
from observe.eyes.folders import WatchedFolder, changed_since, ignored
from observe.eyes.trigger import Trigger
from observe.threads import in_thread

_WATCHES_TREES = sys.platform == "darwin"
"""FSEvents watches a whole tree at the price of one path, and allows few paths. inotify pays for each folder."""
_FILES_PER_PATH = 12
"""Past one path for each ten allowed open files, over all streams, FSEvents closes descriptors that are not its own."""
_STEP_MS = 90  # An event is passed on after one or two steps, and an idle stream wakes at each.
_OVERLAP_SECONDS = 1
_MOST_STREAMS = 3
_MERGE_SECONDS = 10
_LONGEST_RETRY = 300

Events = Iterable[tuple[watchfiles.Change, str]]


@dataclass(frozen=True)
class _Listener:
    folders: frozenset[WatchedFolder]
    since: float
    """When it last began to read."""


class _Stream:
    """One watchfiles watcher in a thread. Its folders are fixed, so other folders take another stream."""

    def __init__(self, folders: Collection[str], on_events: Callable[[Events], None], failed: Trigger) -> None:
        self.folders = set(folders)
        """Those that it still watches: a watch ends with its folder, even if another of that name is there by now."""
        self.up, self.ended = anyio.Event(), anyio.Event()
        self.error: Exception | None = None
        self._stopped = self._polled = False
        self._in_loop = asyncio.get_running_loop().call_soon_threadsafe
        threading.Thread(target=self._run, args=[list(folders), on_events, failed], daemon=True).start()

    def stop(self) -> None:
        self._stopped = True

    def is_set(self) -> bool:
        """watchfiles polls this to learn when to stop. The first call is the only sign that it is watching."""
        if not self._polled:
            self._polled = True
            self._in_loop(self.up.set)
        return self._stopped

    def _run(self, folders: list[str], on_events: Callable[[Events], None], failed: Trigger) -> None:
        def watch(lenient: bool) -> None:
            for events in watchfiles.watch(
                *folders,
                watch_filter=lambda _, path: not ignored(path),
                debounce=_STEP_MS // 2,
                step=_STEP_MS,
                stop_event=self,
                rust_timeout=0,
                recursive=_WATCHES_TREES,
                ignore_permission_denied=lenient,
            ):
                self._in_loop(on_events, events)

        try:
            try:
                if folders:
                    watch(lenient=False)
            except (FileNotFoundError, PermissionError):
                watch(lenient=True)  # Only as a second try: it also hides that the system has no watches left.
        except Exception as error:
            self.error = error
        with suppress(RuntimeError):  # The loop has ended.
            self._in_loop(self.up.set)
            self._in_loop(self.ended.set)
            if self.error:
                self._in_loop(failed.set)


class Watcher:
    """Tells listeners of changes in their folders.

    Setting up a stream costs a watch on each of its folders. So new folders first get a small stream of their own,
    and the streams are merged into one when the set of folders has been stable for a while.
    """

    def __init__(self) -> None:
        self.error = ""
        self._listeners: dict[Trigger, _Listener] = {}
        self._unwatched: set[Trigger] = set()
        """Listeners that may miss an event until the next stream is up."""
        self._streams: list[_Stream] = []
        self._inside: dict[str, set[Trigger]] = {}
        """By folder, the listeners to its entries."""
        self._at: dict[str, set[Trigger]] = {}
        """By folder, the listeners to its coming or going."""
        self._changed = Trigger()

    def listen(self, bell: Trigger, spots: frozenset[WatchedFolder], since: float) -> None:
        """Set `bell` at any change in these folders after the wall time `since`. Call it anew after each change."""
        before = self._listeners.get(bell)
        self._listeners[bell] = _Listener(spots, since)
        if not before or before.folders != spots:
            self._unwatched.add(bell)
            self._changed.set()

    def forget(self, bell: Trigger) -> None:
        if self._listeners.pop(bell, None):
            self._changed.set()

    async def run(self) -> None:
        if _WATCHES_TREES:
            allow_open_files(4096)
        retry, merged = 0.5, True
        try:
            while True:
                began = anyio.current_time()
                await self._changed.wait(retry if self.error else math.inf if merged else _MERGE_SECONDS)
                stable = not merged and anyio.current_time() - began >= _MERGE_SECONDS
                await anyio.sleep(0.05)  # Many listeners change together.
                merged = await self._renew(merge=stable)
                errors = [stream.error for stream in self._streams if stream.error]
                self.error = f"File events are off, so only the interval is left: {errors[0]}" if errors else ""
                retry = min(retry * 2, _LONGEST_RETRY) if errors else 0.5
                await anyio.sleep(retry if errors else 0.2)
        finally:
            for stream in self._streams:
                stream.stop()

    async def _renew(self, merge: bool) -> bool:
        """See that every wanted folder is watched. Return whether one stream now watches those and no other."""
        unwatched, self._unwatched = self._unwatched, set()
        wanted = self._route()
        if _WATCHES_TREES:  # Half the budget, because the old stream and the new overlap.
            wanted = covering_trees(wanted, resource.getrlimit(resource.RLIMIT_NOFILE)[0] // _FILES_PER_PATH // 2)
        broken = any(stream.error for stream in self._streams)
        if broken or merge or wanted.difference(*(stream.folders for stream in self._streams)):
            keep = self._streams if len(self._streams) < _MOST_STREAMS else self._streams[:1]
            new = await self._add_stream(wanted, [] if broken or merge or _WATCHES_TREES else keep)
            if broken and not new.error:
                unwatched |= self._listeners.keys()
        listeners = {trigger: self._listeners[trigger] for trigger in unwatched if trigger in self._listeners}
        with anyio.move_on_after(10):  # A dead disk must not keep other roots from being watched.
            for trigger in await in_thread(partial(_missed, listeners)):
                trigger.set()
        return [stream.folders for stream in self._streams] in ([wanted], [])

    async def _add_stream(self, wanted: set[str], keep: list[_Stream]) -> _Stream:
        """Watch what the streams to `keep` do not, and stop the others once they have passed on their events."""
        new = _Stream(wanted.difference(*(stream.folders for stream in keep)), self._on_events, self._changed)
        old = [stream for stream in self._streams if stream not in keep]
        self._streams = [*keep, new]
        try:
            await new.up.wait()
        finally:
            for stream in old:
                asyncio.get_running_loop().call_later(_OVERLAP_SECONDS, stream.stop)
        for stream in old if _WATCHES_TREES else ():  # A third stream would pass the budget.
            await stream.ended.wait()
        return new

    def _route(self) -> set[str]:
        """Index the listeners by folder, and return the folders to watch."""
        inside, at, wanted = defaultdict(set), defaultdict(set), set()
        for trigger, listener in self._listeners.items():
            for folder, _, nearest, _ in listener.folders:
                wanted.add(nearest)
                inside[folder].add(trigger)
                at[nearest].add(trigger)
                while folder != nearest:
                    at[folder].add(trigger)
                    folder = os.path.dirname(folder)
        self._inside, self._at = dict(inside), dict(at)
        return wanted

    def _on_events(self, events: Events) -> None:
        triggers: set[Trigger] = set()
        replaced = set()
        for change, path in events:
            triggers.update(self._inside.get(os.path.dirname(path), ()))
            if path in self._at and change != watchfiles.Change.modified:
                triggers |= self._at[path]
                replaced.add(path)
        if replaced and not _WATCHES_TREES:
            self._drop_watches(replaced)
        for trigger in triggers:
            trigger.set()

    def _drop_watches(self, replaced: set[str]) -> None:
        """Note that the watches on these folders, and below them, are on what was there before."""
        for stream in self._streams:
            for folder in [each for each in stream.folders if not replaced.isdisjoint(_and_above(each))]:
                stream.folders.remove(folder)
                self._unwatched.update(self._at.get(folder, ()))
                self._changed.set()


def covering_trees(folders: Iterable[str], limit: int) -> set[str]:
    """Return at most `limit` folders that hold all of `folders`, by replacing the deepest with their parents."""
    tops = set(folders)
    while True:
        tops = {top for top in tops if tops.isdisjoint(list(_and_above(top))[1:])}
        if len(tops) <= max(limit, 1):
            return tops
        depth = max(top.count("/") for top in tops)
        tops = {os.path.dirname(top) if top.count("/") == depth else top for top in tops}


def _and_above(folder: str) -> Iterator[str]:
    while folder not in ("", "/"):
        yield folder
        folder = folder.rpartition("/")[0]
    yield "/"


def _missed(listeners: dict[Trigger, _Listener]) -> list[Trigger]:
    return [trigger for trigger, listener in listeners.items() if changed_since(listener.folders, listener.since)]
