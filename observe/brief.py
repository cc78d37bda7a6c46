"""An observation cut to what an agent needs first: open work, most urgent first, and a count of the rest."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from lab.cases import CLOSED
from lab.tasks.task import PRIORITIES
from lab.text import one_line
from observe.rows import Row

SCHEMA = "overseer.brief/v1"
MAX_BYTES = 4000

_FIRST_OF_A_KIND = 5
"""This many rows of each kind get a place before any kind gets more, so that 500 broken files hide no task."""
_ORDER = ("source-health", "hitl", "deadline", "coworker", "shipment", "assignment", "invalid", "session", "queue")
_LAST = ("task", "overseer-task")
_UNDER_WAY = {"coworker": ("status", ("ended",)), "shipment": ("stage", ("done", "cancelled"))}
_TASK_STATUSES = ("in-progress", "blocked", "pending")
_READY_NAMED = 5
_LONGEST_FACT = 300


@dataclass(frozen=True)
class Brief:
    rows: list[dict[str, Any]]
    more_open: Mapping[str, int]
    """The rows of each kind that matter now, but did not fit."""
    other: Mapping[str, int]
    """The rows of each kind that are finished or need nothing."""

    def as_json(self) -> str:
        return _dump({"schema": SCHEMA, "rows": self.rows, "more_open": self.more_open, "other": self.other})

    def as_text(self) -> str:
        """Render the view as text. It is never longer than the JSON, by which the size is judged."""
        lines = ["  ".join(_cell(name, value) for name, value in row.items()) for row in self.rows] or ["Nothing open."]
        for heading, counts in (("More open", self.more_open), ("Other", self.other)):
            if counts:
                lines.append(f"{heading}: " + ", ".join(f"{number} {kind}" for kind, number in counts.items()))
        return "\n".join(lines)


def brief(rows: Sequence[Row], pending: bool = False) -> Brief:
    """Choose the rows that fit the brief view.

    `pending` rows are all wanted, open or not, and keep the revision that acknowledges them.
    """
    wanted = sorted((row for row in rows if pending or _matters(row)), key=_urgency)
    wanted_kinds = Counter(map(_kind, wanted))
    other = dict(Counter(map(_kind, rows)) - wanted_kinds)
    room = MAX_BYTES - len(Brief([], wanted_kinds, other).as_json().encode()) - len("\n")

    seen: Counter[str] = Counter()
    first: list[int] = []
    later: list[int] = []
    for index, row in enumerate(wanted):
        seen[_kind(row)] += 1
        (first if seen[_kind(row)] <= _FIRST_OF_A_KIND else later).append(index)

    kept: dict[int, dict[str, Any]] = {}
    full: set[str] = set()  # Once a row does not fit, no less urgent one of its kind takes its place.
    for index in first + later:
        row = wanted[index]
        if _kind(row) in full:
            continue
        entry = _entry(row, pending)
        size = len(_dump(entry).encode()) + len(",")
        if size > room:
            full.add(_kind(row))
        else:
            kept[index] = entry
            room -= size
    more_open = wanted_kinds - Counter(_kind(wanted[index]) for index in kept)
    return Brief([kept[index] for index in sorted(kept)], dict(more_open), other)


def _kind(row: Row) -> str:
    return row.key.partition(":")[0]


def _matters(row: Row) -> bool:
    kind = _kind(row)
    if kind in _UNDER_WAY:
        fact, endings = _UNDER_WAY[kind]
        return row.open or row.facts.get(fact) not in endings
    if kind == "hitl":  # An answer matters until it is applied.
        return row.open or (row.facts.get("status") not in CLOSED and bool(row.facts.get("answer")))
    return row.open or kind in ("queue", "session")


def _urgency(row: Row) -> tuple[int, bool, int, int, str]:
    kind = _kind(row)
    place = _rank(kind, _ORDER) + (1 + _LAST.index(kind) if kind in _LAST else 0)
    status, priority = row.facts.get("status"), row.facts.get("priority")
    urgent = _rank(priority if priority in PRIORITIES else "medium", PRIORITIES)
    return place, not row.open, _rank(status, _TASK_STATUSES), urgent, row.key


def _rank(value: object, order: Sequence[str]) -> int:
    return order.index(value) if value in order else len(order)


def _entry(row: Row, with_revision: bool) -> dict[str, Any]:
    entry: dict[str, Any] = {"key": one_line(row.key, _LONGEST_FACT)}
    if with_revision:
        entry["revision"] = row.revision
    entry["summary"] = one_line(row.summary, 80 if _kind(row) in _LAST else 160)
    for name in ("next", "url"):  # Whole or not at all: half a command or link is worse than none.
        value = row.facts.get(name)
        if isinstance(value, str) and value and len(value) <= _LONGEST_FACT:
            entry[name] = one_line(value)
    if row.key == "queue" and row.facts.get("ready"):
        entry["ready"] = [one_line(task, 80) for task in row.facts["ready"][:_READY_NAMED]]
        entry["dispatch"] = row.facts.get("dispatch")
    return entry


def _cell(name: str, value: object) -> str:
    text = " ".join(value) if isinstance(value, list) else str(value)
    return text if name in ("key", "revision", "summary") else f"{name}: {text}"


def _dump(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
