"""Subscription limits. A run's signals say when one ends, and a note in the lab's state tells the other projects."""

import hashlib
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from lab import runs, state
from lab.errors import OverseerError
from lab.membership import lab_over
from lab.roots import make_state_dir, state_dir
from lab.runs import Run
from lab.runs.state import RunState, changed_at, read_state
from lab.system.files import make_folders, names_in
from lab.system.records import load_record, save_record
from lab.usage import DAY, Limit

LONGEST = 35 * DAY
"""A `retry_at` further ahead is a mistake, such as milliseconds."""
RESUME_SECONDS = 300
"""How long after its limit a harness that goes on by itself is left to do so. Claude Code took 71 s."""

Limits = dict[tuple[str, str], Limit]
"""By profile and harness: two projects may give one name to profiles of different harnesses."""


@dataclass(frozen=True)
class _Note:
    run: Path
    limit: Limit


def met_by(run: Run, state: RunState) -> Limit | None:
    """The limit that ended the run's last turn, even if it is over by now; unless the Captain has lifted it."""
    until = state.error.retry_at if state.error else None
    if until is None or not state.since < until <= state.since + LONGEST or state.since <= _lifted_at(run.root):
        return None
    return Limit(run.profile, run.harness, until, state.since)


def standing(root: Path, now: float, own: Iterable[Run] = ()) -> Limits:
    """The limits that the lab's eyes have noted, and any that the runs in `own` have met since."""
    found = [met_by(run, read_state(run)) for run in own]
    found += [note.limit for note in _notes(root).values() if note.limit.until > now and _still_met(note)]
    ahead = sorted((limit for limit in found if limit and limit.until > now), key=lambda limit: limit.until)
    return {(limit.profile, limit.harness): limit for limit in ahead}


def share(run: Run, limit: Limit, now: float) -> None:
    """Note a run's limit for the whole lab, and drop the notes that are over."""
    notes, name = _notes(run.root), hashlib.sha256(os.fsencode(run.folder)).hexdigest()[:16]
    path = _folder(run.root) / f"{name}.json"
    if limit.until > now and notes.get(path) != _Note(run.folder, limit):
        make_state_dir(_home(run.root))
        for old in (old for old, note in notes.items() if note.limit.until <= now):
            old.unlink(missing_ok=True)
        save_record(path, _Note(run.folder, limit))
        announce_change(run.root)


def lift(root: Path) -> None:
    """Forget every limit that was met so far in this root's lab, as after buying more."""
    make_state_dir(_home(root))
    make_folders(_folder(root))
    (_folder(root) / "lifted").touch()
    announce_change(root)


def announce_change(root: Path) -> None:
    """Make every project of the lab look again at what holds its launches."""
    state.announce_change(_home(root))


def _home(root: Path) -> Path:
    return lab_over(root) or root


def _folder(root: Path) -> Path:
    return state_dir(_home(root)) / "usage" / "limits"


def _lifted_at(root: Path) -> float:
    return changed_at(_folder(root) / "lifted")


def _notes(root: Path) -> dict[Path, _Note]:
    folder, notes = _folder(root), {}
    for path in (folder / name for name in names_in(folder) if name.endswith(".json")):
        with suppress(OverseerError):  # The eyes write a damaged one anew.
            if note := load_record(path, _Note):
                notes[path] = note
    return notes


def _still_met(note: _Note) -> bool:
    """Say whether a subscription's limit still holds.

    It ends once the model answers that run again, or the Captain lifts it.
    """
    with suppress(OverseerError, OSError):
        if run := runs.load(note.run):
            error = read_state(run).error
            return bool(error and error.retry_at == note.limit.until) and note.limit.met_at > _lifted_at(run.root)
    return True
