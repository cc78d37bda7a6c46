"""The status of the eyes in one root."""

import time
from dataclasses import replace
from pathlib import Path
from sqlite3 import Connection
from typing import Any

from lab import runs
from lab.capacity.budgets import RECENT_SECONDS
from lab.errors import OverseerError, describe
from lab.runs.state import read_state
from lab.settings import load_settings
from lab.settings.sections import Eyes
from lab.work.finished import open_seats
from observe.ledger import holds, journal, records
from observe.ledger import rows as ledger
from observe.ledger.breakers import Breaker
from observe.ledger.database import damage, get, peek
from observe.ledger.holds import breaker_of
from observe.ledger.snapshot import latest
from observe.model import EyesStatus

FROZEN = "Their process is frozen, so no agent is woken. `overseer eyes start` replaces it."


def read_status(root: Path) -> EyesStatus:
    """Read the status without reading any source. What cannot be read is listed in its `errors`."""
    config, errors = Eyes(), []
    try:
        config = load_settings(root).config.eyes
    except (OverseerError, OSError) as error:
        errors.append(f"settings: config: {describe(error)}")
    server = records.live_server(root)
    progress = records.progress_of(server) if server else records.Progress()
    frozen = bool(server and records.is_frozen(server))
    errors += [FROZEN] if frozen else progress.errors.get(str(root), ())
    running = bool(server) and not frozen
    snapshot = latest(root) if running else None
    if snapshot:
        faults = {name: reading.fault for name, reading in snapshot.readings.items() if reading.fault}
        errors += [f"{name}: {fault.kind}: {fault.error}" for name, fault in faults.items()]
    pid, home = (server.process.pid, server.home) if server else (None, None)
    status = EyesStatus(root, config.enabled, running, pid, home, progress.observations.get(str(root), 0), ())
    try:
        status = peek(root, lambda db: _with_ledger(db, status, config), status)
    except (OverseerError, OSError) as error:
        status = replace(status, pending=None)
        errors.append(describe(error))
    return replace(status, errors=list(dict.fromkeys([*errors, *damage(root)])))


def _with_ledger(db: Connection, status: EyesStatus, config: Eyes) -> EyesStatus:
    waiting = [
        {"id": wake.id, "seat": wake.seat, "since": journal.stamp(wake.at), "rows": len(wake.changes) + wake.more}
        for wake in journal.waiting(db)
    ]
    return replace(
        status,
        breaker=_breaker(db, status.root, config),
        wakes=get(db, "wakes"),
        pending=len(ledger.pending(db, runs.OVERSEER)),
        waiting=waiting,
        deadlines={name: journal.stamp(at) for name, at in journal.deadlines(db).items()},
    )


def _breaker(db: Connection, root: Path, config: Eyes) -> dict[str, Any] | None:
    """Return what holds the root's wakes. A breaker that needs a person comes before a budget or a limit."""
    held = None
    for seat in sorted(open_seats(root), key=lambda seat: seat != runs.OVERSEER):
        run = runs.latest(root, seat)
        if not run or (seat != runs.OVERSEER and run.process.alive() is False):
            continue
        state, now = read_state(run), time.time()
        hold = holds.hold(run, state, now, RECENT_SECONDS) if state.agent != "dead" else None
        breaker = breaker_of(db, seat, state, config.max_wakes_per_hour, now)
        if breaker and not (hold and breaker.kind == "backoff"):
            return _shown(breaker, seat)
        held = held or (_shown(hold, seat) if hold else None)
    return held


def _shown(breaker: Breaker, seat: str) -> dict[str, Any]:
    return vars(breaker) | {"until": breaker.until and journal.stamp(breaker.until), "seat": seat}
