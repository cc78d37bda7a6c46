"""What a run's signals prove about its agent and about each message sent to it."""

import os
import time
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from lab.runs import Run
from lab.runs.messages import FIRST, Sent, json_lines
from lab.text import one_line

AgentState = Literal["unknown", "idle", "working", "blocked", "dead"]

_AFTER: Mapping[str, AgentState] = {
    "ready": "idle",
    "idle": "idle",
    "error": "idle",
    "accepted": "working",
    "working": "working",
    "blocked": "blocked",
    "unknown": "unknown",
}


@dataclass(frozen=True)
class TurnError:
    detail: str
    retry: bool = False
    """A limit or an outage, which may pass by itself."""


@dataclass(frozen=True)
class Message:
    sent: Sent
    due: float
    """When to stop waiting for its receipt."""
    status: Literal["waiting", "confirmed", "failed"] = "waiting"
    accepted: bool = False
    reason: str = ""
    """Why it failed."""
    error: TurnError | None = None
    """The error that ended its turn, before or after the model first answered."""


@dataclass(frozen=True)
class RunState:
    agent: AgentState
    detail: str
    """The dialog when blocked; what was lost when unknown."""
    messages: Mapping[str, Message]
    error: TurnError | None
    """How the last turn failed, until another is answered."""
    session: str | None
    """The harness's name for the conversation, by which it can be resumed."""
    resumed: bool | None
    """Whether the harness found the conversation that it was asked to resume, if it said."""
    since: float = 0
    """When the agent last signalled."""

    @property
    def first_prompt(self) -> Message | None:
        """The confirmed first prompt, else the newest attempt at one."""
        attempts = [message for message in self.messages.values() if message.sent.kind == FIRST]
        confirmed = [message for message in attempts if message.status == "confirmed"]
        return (confirmed or attempts)[-1] if attempts else None

    @property
    def first_turn(self) -> Literal["confirmed", "failed", "unconfirmed"]:
        prompt = self.first_prompt
        return "unconfirmed" if prompt is None or prompt.status == "waiting" else prompt.status

    @property
    def waiting(self) -> list[Message]:
        return [message for message in self.messages.values() if message.status == "waiting"]


def read_state(run: Run) -> RunState:
    # In this order, so that nothing that happens meanwhile can make a good message look failed.
    alive, now = run.process.alive(), time.time()
    sent = [Sent(**line) for line in json_lines(run.folder / "sent.jsonl")]
    inbox = run.folder / "inbox"
    untaken = {name.removesuffix(".txt") for name in os.listdir(inbox)} if inbox.is_dir() else set()
    signals = run.folder / "signals.jsonl"
    # Taking a message deletes it, so none was taken later than the inbox last changed.
    state = replay(sent, json_lines(signals), untaken, _changed_at(inbox), alive, now)
    return replace(state, since=_changed_at(signals) or run.started_at)


def replay(
    sent: Iterable[Sent],
    signals: Iterable[Mapping[str, Any]],
    untaken: Collection[str],
    taken_by: float,
    alive: bool | None,
    now: float,
) -> RunState:
    messages = {entry.id: Message(entry, entry.at + entry.timeout) for entry in sent}
    agent: AgentState = "unknown"
    detail = ""
    error = session = resumed = None
    turn: set[str] = set()  # The messages that the turn under way has accepted.

    for signal in signals:
        event = str(signal.get("event"))
        if event == "session" and isinstance(signal.get("id"), str):
            session = signal["id"]
            resumed = bool(signal["resumed"]) if resumed is None and "resumed" in signal else resumed
        if event not in _AFTER:
            continue
        agent, detail = _AFTER[event], one_line(str(signal.get("detail") or ""), 1000)
        if event in ("accepted", "error") and (named := str(signal.get("message"))) in messages:
            turn.add(named)
            messages[named] = replace(messages[named], accepted=True)
        if event == "working":
            error = None
            messages |= {name: replace(messages[name], status="confirmed", reason="") for name in turn}
        elif agent == "idle":
            failure = None
            if event == "error":
                error = failure = TurnError(detail or "the turn failed", signal.get("retry") is True)
            reason = failure.detail if failure else "the turn ended before the model answered"
            messages |= {name: replace(_fail(messages[name], reason), error=failure) for name in turn}
            turn.clear()

    for name, message in messages.items():
        if message.status != "waiting":
            continue
        if alive is False:
            messages[name] = _fail(message, "the agent exited")
        elif not (message.accepted or message.sent.in_arguments or name in untaken):
            message = replace(message, due=max(taken_by, message.sent.at) + message.sent.timeout)
            reason = error.detail if error else "it was taken from the inbox, but the harness gave no receipt"
            messages[name] = _fail(message, reason) if now >= message.due else message
    if not alive:
        agent, detail = ("dead", "") if alive is False else ("unknown", "its process cannot be seen from here")
    return RunState(agent, detail, messages, error, session, resumed)


def _fail(message: Message, reason: str) -> Message:
    return replace(message, status="failed", reason=reason) if message.status == "waiting" else message


def _changed_at(path: Path) -> float:
    try:
        return path.stat().st_mtime
    except FileNotFoundError:
        return 0
