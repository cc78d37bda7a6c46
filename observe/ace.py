"""Format an observation for the ACE toolkit's own watcher, within its size limits."""

import hashlib
import json
import re
from typing import Any

from lab.cases import CLOSED
from lab.system.files import MIB
from lab.text import count, one_line
from observe.observation import Observation
from observe.rows import Row, make_row

SECONDS = 8  # Their reader waits for 10, our start-up included.
MAX_ROWS = 500
_MAX_BYTES = MIB * 3 // 4  # The rest is for the row that stands for those left out, and for indentation.
_FIRST = ("source-health", "hitl", "invalid", "pr", "pr-checks", "pr-activity")
_LAST = ("task", "overseer-task")


def ace_document(observation: Observation) -> dict[str, Any]:
    sources = {
        name: {field: one_line(value, 200) for field, value in health.items() if field != "unknown"}
        for name, health in observation.health.items()
    }
    rows, room = sorted(observation.rows, key=_urgency), _MAX_BYTES - len(json.dumps(sources))
    kept = []
    for row in rows[: MAX_ROWS if len(rows) <= MAX_ROWS else MAX_ROWS - 1]:
        event = _event(row)
        room = room - len(json.dumps(event))
        if room < 0:
            break
        kept.append((row, event))
    if rest := rows[len(kept) :]:
        summary = f"{count(len(rest), 'more row')}: run `overseer observe`"
        row = make_row("overflow:rows", "", summary, {}, meaning={row.key: row.revision for row in rest})
        kept.append((row, _event(row)))
    kept.sort(key=lambda pair: pair[0].key)
    return {
        "schema": "ace.hitl.observation/v1",
        "events": [event for row, event in kept if not _settled(row)],
        "settled": [event for row, event in kept if _settled(row)],
        "sources": sources,
    }


def _settled(row: Row) -> bool:
    """Whether ACE should list the row as settled. It never wakes for those, so only closed cases qualify."""
    return row.key.startswith("hitl:") and row.facts["status"] in CLOSED


def _urgency(row: Row) -> tuple[int, bool]:
    kind = row.key.partition(":")[0]
    return 0 if kind in _FIRST else 2 if kind in _LAST else 1, not row.open


def _event(row: Row) -> dict[str, str]:
    kind, _, name = row.key.partition(":")
    return {
        "key": _digest(row.key),
        "revision": _digest(row.revision),
        "id": re.sub(r"[^A-Za-z0-9_-]", "-", name if kind == "hitl" else row.key)[-64:] or kind,
        "type": kind,
        "source_key": row.key,
        "summary": row.summary,
    }


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()
