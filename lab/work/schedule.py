"""When the routines in `routines:` are due. A time that was missed, however often, is due once."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import Path

from lab import membership, state
from lab.roots import is_git_top, is_lab
from lab.settings import Settings


@dataclass(frozen=True)
class _Mark:
    time: str
    """The time of day that was set."""
    at: float
    """When the routine last began by itself, or else when this time was first seen in the settings."""


@dataclass(frozen=True)
class _Marks:
    routines: Mapping[str, _Mark] = field(default_factory=dict)


_MARKS = state.fact("schedule", _Marks)


def scheduled(settings: Settings) -> dict[str, str]:
    """The time of day of each routine that has one. For a lab's project, the lab keeps those of the user's file."""
    times = {name: time for name, time in settings.config.routines if time and time != "off"}
    if not times or is_lab(settings.root):
        return times
    if membership.lab_of(settings.root):
        return {name: time for name, time in times.items() if sets_its_own(settings, name)}
    return times if is_git_top(settings.root) else {}


def sets_its_own(settings: Settings, routine: str) -> bool:
    """Whether the root's own file gives the routine a time, or turns it off."""
    return bool(settings.own and settings.own.get("routines", routine) is not None)


def next_time(time: str, after: float) -> float:
    """The first moment past `after` at which the local clock shows `time`, or has jumped over it."""
    hour, minute = map(int, time.split(":"))
    day = datetime.fromtimestamp(after).replace(hour=hour, minute=minute, second=0, microsecond=0, fold=0)
    return next(moment for days in range(3) if (moment := (day + timedelta(days)).timestamp()) > after)


def due_at(settings: Settings, now: float) -> float:
    """When `advance` next has something to do about the schedule, if only to note that it has changed."""
    times, marks = scheduled(settings), _load(settings.root)
    if times != {name: mark.time for name, mark in marks.items()} or any(_is_ahead(x, now) for x in marks.values()):
        return 0
    return min((next_time(mark.time, mark.at) for mark in marks.values()), default=math.inf)


def due_routines(settings: Settings, now: float) -> list[str]:
    marks = _current(settings, now)
    return [name for name, mark in marks.items() if next_time(mark.time, mark.at) <= now]


def note_schedule(settings: Settings, now: float, begun: str | None = None) -> None:
    """Record a change to the schedule, and that the routine `begun` has had its turn. One `advance` at a time does."""
    marks = {name: _Mark(mark.time, now) if name == begun else mark for name, mark in _current(settings, now).items()}
    if marks != _load(settings.root):
        _MARKS.save(settings.root, "", _Marks(marks))


def _current(settings: Settings, now: float) -> dict[str, _Mark]:
    """A time that is new, or has changed, counts from now."""
    marks = {name: mark for name, mark in _load(settings.root).items() if not _is_ahead(mark, now)}
    return {
        name: marks[name] if name in marks and marks[name].time == time else _Mark(time, now)
        for name, time in scheduled(settings).items()
    }


def _is_ahead(mark: _Mark, now: float) -> bool:
    """After the clock was set back by more than a day, waiting for the old mark would stop the routine."""
    return mark.at > now + 86400


def _load(root: Path) -> Mapping[str, _Mark]:
    return (_MARKS.load(root) or _Marks()).routines
