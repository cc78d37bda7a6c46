"""Signalling what an agent's model calls used. The protocol gives totals for a turn, which agents count differently."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from acp import schema

from lab.errors import OverseerError
from lab.records import load_record, save_record
from lab.runs import courier
from lab.runs.ending import USAGE_PENDING
from lab.runs.messages import json_objects


@dataclass(frozen=True)
class _Billed:
    """How much of a conversation's cost has been signalled. It outlives a run, as the conversation does."""

    session: str
    usd: float


class Meter:
    """One usage signal for each turn, from the reply to the prompt and the conversation's running cost."""

    def __init__(self, run: Path, session: str, resumed: bool, model: str) -> None:
        self.model = model
        self._run, self._session, self._file = run, session, run.parent / "billed.json"
        self._context, self._in_turn = 0, False
        self._priced = False
        """Whether the agent has stated a cost in this turn."""
        self._billed: float | None = 0
        if resumed:
            self._billed = None
            with suppress(OverseerError, OSError):
                before = load_record(self._file, _Billed)
                self._billed = before.usd if before and before.session == session else None

    def begin_turn(self) -> None:
        self._in_turn, self._priced = True, False
        with suppress(OSError):
            (self._run / USAGE_PENDING).touch()
        if self._billed == 0:
            self._save(0)

    def update(self, update: schema.UsageUpdate) -> None:
        if update.used:
            self._context = update.used
            self._signal("context", context=update.used, context_limit=update.size or None)
        total = update.cost.amount if update.cost and update.cost.currency.upper() == "USD" else 0
        if total <= 0 or total == self._billed:  # An agent says 0 for a model that it has no price for.
            return
        # A cost that comes after a turn's end is of tokens that were already signalled, to be priced by the list.
        if self._billed is not None and (self._in_turn or self._priced):
            # A total that has fallen was started anew, as some agents do on each launch.
            usd = total - self._billed if total > self._billed else total
            self._signal("usage", id=f"cost-{os.urandom(6).hex()}", model=self.model or None, usd=round(usd, 9))
            self._priced = True
        self._save(total)

    def poll(self) -> None:
        """Signal what has been used since the last call, where that can be known during a turn."""

    def end_turn(self, usage: schema.Usage | None, answered: bool, used_tools: bool, cancelled: bool) -> None:
        self._in_turn = False
        self._count_turn(usage, answered, used_tools, cancelled)
        (self._run / USAGE_PENDING).unlink(missing_ok=True)

    def _count_turn(self, usage: schema.Usage | None, answered: bool, used_tools: bool, cancelled: bool) -> None:
        """Calls with no figures, such as the one that a cancel cuts off, count as one unpriced call, never as free."""
        name, counts = f"turn-{os.urandom(6).hex()}", _counts(usage) if usage else {}
        whole_input = sum(counts.values()) - counts.get("output", 0)
        # A turn with tools has several calls, whose inputs add up to more than the context holds.
        only_last_call = used_tools and whole_input <= self._context
        if any(counts.values()):
            self._signal("usage", id=name, model=self.model or None, usd=0 if self._priced else None, **counts)
        incomplete = not self._priced and (only_last_call or not any(counts.values()))
        if answered and (incomplete or cancelled):
            self._signal("usage", id=f"{name}-unknown")

    def _save(self, usd: float) -> None:
        self._billed = usd
        with suppress(OSError):
            save_record(self._file, _Billed(self._session, usd))

    def _signal(self, event: str, **fields: object) -> None:
        with suppress(FileNotFoundError):  # The run's folder was deleted.
            courier.signal(str(self._run), event, **fields)


def _counts(usage: schema.Usage) -> dict[str, int]:
    """The total shows whether the agent counts the cache inside its input, and thoughts inside its output."""
    read, written, thoughts = usage.cached_read_tokens or 0, usage.cached_write_tokens or 0, usage.thought_tokens or 0
    beyond = usage.total_tokens - usage.input_tokens - usage.output_tokens
    cache_apart = beyond >= read + written
    thoughts_apart = beyond - (read + written if cache_apart else 0) >= thoughts
    return {
        "input": usage.input_tokens if cache_apart else max(usage.input_tokens - read - written, 0),
        "output": usage.output_tokens + (thoughts if thoughts_apart else 0),
        "cache_read": read,
        "cache_write": written,
    }


class GeminiMeter(Meter):
    """One signal for each call, from Gemini CLI's own record of the chat.

    Over the protocol it gives nothing until a turn ends, and nothing at all for a turn that is cancelled. A coworker
    does its whole task in one turn.
    """

    def __init__(self, run: Path, session: str, resumed: bool, model: str) -> None:
        super().__init__(run, session, resumed, model)
        self._projects = Path(os.environ.get("GEMINI_CLI_HOME") or Path.home(), ".gemini/tmp")
        self._chats: Path | None = None
        self._offsets: dict[Path, int] = {}
        self._seen = {call["id"] for call in self._new_calls()}  # An earlier run has signalled these.
        self._counted = False

    def begin_turn(self) -> None:
        super().begin_turn()  # Ended in a turn, it would tell the model that its command died, in one more paid call.
        self._counted = False

    def poll(self) -> None:
        for call in self._new_calls():
            if call["id"] not in self._seen:
                self._seen.add(call["id"])
                self._counted = True
                used = {name: number for name, number in call["tokens"].items() if isinstance(number, int)}
                cached, output = used.get("cached", 0), used.get("output", 0) + used.get("thoughts", 0)
                uncached = max(used.get("input", 0) - cached, 0) + used.get("tool", 0)
                if cached or output or uncached:
                    counts = {"input": uncached, "output": output, "cache_read": cached}
                    self._signal("usage", id=call["id"], model=call.get("model"), **counts)
                else:
                    self._signal("usage", id=call["id"])

    def _count_turn(self, usage: schema.Usage | None, answered: bool, used_tools: bool, cancelled: bool) -> None:
        self.poll()
        if not self._counted:  # A new version may keep its record elsewhere.
            super()._count_turn(usage, answered, used_tools, cancelled)

    def _new_calls(self) -> list[dict[str, Any]]:
        pattern = f"session-*-{self._session[:8]}.jsonl"
        self._chats = self._chats or next((file.parent for file in self._projects.glob(f"*/chats/{pattern}")), None)
        if not self._chats:
            return []
        lines = []
        for file in (*self._chats.glob(pattern), *(self._chats / self._session).glob("*.jsonl")):  # And subagents'.
            with suppress(OSError), file.open("rb") as chat:
                offset = self._offsets.get(file, 0)
                chat.seek(offset if offset <= os.fstat(chat.fileno()).st_size else 0)
                whole, newline, unended = chat.read().rpartition(b"\n")
                self._offsets[file] = chat.tell() - len(unended)
                lines += json_objects(whole + newline)
        return [line for line in lines if isinstance(line.get("id"), str) and isinstance(line.get("tokens"), dict)]
