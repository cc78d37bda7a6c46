"""Signalling what an agent's model calls used. Agents report it by call, by turn or as a running total."""

import os
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from acp import schema

from lab.agents.ending import USAGE_PENDING
from lab.errors import OverseerError
from lab.runs import courier
from lab.runs.messages import json_objects
from lab.system.records import load_record, save_record
from lab.usage import COUNTS
from lab.usage.prices import Tokens, list_price
from overseer.acp.tokens import Counts, Tally, counts_of


@dataclass(frozen=True)
class _Billed:
    """How much of a conversation's cost has been signalled. It outlives a run, as the conversation does."""

    session: str
    usd: float | None
    tokens: dict[str, int] | None = None
    """The last running total of its tokens."""


class Meter:
    """Signals the tokens and the dollars that an agent reports, each once.

    A turn is priced by the agent's own cost or by the price list, never by both: whichever can price it first.
    """

    def __init__(self, run: Path, session: str, resumed: bool, model: str) -> None:
        self.model = model
        self.turn_tokens = Counts()
        """What the turn under way, or else the last one, has used."""
        self._run, self._session, self._file = run, session, run.parent / "billed.json"
        self._context, self._in_turn, self._reports_calls = 0, False, False
        self._priced_by: Literal["agent", "list"] | None = None
        self._held: list[tuple[str | None, Counts]] = []
        """Tokens, with their model, that wait for the agent to state a cost or to end the turn."""
        before = _Billed(session, None) if resumed else _Billed(session, 0, {})
        with suppress(OverseerError, OSError):
            saved = load_record(self._file, _Billed) if resumed else None
            before = saved if saved and saved.session == session else before
        self._billed = before.usd
        self._tally = Tally(None if before.tokens is None else Counts(before.tokens))

    def begin_turn(self) -> None:
        self._in_turn, self._reports_calls, self._priced_by, self.turn_tokens = True, False, None, Counts()
        with suppress(OSError):
            (self._run / USAGE_PENDING).touch()
        self._save()

    def update(self, update: schema.UsageUpdate) -> None:
        if update.used:
            self._context = update.used
            self._signal("context", context=update.used, context_limit=update.size or None)
        if update.cost and update.cost.currency.upper() == "USD":
            self._count_cost(update.cost.amount)
        if update.cumulative_usage:
            for model, counts in self._tally.add_total(update.cumulative_usage):
                self._count(model, counts)
            self._save()

    def count_call(self, call: schema.TokenUsage) -> None:
        if counts := counts_of(call.usage):
            self._reports_calls = True
            self._count(call.model, self._tally.add_calls(counts))
        elif call.usage.total_tokens:
            self._held.append((call.model, counts))

    def poll(self) -> None:
        """Signal what has been used since the last call, where that can be known during a turn."""

    def end_turn(self, usage: schema.Usage | None, answered: bool, used_tools: bool, cancelled: bool) -> None:
        self._in_turn = False
        self._count_turn(usage, answered, used_tools, cancelled)
        (self._run / USAGE_PENDING).unlink(missing_ok=True)

    def _count_turn(self, usage: schema.Usage | None, answered: bool, used_tools: bool, cancelled: bool) -> None:
        """Calls with no figures, such as the one that a cancel cuts off, count as one unpriced call, never as free."""
        reported_early = bool(self.turn_tokens or self._held)
        if usage and not self._reports_calls:
            self._count(None, self._tally.add_calls(counts_of(usage)))
        self._signal_held()
        whole_input = self.turn_tokens.total() - self.turn_tokens["output"]
        # A turn with tools has several calls, whose inputs add up to more than the context holds.
        only_last_call = used_tools and whole_input <= self._context
        incomplete = self._priced_by != "agent" and not reported_early and (only_last_call or not self.turn_tokens)
        if answered and (incomplete or cancelled):
            self._signal("usage", id=_new_id("unknown"))

    def _count_cost(self, total: float) -> None:
        if total <= 0 or total == self._billed:  # An agent says 0 for a model that it has no price for.
            return
        # A cost that first comes after a turn's end is of tokens that were already signalled, to be priced by the list.
        if self._billed is not None and (self._priced_by == "agent" or (self._in_turn and not self._priced_by)):
            # A total that has fallen was started anew, as some agents do on each launch.
            usd = total - self._billed if total > self._billed else total
            self._signal("usage", id=_new_id("cost"), model=self.model or None, usd=round(usd, 9))
            self._priced_by = "agent"
            self._signal_held()
        self._billed = total
        self._save()

    def _count(self, model: str | None, counts: Counts) -> None:
        if counts:
            self.turn_tokens += counts
            self._held.append((model, counts))
            if self._can_price(model, counts):
                self._signal_held()

    def _can_price(self, model: str | None, counts: Counts) -> bool:
        """Whether there is no reason to wait for a cost that the agent may yet state."""
        if self._priced_by or not self._in_turn:
            return True
        tokens = Tokens(*(counts[name] for name in COUNTS))
        return list_price(model or self.model, tokens, time.time()) is not None

    def _signal_held(self) -> None:
        for model, counts in self._held:
            self._priced_by = self._priced_by or "list"
            usd = 0 if self._priced_by == "agent" else None
            named = {"model": model or self.model or None} if counts else {}
            self._signal("usage", id=_new_id("tokens"), usd=usd, **named, **counts)
        self._held.clear()

    def _save(self) -> None:
        total = self._tally.total
        with suppress(OSError):
            save_record(self._file, _Billed(self._session, self._billed, None if total is None else dict(total)))

    def _signal(self, event: str, **fields: object) -> None:
        with suppress(FileNotFoundError):  # The run's folder was deleted.
            courier.signal(str(self._run), event, **fields)


def _new_id(kind: str) -> str:
    return f"{kind}-{os.urandom(6).hex()}"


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
        if self._counted:
            self._held.clear()
            self.turn_tokens = counts_of(usage) if usage else self.turn_tokens
        else:  # A new version may keep its record elsewhere.
            super()._count_turn(usage, answered, used_tools, cancelled)

    def _can_price(self, model: str | None, counts: Counts) -> bool:
        """Figures that come over the protocol wait for the turn's end, since its record may hold the same calls."""
        return False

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
