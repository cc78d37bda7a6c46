"""Claude Code's model calls, their cost and its subscription's limit. No hook carries any of them.

The transcripts have each call's tokens, but no price. The status line is given the running total of Claude's own
prices, which also covers models that are newer than our price list, and calls that are in no transcript.
"""

import json
import math
import os
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime
from typing import Any

from lab.harnesses.claude_words import spoken
from lab.runs import conversation, courier

_FIELDS = {
    "input": "input_tokens",
    "output": "output_tokens",
    "cache_read": "cache_read_input_tokens",
    "cache_write": "cache_creation_input_tokens",
}
_WEIGHTS = {"input": 1, "output": 5, "cache_read": 0.1, "cache_write": 1.25}  # As in Anthropic's prices.
_MATCH_SECONDS = 3


class Costs:
    """Signals each call once the total has grown, with that growth as its price."""

    def __init__(self, run: str, clock: Callable[[], float]) -> None:
        self._run, self._clock = run, clock
        self._total: float | None = None  # None while the next total can only serve as the baseline.
        self._reported = False  # Whether the status line has run at all. A managed policy may forbid it.
        self._model = ""
        self._calls: list[dict[str, Any]] = []
        self._usd = 0.0
        self._due = math.inf

    def begin(self, total: float | None) -> None:
        """Start counting a new conversation, from the total that it brings along if that is known."""
        self.flush()
        self._total = total

    def add_call(self, call: dict[str, Any]) -> None:
        self._calls.append(call)

    def set_total(self, total: float, model: str) -> None:
        if self._total is None:
            self.flush()
        elif total < self._total and not self._reported:  # Claude did not restore the saved total after all.
            self._total = 0
        before = total if self._total is None else self._total
        self._usd += max(total - before, 0)  # Two runs of the status line may overtake each other.
        self._total, self._model, self._reported = max(total, before), model, True

    def tick(self) -> None:
        if (self._calls and self._usd) or self._clock() >= self._due:
            self.flush()
        elif self._calls or self._usd:
            self._due = min(self._due, self._clock() + _MATCH_SECONDS)

    def flush(self) -> None:
        if self._calls and not self._reported:
            self._total = None  # They get list prices, and so must not be paid for again out of a later total.
        calls = self._calls or ([{"id": os.urandom(8).hex(), "model": self._model}] if self._usd else [])
        weights = [sum(call.get(name, 0) * weight for name, weight in _WEIGHTS.items()) or 1 for call in calls]
        for call, weight in zip(calls, weights, strict=True):
            # For another maker's model behind a gateway, Claude only guesses.
            if self._total is not None and "claude" in call["model"].lower():
                courier.signal(self._run, "usage", **call, usd=round(self._usd * weight / sum(weights), 9))
            elif self._calls:
                courier.signal(self._run, "usage", **call)
        self._calls, self._usd, self._due = [], 0, math.inf


def _saved_total(transcript: str) -> float:
    """Claude saves its total when it exits in good order, and a resumed conversation goes on from the last one."""
    total = 0.0
    with suppress(OSError), open(transcript, "rb") as file:
        for line in (line for line in file if b'"cost-state"' in line):
            with suppress(ValueError, KeyError, TypeError):
                total = float(json.loads(line)["totalCostUSD"])
    return total


def _limit_end(entry: dict[str, Any]) -> float | None:
    limits = entry.get("quotaLimits") or {}
    return limits.get("resetsAt") if limits.get("status") == "rejected" else None


def final_limit(transcript: str) -> tuple[str, float] | None:
    """Return the words and the end of the limit that stopped a conversation's last call, if one did."""
    found = None
    with suppress(OSError), open(transcript, "rb") as file:
        for line in (line for line in file if b'"assistant"' in line and (found or b'"quotaLimits"' in line)):
            with suppress(ValueError, LookupError, TypeError, AttributeError):
                entry = json.loads(line)
                if ends := _limit_end(entry):
                    found = entry["message"]["content"][0]["text"], ends
                elif entry["type"] == "assistant" and entry["message"]["model"] != "<synthetic>":
                    found = None
    return found


