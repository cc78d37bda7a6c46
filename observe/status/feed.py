"""Keeping a lab's status fresh. Only a root in which something has changed is read again."""

import math
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import anyio

from lab import runs
from lab.cases import FOLDER as CASES
from lab.errors import OverseerError, describe
from lab.roots import SETTINGS_FILE, TOPOLOGY_FILE, state_dir
from lab.state.schema import store_dir
from lab.system.daemons import all_exist
from lab.system.stamps import MTIME, Stamp, stamp_of
from lab.tasks import STORES
from observe.ledger.database import ledger_file
from observe.ledger.records import eyes_dir
from observe.ledger.snapshot import snapshot_file
from observe.model import ProjectStatus, agents_of
from observe.reading import Watch
from observe.status.latest import Latest
from observe.status.reading import read_status
from observe.threads import in_thread
from observe.watch.folders import WatchedFolder, locate
from observe.watch.trigger import Trigger
from observe.watch.watcher import Listener, Watcher

PULSE_SECONDS = 1
SWEEP_SECONDS = 60
"""Everything is read this often, for what time alone changes and for events that were missed."""
IDLE_SWEEP_SECONDS = 900
"""The same while no agent runs."""


@dataclass(frozen=True)
class _Signs:
    """Where a change to one root shows."""

    folders: frozenset[WatchedFolder]
    pids: tuple[int, ...]
    """The processes to poll, since a death causes no file event."""
    stamps: Mapping[str, Stamp]
    """Of the eyes' own records, whose events are ignored."""
    has_agents: bool
    unsettled: bool
    """An agent is starting, or the eyes wrote while the root was being read."""

    def moved(self) -> bool:
        written = any(stamp_of(file) != stamp for file, stamp in self.stamps.items())
        return written or self.unsettled or not all_exist(self.pids)


class Feed:
    def __init__(self, root: Path, latest: Latest, changed: Callable[[], None]) -> None:
        self._root, self._latest, self._changed = root, latest, changed
        self._due: set[Path] = set()
        self._signs: dict[Path, _Signs] = {}
        self._listeners: dict[Path, Listener] = {}
        self._trigger, self._watcher = Trigger(), Watcher()

    def read_again(self, *roots: Path) -> None:
        """Read these roots again soon, or all if none is given."""
        self._due.update(roots or self._signs)
        self._trigger.set()

    async def run(self) -> None:
        async with anyio.create_task_group() as group:
            group.start_soon(self._watcher.run)
            group.start_soon(self._pulse)
            following = False
            while True:
                began = self._latest.reading_since = time.time()
                try:
                    await self._read(began)
                    self._latest.error = ""
                except (OverseerError, OSError) as error:
                    self._latest.error = describe(error)
                    self._changed()
                self._latest.reading_since = None
                if not following and self._latest.status and any(each.host for each in self._latest.status.projects):
                    from observe.mirrors.following import follow

                    following = True
                    group.start_soon(follow, self._root, self._trigger.set)
                await anyio.sleep(min(2 * max(time.time() - began, 0), 1))  # A busy lab is not read flat out.
                await self._trigger.wait(PULSE_SECONDS if self._latest.error else math.inf)

    async def _read(self, began: float) -> None:
        due, self._due = self._due, set()
        before = self._latest.status.roots if self._latest.status and not self._latest.error else ()
        known = {each.root: each for each in before if each.root and each.root not in due}
        if before and before[0].plans:  # A lab's plans change with their projects.
            known = {root: each for root, each in known.items() if each is not before[0]}
        status = await in_thread(read_status, self._root, quick=True, known=known)
        if known and status.lab and status.lab.paused != before[0].paused:
            self.read_again()
        self._latest.status, self._latest.error = status, ""
        self._changed()

        roots = {each.root: each for each in status.roots if each.root and not (each.problem or each.host)}
        read = {root: each for root, each in roots.items() if each is not known.get(root)}
        signs = await in_thread(lambda: {root: _signs(root, each, began) for root, each in read.items()})
        self._signs = {root: each for root, each in (self._signs | signs).items() if root in roots}
        for root in self._listeners.keys() - roots.keys():
            self._watcher.forget(self._listeners.pop(root))
        for root, each in signs.items():
            listener = self._listeners.setdefault(root, partial(self.read_again, root))
            self._watcher.listen(listener, each.folders, began)

    async def _pulse(self) -> None:
        def moved(signs: dict[Path, _Signs]) -> list[Path]:
            return [root for root, each in signs.items() if each.moved()]

        swept = time.time()
        while True:
            await anyio.sleep(PULSE_SECONDS)
            every = SWEEP_SECONDS if any(each.has_agents for each in self._signs.values()) else IDLE_SWEEP_SECONDS
            if abs(time.time() - swept) > (SWEEP_SECONDS / 10 if self._watcher.error else every):
                swept = time.time()
                self.read_again()
            elif not self._latest.reading_since and (roots := await in_thread(moved, self._signs)):
                self.read_again(*roots)


def _signs(root: Path, project: ProjectStatus, began: float) -> _Signs:
    flat = [state_dir(root), store_dir(root), (root / SETTINGS_FILE).parent, (root / TOPOLOGY_FILE).parent]
    deep = [
        runs.seat_dir(root).parent,
        root / CASES,
        *(work.worktree / CASES for work in project.work or () if work.worktree),
    ]
    if not (project.eyes and project.eyes.running):  # Else their snapshot tells of the tasks.
        with suppress(OverseerError, OSError):
            deep += [folder for store in STORES.values() for folder in store.folders(root)]
    agents = [agent for agent in agents_of(project.agent, project.work or ()) if agent.live]
    pids = [project.eyes.pid] if project.eyes and project.eyes.pid else []
    with suppress(OverseerError, OSError):
        pids += [run.process.pid for agent in agents if (run := runs.latest(root, agent.seat))]
    files = map(str, (snapshot_file(root), ledger_file(root), eyes_dir(root) / "server.json"))
    stamps = {file: stamp_of(file) for file in files}
    written_at = max(stamp[MTIME] for stamp in stamps.values()) / 1e9
    return _Signs(
        locate([*map(Watch, deep), *(Watch(folder, recursive=False) for folder in flat)]),
        tuple(pids),
        stamps,
        has_agents=bool(agents),
        unsettled=any(agent.starting for agent in agents) or began - 0.02 <= written_at <= time.time(),
    )
