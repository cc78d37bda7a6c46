"""The eyes' process: one loop for each root of its home, until it is stopped or has no agent left to wake."""

import logging
import math
import os
import signal
import time
from contextlib import suppress
from pathlib import Path

import anyio
from anyio.abc import TaskGroup

from lab import logs
from lab.roots import never_creating_state
from lab.runs import Run
from lab.system.daemons import all_exist
from lab.system.files import allow_open_files
from lab.topology import MAX_PROJECTS
from observe.faults import fault_of
from observe.ledger import records
from observe.ledger.records import Progress
from observe.pool import submit
from observe.sources import sessions
from observe.threads import in_thread
from observe.watch.trigger import Trigger
from observe.watch.watcher import Watcher
from overseer.daemon import advancing, roster
from overseer.daemon.duties import Duties, note
from overseer.daemon.lookout import Lookout
from overseer.eyes.claim import Claim, claim_home

_TICK_SECONDS = 1
_CLOCK_DRIFT_SECONDS = 0.2
_ROOTS_AT_ONCE = 4
_DELETION_SECONDS = 2


def serve(home: Path, foreground: bool) -> None:
    """Run the eyes for `home`. Raise OverseerError if other eyes serve it, or its state cannot be written."""
    serve_claimed(claim_home(home, foreground))


def serve_claimed(claim: Claim) -> None:
    allow_open_files(8 * MAX_PROJECTS)
    logs.log_to_file(claim.root, "eyes")
    try:
        with never_creating_state():
            anyio.run(lambda: _Eyes(claim).run())
    except Exception:
        logging.getLogger(__name__).exception("The eyes crashed")
        raise