class Transcripts:
    def __init__(self, run: str, costs: Costs) -> None:
        self._run, self._costs = run, costs
        self._began = time.time()
        self._main = ""
        self._offsets: dict[str, int] = {}
        self._signalled: dict[str, dict[str, int]] = {}
        self._context_limit: int | None = None
        self.resets_at: float | None = None
        """When the limit ends that stopped the last call, if one did."""

    def hook(self, payload: dict[str, Any]) -> None:
        if payload["hook_event_name"] == "SessionStart" and payload.get("transcript_path"):
            self.read()
            self._main = payload["transcript_path"]
            if payload["source"] != "compact":
                self._costs.begin(None if self._offsets else _saved_total(self._main))
            for path in (self._main, *self._subagents()):  # A resumed conversation's past was counted by its own run.
                self._offsets.setdefault(path, os.path.getsize(path) if os.path.exists(path) else 0)
            if payload.get("source") in ("compact", "clear"):
                courier.signal(self._run, "context", context=None)
        limit = (payload.get("context_window") or {}).get("context_window_size")
        if limit and limit != self._context_limit and not payload.get("agent_id"):
            self._context_limit = limit
            courier.signal(self._run, "context", context_limit=limit)

    def read(self) -> None:
        """Take in the calls that are new. Claude may write a turn's last one after it has gone idle."""
        for path in self._subagents():
            self._offsets.setdefault(path, 0)
        for path in self._offsets:
            for line in self._new_lines(path):
                with suppress(ValueError, KeyError, TypeError, AttributeError):  # Most lines are of other shapes.
                    self._take(json.loads(line), main=path == self._main)

    def _subagents(self) -> list[str]:
        folder = f"{self._main.removesuffix('.jsonl')}/subagents"
        if not self._main:
            return []
        return [f"{top}/{name}" for top, _, names in os.walk(folder) for name in names if name.endswith(".jsonl")]

    def _new_lines(self, path: str) -> Iterator[bytes]:
        with suppress(OSError):
            if os.path.getsize(path) <= self._offsets[path]:
                return
            with open(path, "rb") as file:
                file.seek(self._offsets[path])
                for line in file:
                    if not line.endswith(b"\n"):
                        return
                    self._offsets[path] += len(line)
                    if b'"assistant"' in line or b'"user"' in line:
                        yield line

    def _take(self, entry: dict[str, Any], main: bool) -> None:
        # A forked conversation begins with copies of older lines.
        if datetime.fromisoformat(entry["timestamp"]).timestamp() < self._began:
            return
        with suppress(KeyError, TypeError, AttributeError):
            for kind, text in () if entry.get("isMeta") else spoken(entry, main):
                conversation.note(self._run, kind, text)
        if entry["type"] != "assistant":
            return
        if main:
            self.resets_at = _limit_end(entry)
        message = entry["message"]
        if message["model"] == "<synthetic>":  # An error, not a call.
            return
        usage = message["usage"]
        counts = {name: usage.get(theirs) or 0 for name, theirs in _FIELDS.items()}
        context = {"context": sum(counts.values())} if main else {}
        counts["cache_write_1h"] = (usage.get("cache_creation") or {}).get("ephemeral_1h_input_tokens") or 0
        # A call has a line for each block of its reply, and each line has the call's counts so far.
        name, before = message["id"], self._signalled.get(message["id"])
        growth = {field: max(number - before[field], 0) for field, number in counts.items()} if before else counts
        if before and not any(growth.values()):
            return
        self._signalled[name] = {field: max(number, (before or counts)[field]) for field, number in counts.items()}
        name += f"+{sum(counts.values())}" if before else ""
        self._costs.add_call({"id": name, "model": message["model"], **growth, **context})
