"""Serving one root: reading its sources as they change, and visiting its seats. Whatever may block runs in a thread."""

import math
import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from sqlite3 import Connection
from typing import TypeVar

import anyio
from anyio.abc import TaskGroup

from lab import runs
from lab.roots import SETTINGS_FILE, TOPOLOGY_FILE, state_dir
from lab.runs.state import note_death
from lab.settings import user_settings_file
from lab.settings.sections import Config, Eyes
from observe.eyes import journal, ledger, notifying, snapshot
from observe.eyes.advancing import AT_ONCE, Advancer
from observe.eyes.bell import Bell
from observe.eyes.database import ledger_file, use
from observe.eyes.folders import COARSEST_TICK, Spot, locate, survey
from observe.eyes.wakes import Visit, visit_all
from observe.eyes.watcher import Watcher
from observe.faults import fault_of
from observe.observation import Unlisted, list_sources, read_source
from observe.reading import Reading, Source, Watch
from observe.threads import in_thread

Result = TypeVar("Result")

RETRY_SECONDS = 1
_TRUSTED_SWEEPS = 240  # After this many, the sources are read although their folders look the same.
_LONGEST_BURST = 10  # Seconds. A root that never falls quiet still gets its wakes.
_NOTIFY_AFTER = 0.5  # Seconds. Needs that come together make one message, and a busy root is not read flat out.
_SAVE_SECONDS = 0.2  # New settings must hold for this long: a file being saved is empty, and valid, for a moment.
_PATIENCE = 2  # Seconds for which a slow source may keep the others' changes waiting.


@dataclass
class _Reader:
    source: Source
    bell: Bell = field(default_factory=Bell)
    scope: anyio.CancelScope = field(default_factory=anyio.CancelScope)
    spots: frozenset[Spot] = frozenset()
    revisions: dict[str, str] = field(default_factory=dict)
    began: float | None = None
    """When the read under way began."""
    as_of: float = -math.inf
    """When the last finished read began."""
    expires_at: float = math.inf
    """The wall time at which to read again, although no file has changed."""

    def busy(self, now: float) -> bool:
        return self.bell.ringing if self.began is None else now - self.began < _PATIENCE


@dataclass
class _Burst:
    """Changes that are to make one wake."""

    first: float
    last: float
    sources: set[str]