class _Eyes:
    def __init__(self, claim: Claim) -> None:
        self._server, self._home = claim.server, claim.root
        self._claims = {self._home: claim}
        self._loops: dict[Path, Lookout] = {}
        self._serving: dict[Path, tuple[anyio.CancelScope, Trigger]] = {}
        self._refusals: dict[Path, str] = {}
        self._watcher, self._turns = Watcher(), anyio.Semaphore(_ROOTS_AT_ONCE)
        self._advance_slots = anyio.Semaphore(advancing.AT_ONCE)
        self._roots_changed, self._progress_changed = Trigger(), Trigger()
        self._ending: tuple[str, bool] | None = None
        self._ended = anyio.Event()
        self._last_living: list[Run] = []
        self._living_pids: list[int] = []
        self._alone_since = time.monotonic()

    async def run(self) -> None:
        await self._note(f"The eyes started (pid {self._server.process.pid}).")
        async with anyio.create_task_group() as group:
            self._duties = Duties(self._home, self._loops, group)
            for task in (self._watcher.run, self._await_signal, self._tick, self._publish):
                group.start_soon(task)
            group.start_soon(self._follow_roots, group)
            await self._ended.wait()
            group.cancel_scope.cancel()
        assert self._ending
        why, revive = self._ending
        if self._claims[self._home].holds():
            await self._note(f"The eyes ended: {why}.")
        # The locks go with the process, so that a thread which is still sending never overlaps a successor.
        for claim in self._claims.values():
            if not revive:
                claim.withdraw()

    def _end(self, why: str, revive: bool) -> None:
        """End the eyes. With `revive` the pid files stay, so the courier of an agent that lives on starts new eyes."""
        self._ending = self._ending or (why, revive)
        self._ended.set()

    async def _note(self, text: str) -> None:
        with anyio.move_on_after(2):
            await note(self._home, text)

    async def _await_signal(self) -> None:
        with anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT, signal.SIGHUP) as signals:
            async for number in signals:
                self._end(f"they were sent {number.name}", revive=not self._server.foreground)

    def _changed(self, loop: Lookout, what: str) -> None:
        self._duties.changed(loop, what)
        if what == "progress":
            self._progress_changed.set()
        elif what == "agents":
            self._count_living_agents()
            if self._home in self._loops:
                self._loops[self._home].read_again(sessions.NAME)
        elif what == "settings" and loop.root in self._serving:
            self._serving[loop.root][1].set()
            if loop.root == self._home:
                self._roots_changed.set()

    async def _follow_roots(self, group: TaskGroup) -> None:
        roots = {self._home}
        while True:
            roots = await in_thread(roster.listed, self._home, roots)
            for root in self._serving.keys() - roots:
                self._serving.pop(root)[0].cancel()
            for root in sorted(roots - self._serving.keys()):
                self._serving[root] = anyio.CancelScope(), Trigger()
                group.start_soon(self._follow_root, root, *self._serving[root])
            for _, trigger in self._serving.values():
                trigger.set()
            await self._roots_changed.wait()

    async def _follow_root(self, root: Path, scope: anyio.CancelScope, trigger: Trigger) -> None:
        """Serve a listed root whenever it is ours to serve. `trigger` is set when that may have changed."""
        deleted = False
        with scope:
            while True:
                try:
                    deleted = deleted and not await in_thread(roster.deletion_is_over, root)
                    if not deleted and await in_thread(roster.wanted, root, self._home):
                        if root not in self._claims:
                            self._claims[root] = await in_thread(Claim, root, self._server)
                        self._refusals.pop(root, None)
                        deleted = await self._serve(root, trigger)
                        if deleted:  # The rest of the folder may be about to go too.
                            await anyio.sleep(_DELETION_SECONDS)
                            continue
                    self._refusals.pop(root, None)
                except Exception as error:
                    self._refusals[root] = fault_of(error).error
                self._progress_changed.set()
                lab = self._loops.get(self._home)
                await trigger.wait(lab.config.interval if lab else _TICK_SECONDS)
        self._refusals.pop(root, None)

    async def _serve(self, root: Path, trigger: Trigger) -> bool:
        """Run a root's loop for as long as the root is ours. Return whether it ended because the lock was deleted."""
        claim = self._claims[root]
        self._loops[root] = loop = Lookout(root, self._watcher, self._turns, self._changed, self._advance_slots)
        try:
            async with anyio.create_task_group() as group:
                group.start_soon(loop.run)
                while loop.config.enabled and await in_thread(claim.still_wanted):
                    await trigger.wait()
                group.cancel_scope.cancel()
            return not claim.holds()
        finally:
            del self._loops[root]
            self._count_living_agents()
            self._progress_changed.set()
            if root == self._home:
                self._end("their state folder was deleted" if loop.config.enabled else "they were disabled", False)
            elif not self._ending:
                self._claims.pop(root).release()

    def _count_living_agents(self) -> None:
        living = [run for loop in self._loops.values() for run in loop.living]
        self._living_pids = [run.process.pid for run in living]
        if living:
            self._last_living, self._alone_since = living, math.inf
        else:
            self._alone_since = min(self._alone_since, time.monotonic())

    async def _tick(self) -> None:
        beat_at, last_seen, clock_gap = -math.inf, None, 0.0
        while True:
            now = time.time()
            if abs(now - beat_at) >= records.HEARTBEAT_SECONDS:
                beat_at = now
                submit(self._beat)
            gap = now - time.monotonic()  # It changes when the machine has slept, or its clock was set.
            if abs(gap - clock_gap) > _CLOCK_DRIFT_SECONDS or not all_exist(self._living_pids):
                clock_gap = gap
                for loop in self._loops.values():
                    loop.pulse()
            seen = self._watcher.error, sum(loop.observations for loop in self._loops.values())
            if seen != last_seen:
                last_seen = seen
                self._progress_changed.set()
            if self._alone_since < math.inf:
                await self._end_if_alone()
            await anyio.sleep(_TICK_SECONDS)

    def _beat(self) -> None:
        with suppress(OSError):
            os.utime(records.heartbeat_file(self._home))

    async def _end_if_alone(self) -> None:
        """With no living agent, end after `eyes.grace`, unless something else still needs the eyes."""
        last, self._last_living = self._last_living, []
        if not all(run.stopped for run in last):
            await self._note("All its agents have died. `overseer start` brings them back.")
        if self._duties.keeps_eyes or any(loop.keeps_eyes for loop in self._loops.values()):
            self._alone_since = time.monotonic()
            return
        lab, alone = self._loops.get(self._home), time.monotonic() - self._alone_since
        all_read = all(loop.armed or loop.errors for loop in self._loops.values())
        if lab and lab.armed and all_read and not self._server.foreground and alone > lab.config.grace:
            self._end("no agent was left to wake", revive=True)

    async def _publish(self) -> None:
        published, failed = Progress(), False
        while True:
            await self._progress_changed.wait(_TICK_SECONDS if failed else math.inf)
            errors = {str(root): [error] for root, error in self._refusals.items()}
            for root, loop in self._loops.items():
                shared = [self._watcher.error] if self._watcher.error and loop.armed else []
                if loop.errors or shared:
                    errors[str(root)] = list(dict.fromkeys([*loop.errors.values(), *shared]))
            counts = {str(root): loop.observations for root, loop in self._loops.items() if loop.armed}
            progress = Progress(self._server.process.pid, counts, errors)
            with suppress(OSError):
                if progress != published:
                    await in_thread(records.save_progress, self._home, progress)
                for root, loop in self._loops.items():
                    if errors.get(str(root)) != published.errors.get(str(root)):
                        loop.look_for_needs()
                published = progress
            failed = progress != published
