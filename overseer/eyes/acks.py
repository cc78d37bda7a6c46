"""What a recipient does: list what is pending, wait for it, and acknowledge it. This works with the eyes off too."""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from sqlite3 import Connection

import anyio

from lab import runs
from lab.callers import calling_run
from lab.errors import OverseerError
from lab.settings import Settings
from observe.ledger import journal, records
from observe.ledger import rows as ledger
from observe.ledger.database import damage, peek, storable, use
from observe.ledger.pending import described, muted
from observe.ledger.snapshot import latest
from observe.observation import Observation, Unlisted, list_sources, read_source
from observe.reading import Reading, Source
from observe.rows import Row
from observe.sources._local import open_only
from overseer.eyes.recording import record_reading

_POLL_SECONDS = 0.5


@dataclass(frozen=True)
class Ack:
    key: str
    revision: str
    pending: bool
    """Whether the row has changed since, and so stays pending."""


def recipient(here: Path) -> tuple[Path, str]:
    """Return the calling agent's root and seat, in whatever folder. A person acts for the overseer of `here`."""
    run = calling_run()
    return (run.root, run.seat) if run else (here, runs.OVERSEER)


async def await_pending(root: Path, seat: str, seconds: float) -> tuple[Observation, list[Row]]:
    """Return the pending rows as soon as there is one that is not muted, or after `seconds`."""

    def listed(db: Connection) -> list[ledger.Change]:
        journal.pass_deadlines(db, time.time())
        changes = ledger.pending(db, seat)
        ledger.shown(db, seat, changes)
        return changes

    deadline, polled = time.monotonic() + seconds, -math.inf
    readings: dict[str, Reading] = {}
    settings = None
    while True:
        served = records.live_server(root) is not None
        if not (served and settings):
            interval = settings.config.eyes.remote_interval if settings else 0
            remote = not served and time.monotonic() - polled >= interval
            if remote:
                polled = time.monotonic()
            settings, fresh = await _look(root, remote, served)
            readings |= fresh
        elif snapshot := latest(root):
            readings = dict(snapshot.readings)
        changes = use(root, listed)
        left = deadline - time.monotonic()
        if left <= 0 or not all(muted(change, settings.config.eyes.mute) for change in changes):
            rows = described(changes, readings)
            if served and any(row.facts.get("unknown") for row in rows):  # The eyes' cache lags their ledger a little.
                readings |= (await _look(root, False, served))[1]
                rows = described(use(root, listed), readings)
            return Observation(root, readings, (*settings.warnings, *damage(root))), rows
        await anyio.sleep(min(_POLL_SECONDS, left))


async def acknowledge(root: Path, seat: str, pairs: Sequence[tuple[str, str]]) -> list[Ack]:
    """Acknowledge these pairs of key and revision. If one was never observed, raise and acknowledge none."""
    pairs = [(storable(key), storable(revision).lower()) for key, revision in pairs]

    def unseen(db: Connection) -> list[tuple[str, str]]:
        return [pair for pair in pairs if not ledger.number_of(db, seat, *pair)]

    def apply(db: Connection) -> list[Ack]:
        for key, revision in pairs:
            number = ledger.number_of(db, seat, key, revision)
            if not number:
                remedy = "Copy the key and the revision from `overseer observe --pending`"
                raise OverseerError(f"{key} was never observed at the revision {revision}", remedy)
            ledger.acknowledge(db, seat, key, revision, number)
        return _outcome(db, seat, pairs)

    # A plain `observe` records nothing, so the caller may be ahead of the ledger.
    served, ahead = records.live_server(root) is not None, peek(root, unseen, list(pairs))
    if ahead or not served:
        await _look(root, any(key.startswith(("pr", "source-health:")) for key, _ in ahead), served)
    return use(root, apply)


def acknowledge_wake(root: Path, seat: str, wake_id: str) -> list[Ack]:
    def apply(db: Connection) -> list[Ack]:
        wake = journal.find_wake(db, wake_id)
        if not wake or wake.seat != seat:
            raise OverseerError(f"the {seat} of {root} was sent no wake '{wake_id}'", "`overseer eyes log` lists them")
        for change in wake.changes:
            ledger.acknowledge(db, seat, change.key, change.revision, change.number)
        return _outcome(db, seat, [(change.key, change.revision) for change in wake.changes])

    return use(root, apply)


def _outcome(db: Connection, seat: str, pairs: Sequence[tuple[str, str]]) -> list[Ack]:
    still = {change.key for change in ledger.pending(db, seat)}
    return [Ack(key, revision, key in still) for key, revision in pairs]


async def _look(root: Path, remote: bool, served: bool) -> tuple[Settings, Mapping[str, Reading]]:
    """Read and record. While the eyes run, faults are theirs to judge: this caller may lack a token or the network."""
    settings, sources = list_sources(root)
    names = [source.name for source in sources]
    since = peek(root, ledger.newest, 0)
    readings: dict[str, Reading] = {}
    recorded: dict[str, Reading] = {}

    async def read(source: Source) -> None:
        reading = await read_source(open_only(source))
        if not (served and reading.fault):
            readings[source.name] = reading

    def record(db: Connection) -> None:
        ledger.begin(db, names)
        for name, reading in readings.items():
            recorded[name], _ = record_reading(db, root, name, reading, since)
        if not (served or any(isinstance(source, Unlisted) for source in sources)):
            ledger.retire(db, names)
        ledger.prune(db)

    async with anyio.create_task_group() as group:
        for source in sources:
            if remote or not source.remote:
                group.start_soon(read, source)
    use(root, record)
    snapshot = latest(root) if served else None
    return settings, {**(snapshot.readings if snapshot else {}), **recorded}
