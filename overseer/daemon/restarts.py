"""When a dead overseer is next restarted, and the count of its restarts in a row."""

import time
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel

from lab import membership, runs
from lab.agents import receipts
from lab.errors import OverseerError
from lab.runs import Run
from lab.runs.state import read_state
from lab.settings import load_settings
from lab.system.backoff import Backoff
from lab.system.files import write_record
from lab.system.records import load_record
from observe.ledger.records import eyes_dir

RESTARTS = Backoff((2, 10, 60, 300, 900))
"""The seconds before each restart in a row. After the last, the death is left to a person."""
STABLE_SECONDS = 600


class Restarts(BaseModel, frozen=True):
    count: int = 0
    at: float = 0
    """When the last one began or ended."""
    run: str | None = None
    """The latest run after it. None while it is under way, or if the eyes were killed meanwhile."""


def restarts_in_a_row(record: Restarts, run: Run, died_at: float) -> int:
    """Count the restarts so far. The count begins again with a run that a person started, or one that lasted."""
    if record.run not in (None, run.id):
        return 0
    lasted = died_at - run.started_at >= STABLE_SECONDS
    return 0 if lasted and record.at < died_at else record.count


def next_restart(root: Path) -> tuple[Run, int, float] | None:
    """Return the dead run, the number of its next restart and the time for it; or None if there is to be none."""
    with suppress(OverseerError, OSError):  # Then its death is told as a need.
        run = runs.latest(root) if restarts_overseer(root) else None
        if not run or run.stopped or run.foreground or run.process.alive() is not False:
            return None
        record, died_at = load_record(_file(root), Restarts) or Restarts(), receipts.died_at(run, read_state(run))
        done = restarts_in_a_row(record, run, died_at)
        if done < len(RESTARTS.delays):
            return run, done + 1, min(max(died_at, record.at), time.time()) + RESTARTS.after(done + 1)
    return None


def _file(root: Path) -> Path:
    return eyes_dir(root) / "restarts.json"


def save_restarts(root: Path, count: int, finished: bool) -> None:
    run = runs.latest(root) if finished else None
    write_record(_file(root), Restarts(count=count, at=time.time(), run=run.id if run else None).model_dump())


def restarts_overseer(root: Path) -> bool:
    """Whether the eyes restart this root's overseer. A project whose settings do not say follows its lab."""
    with suppress(OverseerError, OSError):
        for each in filter(None, (root, membership.lab_of(root))):
            config = load_settings(each).config.eyes
            if config.restart_overseers is not None:
                return config.restart_overseers and config.enabled
    return False
