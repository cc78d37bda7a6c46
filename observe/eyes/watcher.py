"""File events for a whole lab, from two watchers: the system gives a user few of those, and each polls."""

import asyncio
import math
import os
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import anyio
import watchfiles

from observe.eyes.bell import Bell
from observe.eyes.folders import Spot, changed_since, ignored
from observe.threads import in_thread

_STEP_MS, _BATCH_MS = 60, 120
_OVERLAP_SECONDS = 1
_LONGEST_RETRY = 300

Events = Iterable[tuple[watchfiles.Change, str]]


@dataclass(frozen=True)
class _Listener:
    spots: frozenset[Spot]
    since: float
    """When it last began to look."""


class _Stream:
    """One watchfiles watcher in a thread. Its folders are fixed, so a new set of them takes a new stream."""

    def __init__(self, folders: frozenset[str], recursive: bool, heard: Callable[[Events], None], lost: Bell) -> None:
        self.folders, self.up = folders, anyio.Event()
        self.error: Exception | None = None
        self._stopped = self._polled = False
        self._in_loop = asyncio.get_running_loop().call_soon_threadsafe
        threading.Thread(target=self._run, args=[recursive, heard, lost], daemon=True).start()

    def stop(self) -> None:
        self._stopped = True

    def is_set(self) -> bool:
        """watchfiles polls this to learn when to stop. The first call is the only sign that it is watching."""
        if not self._polled:
            self._polled = True
            self._in_loop(self.up.set)
        return self._stopped

    def _run(self, recursive: bool, heard: Callable[[Events], None], lost: Bell) -> None:
        def watch(lenient: bool) -> None:
            for events in watchfiles.watch(
                *self.folders,
                watch_filter=lambda _, path: not ignored(path),
                debounce=_BATCH_MS,
                step=_STEP_MS,
                stop_event=self,
                rust_timeout=0,
                recursive=recursive,
                ignore_permission_denied=lenient,
            ):
                self._in_loop(heard, events)

        if not self.folders:
            self.is_set()
            return
        try:
            # Leniency hides every error, that the watches have run out too, so it comes second.
            with suppress(FileNotFoundError, PermissionError):
                watch(lenient=False)
                return
            watch(lenient=True)
        except Exception as error:
            self.error = error
            with suppress(RuntimeError):  # The loop has ended.
                self._in_loop(self.up.set)
                self._in_loop(lost.ring)


class Watcher:
    def __init__(self) -> None:
        self.error = ""
        self._listeners: dict[Bell, _Listener] = {}
        self._unwatched: set[Bell] = set()
        """Listeners that may miss an event until the next streams are up."""
        self._streams: dict[bool, _Stream] = {}
        self._broken: set[bool] = set()
        self._inside: dict[tuple[str, bool], set[Bell]] = {}
        self._at: dict[str, set[Bell]] = {}
        self._changed = Bell()

    def listen(self, bell: Bell, spots: frozenset[Spot], since: float) -> None:
        """Ring `bell` for any change in `spots` after the wall time `since`."""
        before = self._listeners.get(bell)
        self._listeners[bell] = _Listener(spots, since)
        if not before or before.spots != spots:
            self._unwatched.add(bell)
            self._changed.ring()

    def forget(self, bell: Bell) -> None:
        if self._listeners.pop(bell, None):
            self._changed.ring()

    async def run(self) -> None:
        retry = 0.5
        try:
            while True:
                await self._changed.wait(retry if self.error else math.inf)
                await anyio.sleep(0.05)  # Listeners come in crowds.
                await self._renew()
                errors = [stream.error for stream in self._streams.values() if stream.error]
                self.error = f"File events are off, so only the interval is left: {errors[0]}" if errors else ""
                retry = min(retry * 2, _LONGEST_RETRY) if errors else 0.5
                await anyio.sleep(retry)  # New streams cost a watch on every folder of the lab.
        finally:
            for stream in self._streams.values():
                stream.stop()

    async def _renew(self) -> None:
        unwatched, self._unwatched = self._unwatched, set()
        broken, self._broken = self._broken, set()
        for recursive, folders in self._route().items():
            old = self._streams.get(recursive)
            if old and not old.error and old.folders == folders and recursive not in broken:
                continue
            self._streams[recursive] = new = _Stream(folders, recursive, self._heard, self._changed)
            await new.up.wait()
            if old:  # It may still hold events from before the new one was up.
                asyncio.get_running_loop().call_later(_OVERLAP_SECONDS, old.stop)
                unwatched |= self._listeners.keys() if old.error and not new.error else set()
        listeners = {bell: self._listeners[bell] for bell in unwatched if bell in self._listeners}
        with anyio.move_on_after(10):  # A dead disk must not keep other roots from being watched.
            for bell in await in_thread(partial(_missed, listeners)):
                bell.ring()

    def _route(self) -> dict[bool, frozenset[str]]:
        """Index the listeners, and return the folders for the flat stream and for the recursive one."""
        inside, at = defaultdict(set), defaultdict(set)
        folders: dict[bool, set[str]] = {False: set(), True: set()}
        for bell, listener in self._listeners.items():
            for folder, recursive, nearest in listener.spots:
                folders[recursive and folder == nearest].add(nearest)
                inside[folder, recursive].add(bell)
                at[nearest].add(bell)
                while folder != nearest:
                    at[folder].add(bell)
                    folder = os.path.dirname(folder)
        self._inside, self._at = dict(inside), dict(at)
        return {recursive: frozenset(paths) for recursive, paths in folders.items()}

    def _heard(self, events: Events) -> None:
        bells: set[Bell] = set()
        for change, path in events:
            if path in self._at and change != watchfiles.Change.modified:
                bells |= self._at[path]
                # A watch ends with its folder, even if another of that name is there by now.
                if broken := {kind for kind, stream in self._streams.items() if path in stream.folders}:
                    self._broken |= broken
                    self._unwatched |= self._at[path]
                    self._changed.ring()
            bells.update(self._inside.get((os.path.dirname(path), False), ()))
            while path := path.rpartition("/")[0]:
                bells.update(self._inside.get((path, True), ()))
        for bell in bells:
            bell.ring()


def _missed(listeners: dict[Bell, _Listener]) -> list[Bell]:
    return [bell for bell, listener in listeners.items() if changed_since(listener.spots, listener.since)]
