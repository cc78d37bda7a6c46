"""One root's loop. Events put names in a queue; one pass reads those sources, records, decides and delivers.

Whatever may block runs in a thread. Notifying the Captain and running the autopilot have tasks of their own, which
the pass only feeds, so that neither can delay a wake.
"""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path

import anyio
from anyio.abc import TaskGroup

from lab import runs
from lab.settings.sections import Config, Eyes
from lab.system.daemons import all_exist
from observe.faults import fault_of
from observe.ledger import snapshot
from observe.ledger.database import kept_open, ledger_file
from observe.sources._local import SESSIONS
from observe.threads import in_thread
from observe.watch.burst import Burst
from observe.watch.sweeping import Footprint, Sweeper
from observe.watch.trigger import Trigger
from observe.watch.watcher import Listener, Watcher
from observe.watch.workqueue import WorkQueue
from overseer.daemon import listing, notifying
from overseer.daemon.advancing import Advancer
from overseer.daemon.wakes import Visit, visit_all
from overseer.eyes.readers import Readers, Result, seconds_until_stale
from overseer.eyes.recording import Recorder

RETRY_SECONDS = 1
_TRUSTED_SWEEPS = 240  # After this many, the sources are read although their folders look the same.
_YIELD_SECONDS = 1  # How long reading waits for the autopilot, whose every step would outdate it.
_NOTIFY_AFTER = 0.5  # Seconds. Needs that come together make one message, and a busy root is not read flat out.

# Besides the names of sources, the queue holds these.
_SETTINGS, _AGENTS, _OWN_FILES = "/settings", "/agents", "/own files"


