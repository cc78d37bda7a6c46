"""What a run's signals prove about its agent and about each message sent to it."""

import os
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Literal

from lab.runs import Run
from lab.runs.fold import AgentState, Fold, Message, TurnError, folded, whole
from lab.runs.messages import FIRST

__all__ = ["AgentState", "Message", "RunState", "TurnError", "read_state"]


class _LongHistory(Mapping[str, Message]):
    """All the messages of a long run. The old ones are read only if someone asks for them."""

    def __init__(self, recent: Mapping[str, Message], read_all: Callable[[], Mapping[str, Message]]) -> None:
        self.recent = recent
        self._all = cache(read_all)

    def __getitem__(self, name: str) -> Message:
        return self.recent.get(name) or self._all()[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._all())

    def __len__(self) -> int:
        return len(self._all())

    def __eq__(self, other: object) -> bool:
        return self.recent == other.recent if isinstance(other, _LongHistory) else super().__eq__(other)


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
    """When the agent last signalled or, if it is dead and that was noted, when it ended."""
    metered: bool = False
    """Whether it has signalled any usage."""

    @property
    def recent(self) -> list[Message]:
        """The newest messages and all that still matter, oldest first. Unlike `messages`, cheap in a long run."""
        return list((self.messages.recent if isinstance(self.messages, _LongHistory) else self.messages).values())

    @property
    def first_prompt(self) -> Message | None:
        """The confirmed first prompt, else the newest attempt at one."""
        attempts = [message for message in self.recent if message.sent.kind == FIRST]
        confirmed = [message for message in attempts if message.status == "confirmed"]
        return (confirmed or attempts)[-1] if attempts else None

    @property
    def first_turn(self) -> Literal["confirmed", "failed", "unconfirmed"]:
        prompt = self.first_prompt
        return "unconfirmed" if prompt is None or prompt.status == "waiting" else prompt.status

    @property
    def waiting(self) -> list[Message]:
        return [message for message in self.recent if message.status == "waiting"]


def read_state(run: Run) -> RunState:
    """Read the run's state now. It costs only the log lines that this process, or the eyes, have not yet read."""
    # In this order, so that nothing that happens meanwhile can make a good message look failed.
    alive, now = run.process.alive(), time.time()
    inbox = run.folder / "inbox"
    untaken = {name.removesuffix(".txt") for name in os.listdir(inbox)} if inbox.is_dir() else set()
    taken_by = changed_at(inbox)  # Taking a message deletes it, so none was taken later.
    fold = folded(run.folder)
    state = _judge(fold, untaken, taken_by, alive, now)
    messages = state.messages
    if fold.dropped:
        messages = _LongHistory(messages, lambda: _judge(whole(run.folder), untaken, taken_by, alive, now).messages)
    since = changed_at(run.folder / "signals.jsonl") or run.started_at
    if alive is False:
        since = max(since, noted_end(run))
    return replace(state, messages=messages, since=since)


def note_death(run: Run) -> None:
    """Record that the agent has died just now. Call it only on seeing it go from alive to dead."""
    with suppress(OSError):
        (run.folder / "died").touch(exist_ok=False)


def noted_end(run: Run) -> float:
    """When the agent was seen to die, or else was stopped. 0 if neither is on record."""
    return changed_at(run.folder / "died") or changed_at(run.folder / "stopped")


def _judge(fold: Fold, untaken: Collection[str], taken_by: float, alive: bool | None, now: float) -> RunState:
    """Add to a fold what the process, the inbox and the clock say."""
    messages = dict(fold.messages)
    for name, message in messages.items():
        if message.status != "waiting":
            continue
        if alive is False:
            messages[name] = message.failed("the agent exited")
        elif not (message.accepted or message.sent.in_arguments or name in untaken):
            message = replace(message, due=max(taken_by, message.sent.at) + message.sent.timeout)
            reason = fold.error.detail if fold.error else "it was taken from the inbox, but the harness gave no receipt"
            messages[name] = message.failed(reason) if now >= message.due else message
    agent, detail = fold.agent, fold.detail
    if not alive:
        agent, detail = ("dead", "") if alive is False else ("unknown", "its process cannot be seen from here")
    return RunState(agent, detail, messages, fold.error, fold.session, fold.resumed, metered=fold.metered)


def changed_at(path: Path) -> float:
    """When a file was last written, or 0 if there is none."""
    try:
        return path.stat().st_mtime
    except FileNotFoundError:
        return 0