class Lookout:
    def __init__(
        self,
        root: Path,
        watcher: Watcher,
        turns: anyio.Semaphore,
        changed: Callable[["Lookout", str], None],
        advance_slots: anyio.Semaphore | None = None,
    ) -> None:
        """`changed` is told of "settings", "agents", "needs" and "progress". Roots take `turns` at full reads."""
        self.root, self.config = root, Eyes()
        self.armed, self.observations = False, 0
        self.errors: dict[str, str] = {}
        self.visits: dict[str, Visit] = {}
        self._watcher, self._turns, self._changed = watcher, turns, partial(changed, self)
        self._readers: dict[str, _Reader] = {}
        self._readings: dict[str, Reading] = {}
        self._own_spots: dict[Bell, frozenset[Spot]] = {}
        self._list_bell, self._seat_bell, self._read_bell, self._sweep_bell = Bell(), Bell(), Bell(), Bell()
        self._ledger = anyio.Lock()
        self._identity, self._newest = "", 0
        self._burst: _Burst | None = None
        self._settings: Config | None = None
        self._read_all = self._saved = False
        self._again_at = math.inf
        self._needs_bell, self._cached = Bell(), dict[str, Reading]()
        self._notified_of: object = None
        self._advancer = Advancer(
            root, advance_slots or anyio.Semaphore(AT_ONCE), self.read_again, partial(self.report, "advance")
        )

    @property
    def keeps_eyes(self) -> bool:
        return any(reading.keeps_eyes for reading in self._readings.values())

    @property
    def settings(self) -> Config | None:
        """The last good ones."""
        return self._settings

    def report(self, part: str, failure: str) -> None:
        """Show a failure in the eyes' status, and tell of it, until it is reported empty."""
        if failure == self.errors.get(part, ""):
            return
        self.errors.pop(part, None)
        if failure:
            self.errors[part] = failure
        self._changed("progress")
        self.look_for_needs()

    def look_for_needs(self) -> None:
        """Tell the Captain of new needs, although no source has changed. The first visit does so anyway."""
        self._notified_of = None
        if self.armed:
            self._needs_bell.ring()

    @property
    def living(self) -> list[runs.Run]:
        return [visit.run for visit in self.visits.values() if visit.state.agent != "dead"]

    async def run(self) -> None:
        try:
            async with anyio.create_task_group() as group:
                group.start_soon(self._sweep)
                group.start_soon(self._attend)
                group.start_soon(self._notify)
                group.start_soon(self._advancer.run)
                while True:
                    with self._reporting("listing"):
                        await self._list(group)
                    await self._list_bell.wait(RETRY_SECONDS if "listing" in self.errors else math.inf)
        finally:
            for bell in self._own_spots:
                self._watcher.forget(bell)

    def read_again(self, *names: str) -> None:
        """These sources, or all the local ones."""
        for name, reader in self._readers.items():
            if name in names if names else not reader.source.remote:
                reader.bell.ring()

    def pulse(self, now: float) -> None:
        """Notice what makes no file event: a death, and the wall clock, which jumps when a laptop wakes."""
        try:
            for run in self.living:
                os.kill(run.process.pid, 0)
        except OSError:
            self._seat_bell.ring()
        if now >= self._again_at:
            self._seat_bell.ring()
        for reader in self._readers.values():
            if now >= reader.expires_at:
                reader.expires_at = math.inf
                reader.bell.ring()

    async def _list(self, group: TaskGroup) -> None:
        """Follow the settings, and read the sources that are new or may have changed with them."""
        began = time.time()
        (settings, sources), self._own_spots = await in_thread(lambda: (list_sources(self.root), self._locate()))
        for bell, spots in self._own_spots.items():
            self._watcher.listen(bell, spots, began)
        if not settings.stand_in and self._settings not in (None, settings.config):
            await anyio.sleep(_SAVE_SECONDS)
            later, _ = await in_thread(partial(list_sources, self.root))
            if later.stand_in or later.config != settings.config:
                self._list_bell.ring()
                return
        listed = {source.name: source for source in sources}
        unlisted = [name for name, source in listed.items() if isinstance(source, Unlisted)]
        good = {name: each.source for name, each in self._readers.items() if not isinstance(each.source, Unlisted)}
        if "settings" in unlisted:  # The last good settings stay, with their sources.
            listed |= good
        else:
            listed = good | listed if unlisted else listed
            if self._settings != settings.config:
                self._settings, self.config, self._read_all = settings.config, settings.config.eyes, True
                self._sweep_bell.ring()
        self._changed("settings")
        if not self.config.enabled:
            return

        for name in self._readers.keys() - listed.keys():
            self._readers.pop(name).scope.cancel()
            self._readings.pop(name, None)
            self._advancer.note(name, None)

        def retire(db: Connection) -> None:
            if not unlisted:
                ledger.retire(db, listed)
            ledger.prune(db)

        await self._use(retire, listed)
        read_all, self._read_all = self._read_all, False
        async with self._turns:
            for name, source in listed.items():
                if not (reader := self._readers.get(name)):
                    self._readers[name] = reader = _Reader(source)
                    self._join_burst(name, anyio.current_time())
                    group.start_soon(self._follow, reader)
                elif not (read_all and not source.remote) and _alike(source, reader.source):
                    continue
                reader.source = source
                reader.bell.ring()
            with anyio.move_on_after(_PATIENCE):
                while any(reader.busy(anyio.current_time()) for reader in self._local()):
                    await self._read_bell.wait()
        self._seat_bell.ring()

    def _local(self) -> list[_Reader]:
        return [reader for reader in self._readers.values() if not reader.source.remote]

    def _locate(self) -> dict[Bell, frozenset[Spot]]:
        files = (self.root / SETTINGS_FILE, self.root / TOPOLOGY_FILE, user_settings_file())
        folders = [state_dir(self.root), *(file.parent for file in files)]
        return {
            self._list_bell: locate(Watch(folder, recursive=False) for folder in folders),
            self._seat_bell: locate([Watch(runs.seat_dir(self.root).parent)]),
        }

    async def _follow(self, reader: _Reader) -> None:
        name = reader.source.name
        try:
            with reader.scope:
                while True:
                    await reader.bell.wait(self.config.remote_interval if reader.source.remote else math.inf)
                    reader.began = began = anyio.current_time()
                    before = reader.revisions
                    with self._reporting(name):
                        await self._read(reader, began if reader.source.remote else reader.bell.rung_at)
                    reader.began, reader.as_of = None, began
                    self._read_bell.ring()
                    if reader.source.remote:
                        continue
                    if name in self.errors:
                        await anyio.sleep(RETRY_SECONDS)
                        reader.bell.ring()
                    elif reader.revisions == before:  # Noise, such as agents' signals, gets little of our time.
                        await anyio.sleep(min(5 * (anyio.current_time() - began), 1))
        finally:
            self._watcher.forget(reader.bell)
            self.errors.pop(name, None)

    async def _read(self, reader: _Reader, noticed: float) -> None:
        source, began, since = reader.source, time.time(), self._newest
        started = time.monotonic()
        reading = await read_source(source)
        reader.expires_at = reading.holds_until if reading.holds_until > began else math.inf
        whole = await self._use(lambda db: ledger.record(db, source.name, reading, since), list(self._readers))
        if not source.remote:
            self._advancer.note(source.name, reading, started)
        self.observations += 1
        if reading != self._readings.get(source.name):
            self._readings[source.name], self._saved = reading, False
        if not self._saved or self._newest != since:
            self._seat_bell.ring()
        if not whole:
            reader.bell.ring()
        if (revisions := {row.key: row.revision for row in reading.rows}) != reader.revisions:
            reader.revisions = revisions
            self._join_burst(source.name, noticed)
        reader.spots = await in_thread(lambda: locate(source.watches()))
        self._watcher.listen(reader.bell, reader.spots, began)

    async def _use(self, action: Callable[[Connection], Result], sources: Iterable[str]) -> Result:
        def act(db: Connection) -> tuple[str, Result, int]:
            return ledger.begin(db, sources), action(db), ledger.newest(db)

        async with self._ledger:
            identity, result, self._newest = await in_thread(partial(use, self.root, act))
        if identity != self._identity:  # The ledger was damaged or deleted, and this one is empty.
            self._identity = identity
            for name in self._readers:
                self._join_burst(name, anyio.current_time())
                self.read_again(name)
        return result

    def _join_burst(self, source: str, at: float) -> None:
        burst = self._burst = self._burst or _Burst(at, at, set())
        burst.last = max(burst.last, at)
        burst.sources.add(source)

    def _settles_in(self) -> float:
        """0 once the changes have settled, or have gone on for too long."""
        if not (burst := self._burst):
            return 0
        now, settle = anyio.current_time(), self.config.settle
        left = burst.last + settle - now
        if any(reader.busy(now) for name, reader in self._readers.items() if name in burst.sources):
            left = max(left, 0.03)
        if left <= 0 or now >= burst.first + settle + _LONGEST_BURST:
            self._burst = None
            return 0
        return left

    async def _attend(self) -> None:
        while True:
            wait = RETRY_SECONDS if self.errors.keys() & {"seats", "cache"} else self._again_at - time.time()
            await self._seat_bell.wait(min(wait, self._settles_in() if self._burst else math.inf))
            if not self._readers or any(reader.source.name not in self._readings for reader in self._local()):
                self._again_at = math.inf
                continue  # The ledger may be far behind the files.
            await self._catch_up()
            if not self._saved:
                with self._reporting("cache"):
                    self._saved = True
                    await in_thread(partial(snapshot.save, self.root, readings := dict(self._readings)))
                    self._cached = readings
                self._saved &= "cache" not in self.errors
            with self._reporting("seats"):
                await self._visit()
            if not self.armed:
                self.armed = True
                self._changed("progress")

    async def _catch_up(self) -> None:
        """Let the sources take in the events that have come, so that no wake tells of a state that is over."""
        now = anyio.current_time()
        with anyio.move_on_after(_PATIENCE):
            while any(each.as_of < now and each.busy(anyio.current_time()) for each in self._local()):
                await anyio.sleep(0.01)

    async def _visit(self) -> None:
        def next_deadline(db: Connection) -> float:
            journal.pass_deadlines(db, time.time())
            return min(journal.deadlines(db).values(), default=math.inf)

        self._again_at = math.inf
        deadline = await self._use(next_deadline, list(self._readers))
        async with self._ledger:
            before, readings = self.visits, dict(self._readings)
            work = partial(visit_all, self.root, self.config, readings, not self._settles_in(), before)
            self.visits, errors = await in_thread(work)
        self._again_at = min([deadline, *(visit.again_at for visit in self.visits.values())])
        for seat, visit in self.visits.items():
            was_alive = seat in before and before[seat].run == visit.run and before[seat].state.agent != "dead"
            if was_alive and visit.state.agent == "dead":
                await in_thread(partial(note_death, visit.run))
        if _standing(before) != _standing(self.visits):
            if self.armed and self.visits.keys() - {runs.OVERSEER}:
                self.read_again()  # Coworkers' rows are judged by their runs.
            self._changed("agents")
        elif _idle_coworkers(before) != _idle_coworkers(self.visits):
            self.read_again("work")

        self._needs_bell.ring()
        if errors:
            raise errors[0]

    async def _notify(self) -> None:
        """Apart from the visits, so that a slow `notify.command` delays no wake."""
        soon = False
        while True:
            await self._needs_bell.wait(RETRY_SECONDS if soon or "notifying" in self.errors else math.inf)
            await anyio.sleep(_NOTIFY_AFTER)
            seen = self.visits, self._cached, self._settings, dict(self.errors), self._watcher.error
            if soon or "notifying" in self.errors or seen != self._notified_of:  # Most visits find nothing new.
                with self._reporting("notifying"):
                    all_read = self._readers.keys() <= self._cached.keys()
                    self._notified_of = seen
                    soon = await in_thread(partial(notifying.notify, self.root, all_read))
                    self._changed("needs")

    async def _sweep(self) -> None:
        """The safety net. Reading a source costs many times more than seeing that its folders are as they were."""
        last, trusted = None, 0
        files, cache = [str(ledger_file(self.root))], str(snapshot.snapshot_file(self.root))

        def look(spots: set[Spot], living: Sequence[runs.Run]) -> tuple[int, float, bool]:
            found = survey(spots, files)
            recent = abs(time.time() - found.changed_at) < COARSEST_TICK
            # The pulse misses only a death that the parent has not collected.
            unnoticed = trusted % 4 == 3 and any(run.process.alive() is False for run in living)
            return found.fingerprint, (recent or unnoticed) and time.time(), os.access(cache, os.F_OK)

        while True:
            # All roots at the same moment, so that an idle process wakes once.
            await self._sweep_bell.wait(self.config.interval - anyio.current_time() % self.config.interval)
            with self._reporting("sweep"):
                spots = set[Spot]().union(*self._own_spots.values(), *(reader.spots for reader in self._local()))
                now = await in_thread(partial(look, spots, self.living))
                due = [name for name, each in self._readings.items() if each.fault or each.holds_until <= time.time()]
                working = any(run.seat != runs.OVERSEER for run in self.living)  # Time alone can make one stale.
                if now != last or trusted >= _TRUSTED_SWEEPS or working:
                    last, trusted, self._read_all = now, 0, True
                    self._saved &= now[-1]
                    self._list_bell.ring()
                else:
                    trusted += 1
                    for reader in self._local():
                        if reader.source.name in due:
                            reader.bell.ring()
                self.observations += 1

    @contextmanager
    def _reporting(self, part: str) -> Iterator[None]:
        """No failure ends the eyes. It shows in their status until that part next works."""
        before = self.errors.get(part)
        try:
            yield
            self.errors.pop(part, None)
        except Exception as error:
            self.errors[part] = fault_of(error).error
        if self.errors.get(part) != before:
            self._changed("progress")


def _alike(source: Source, other: Source) -> bool:
    """A local source is made anew, of new functions, at each listing. Only the settings can make it differ."""
    if source.remote or isinstance(source, Unlisted) or isinstance(other, Unlisted):
        return repr(source) == repr(other)
    return True


def _idle_coworkers(visits: dict[str, Visit]) -> set[str]:
    return {seat for seat, each in visits.items() if seat != runs.OVERSEER and each.state.agent == "idle"}


def _standing(visits: dict[str, Visit]) -> list[object]:
    """What rows may say about the runs: all but whether they are working or idle."""
    return [
        (each.run.id, each.state.first_turn, each.state.agent in ("dead", "blocked") and each.state.agent)
        for each in visits.values()
    ]