class Lookout:
    def __init__(
        self,
        root: Path,
        watcher: Watcher,
        turns: anyio.Semaphore,
        changed: Callable[["Lookout", str], None],
        advance_slots: anyio.Semaphore,
    ) -> None:
        """`changed` is told of "settings", "agents", "usage", "needs" and "progress".

        `turns` limits how many roots read all their sources at once, and `advance_slots` how many advance.
        """
        self.root, self.config = root, Eyes()
        self.settings: Config | None = None
        """The last settings that could be read."""
        self.armed, self.observations = False, 0
        self.errors: dict[str, str] = {}
        self.agents: dict[str, Visit] = {}
        self._watcher, self._turns, self._changed = watcher, turns, partial(changed, self)
        self._queue, self._burst, self._recorder = WorkQueue(), Burst(), Recorder(root)
        self._readers = Readers(self._queue, self._watch, self.report)
        self._sweeper = Sweeper(self._sweep_began, self._sweep_found)
        self._listeners: dict[str, Listener] = {}
        self._sweeps, self._read_all_at = 0, _TRUSTED_SWEEPS
        self._needs_may_differ = Trigger()
        self._advancer = Advancer(root, advance_slots, self.read_again, partial(self.report, "advance"))

    @property
    def living(self) -> list[runs.Run]:
        return [each.run for each in self.agents.values() if each.state.agent != "dead"]

    @property
    def keeps_eyes(self) -> bool:
        return any(reading.keeps_eyes for reading in self._recorder.readings.values())

    def read_again(self, *names: str) -> None:
        """Queue these sources, or all the local ones."""
        self._queue.add(*(self._readers.sources.keys() & names if names else self._readers.local))

    def look_again(self) -> None:
        """Read the local sources, visit the agents and look for needs, although no file of this root has changed."""
        self._queue.add(_AGENTS, *self._readers.local)
        self.look_for_needs()

    def pulse(self) -> None:
        """Check for dead agents and for timers that are due by the wall clock. Neither causes a file event."""
        self._queue.fire_due_timers()
        if not all_exist(run.process.pid for run in self.living):
            self._queue.add(_AGENTS)

    def report(self, part: str, failure: str) -> None:
        """Show a failure in the eyes' status, and tell the Captain of it, until it is reported empty."""
        if failure == self.errors.get(part, ""):
            return
        self.errors.pop(part, None)
        if failure:
            self.errors[part] = failure
        self._changed("progress")
        self.look_for_needs()

    def look_for_needs(self) -> None:
        """Tell the Captain of new needs, although no source has changed. The first pass does so anyway."""
        if self.armed:
            self._needs_may_differ.set()

    async def run(self) -> None:
        self._queue.add(_SETTINGS)
        try:
            with kept_open(self.root):
                async with anyio.create_task_group() as group:
                    group.start_soon(self._notify)
                    group.start_soon(self._advancer.run)
                    while True:
                        await self._queue.wait()
                        await self._advancer.while_busy(_YIELD_SECONDS)
                        await self._pass(group)
        finally:
            self._sweeper.stop()
            for name in list(self._listeners):
                self._watch(name, None, 0)

    async def _pass(self, group: TaskGroup) -> None:
        if self._queue.take(_SETTINGS):
            with self._reporting("listing", retry=[_SETTINGS]):
                await self._list_sources()
        if not (self.config.enabled and self._readers.sources):
            return
        # Taken before the sources are read, so that no wake tells of a state older than the agent's last signal.
        agents_due = self._queue.take(_AGENTS)
        began = anyio.current_time()
        async with self._turns if all(name in self._queue for name in self._readers.local) else nullcontext():
            results = await self._readers.read_queued(group, self._recorder.newest)
            if not (results or agents_due):
                return
            local = [each.source.name for each in results if not each.source.remote]
            changed = False
            with self._reporting("ledger", retry=[_SETTINGS, _AGENTS, *local]):
                changed = await self._record(results)
        if "ledger" not in self.errors and self._recorder.has_read(self._readers.local):
            await self._deliver(relocate=bool(agents_due))
        if local and not changed:  # Noise, such as a coworker's signals, gets at most half of the time.
            await anyio.sleep(min(anyio.current_time() - began, 0.5))

    async def _list_sources(self) -> None:
        began = time.time()
        self._watch(_SETTINGS, await in_thread(listing.settings_footprint, self.root), began)
        found = await listing.current(self.root, self.settings, self._readers.sources)
        if not found:
            self._queue.add(_SETTINGS)
            return
        new_settings = found.config not in (None, self.settings)
        if found.config:
            self.settings, self.config = found.config, found.config.eyes
        self._changed("settings")
        if not self.config.enabled:
            return
        before = self._readers.sources.keys()
        self._readers.replace(found.sources, new_settings)
        self._recorder.list_sources(found.sources, found.complete)
        for name in found.sources.keys() - before:
            self._burst.join(name, anyio.current_time())
        for name in before - found.sources.keys():
            self._advancer.note(name, None)
        if new_settings or not before:
            own_files = [str(ledger_file(self.root)), str(snapshot.snapshot_file(self.root))]
            self._sweeper.footprints[_OWN_FILES] = Footprint(files=own_files)
            self._sweeper.start(self.config.interval)
            self.look_for_needs()
        # A command that changes a finished task, whose folder is not watched, pokes the state folder.
        self._queue.add(_AGENTS, *self._recorder.with_finished_work())

    async def _record(self, results: Sequence[Result]) -> bool:
        """Write the readings to the ledger, and queue what follows from them. Return whether any row changed."""
        for each in results:
            stale_in = seconds_until_stale(each, self.config.interval)
            self._queue.add_later(each.source.name, self.config.remote_interval if each.source.remote else stale_in)
        outcome = await self._recorder.record(results)
        self.observations += len(results)
        for each in results:
            if not each.source.remote:
                self._advancer.note(each.source.name, each.reading, each.began)
            if each.source.name in outcome.changed:
                self._burst.join(each.source.name, each.queued_at)
        for name in outcome.read_again:
            self._burst.join(name, anyio.current_time())
            self._queue.add(name)
        if "work" in outcome.changed:  # The seats of work that has finished need no more watching.
            self._queue.add(_AGENTS)
        if outcome.changed and self.armed:  # Other sources may depend on these rows without watching their files.
            self._read_all_at = self._sweeps + 1
        return bool(outcome.changed)

    async def _deliver(self, relocate: bool) -> None:
        """Cache the readings for commands, and send each agent what is due."""
        with self._reporting("cache", retry=[_AGENTS]):
            may_be_missing = bool(self._queue.take(_OWN_FILES)) or "cache" in self.errors
            if await self._recorder.save_snapshot(may_be_missing):
                self.look_for_needs()
        with self._reporting("seats", retry=[_AGENTS]):
            if relocate:
                began = time.time()
                folders = await in_thread(listing.run_folders, self.root)
                self._watch(_AGENTS, Footprint(folders, probe=self._uncollected_death), began)
            await self._check_agents()
        if not self.armed:
            self.armed = True
            self._changed("progress")
            self.look_for_needs()

    async def _check_agents(self) -> None:
        before, readings = self.agents, dict(self._recorder.readings)
        settles_in = self._burst.settles_in(self.config.settle, self._readers.is_behind)
        self.agents, errors = await in_thread(visit_all, self.root, self.config, readings, not settles_in, before)
        again_at = min([self._recorder.next_deadline, *(each.again_at for each in self.agents.values())])
        self._queue.add_later(_AGENTS, min(again_at - time.time(), settles_in or math.inf))

        differing = [seat for seat in before | self.agents if _summary(before, seat) != _summary(self.agents, seat)]
        if self.armed and set(differing) - {runs.OVERSEER}:
            self.read_again("work")  # A coworker's rows are judged by its run.
        if self.armed and runs.OVERSEER in differing:
            self.read_again(SESSIONS)  # A lab's agent may have started a run whose folder is not watched yet.
        if _run_summaries(before) != _run_summaries(self.agents):
            if self.armed and self.agents.keys() - {runs.OVERSEER}:
                self.read_again()  # A death frees a slot, for one.
            self._changed("agents")
        if _metered(before) != _metered(self.agents):
            self._changed("usage")
        if differing:
            self.look_for_needs()
        if errors:
            raise errors[0]

    async def _notify(self) -> None:
        again = False
        while True:
            await self._needs_may_differ.wait(RETRY_SECONDS if again or "notifying" in self.errors else math.inf)
            await anyio.sleep(_NOTIFY_AFTER)
            await self._advancer.while_busy(_YIELD_SECONDS)
            await self._needs_may_differ.wait(0)
            with self._reporting("notifying"):
                all_read = self._readers.sources.keys() <= self._recorder.saved.keys()
                again = await in_thread(notifying.notify, self.root, all_read)
                self._changed("needs")

    def _watch(self, name: str, footprint: Footprint | None, since: float) -> None:
        """Queue `name` for any change in `footprint` after the wall time `since`; or, with None, no longer."""
        if footprint:
            listener = self._listeners.setdefault(name, partial(self._queue.add, name))
            self._watcher.listen(listener, footprint.folders, since)
            self._sweeper.footprints[name] = footprint
        elif name in self._listeners:
            self._watcher.forget(self._listeners.pop(name))
            del self._sweeper.footprints[name]

    def _sweep_began(self) -> None:
        self._sweeps += 1
        self.observations += 1
        if self._sweeps >= self._read_all_at:
            self._read_all_at = self._sweeps + _TRUSTED_SWEEPS
            self._recorder.prune_soon()
            self._queue.add(_SETTINGS, *self._readers.local)

    def _sweep_found(self, names: list[str]) -> None:
        self._queue.add(*names, *([_AGENTS] if _OWN_FILES in names else []))

    def _uncollected_death(self) -> bool:
        """Whether an agent has died but kept its pid, which `pulse` cannot see. It costs more, so it is asked less."""
        return self._sweeps % 4 == 0 and any(run.process.alive() is False for run in self.living)

    @contextmanager
    def _reporting(self, part: str, retry: Sequence[str] = ()) -> Iterator[None]:
        """Show any failure in the status until this part next works, and queue the names to `retry` after a while."""
        try:
            yield
        except Exception as error:
            self.report(part, fault_of(error).error)
            for name in retry:
                self._queue.add_later(name, RETRY_SECONDS)
        else:
            self.report(part, "")


def _run_summaries(agents: dict[str, Visit]) -> list[object]:
    """Summarise the runs for comparison, leaving out whether they are working or idle."""
    return [
        (each.run.id, each.state.first_turn, each.state.agent in ("dead", "blocked") and each.state.agent)
        for each in agents.values()
    ]


def _metered(agents: dict[str, Visit]) -> list[float]:
    """When each agent that reports its usage last signalled."""
    return [each.state.since for each in agents.values() if each.state.metered]


def _summary(agents: dict[str, Visit], seat: str) -> object:
    """Summarise one agent for comparison, leaving out the time of its last signal."""
    agent = agents.get(seat)
    return agent and (agent.run, replace(agent.state, since=0), agent.breaker, agent.again_at < math.inf)
