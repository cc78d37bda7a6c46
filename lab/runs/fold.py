"""Folding a run's two logs into its state, from where the last fold stopped, so that a long run costs no more."""

import os
import threading
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from lab.errors import OverseerError
from lab.runs.messages import FIRST, Sent, json_objects
from lab.system.files import read_record, write_record
from lab.text import one_line

AgentState = Literal["unknown", "idle", "working", "blocked", "dead"]

RECENT = 24
"""How many of the newest messages a fold keeps, besides those that still matter. More than any back-off counts."""
_CHECKPOINT = "folded.json"
_CHECKPOINT_BYTES = 64 * 1024
_REMEMBERED_RUNS = 4096
_TAIL_BYTES = 64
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
    retry_at: float | None = None
    """When the limit ends, if the harness said."""
    resumes: bool = False
    """Whether the harness then goes on by itself."""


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

    def failed(self, reason: str) -> "Message":
        """Return it as failed, unless it already has an outcome."""
        return replace(self, status="failed", reason=reason) if self.status == "waiting" else self


@dataclass(frozen=True)
class Position:
    """How far a log has been read. Its inode and last bytes show whether it is still the same log."""

    inode: int = 0
    offset: int = 0
    tail: str = ""


@dataclass
class Fold:
    """What the logs prove by themselves, without the clock, the inbox or the process."""

    agent: AgentState = "unknown"
    detail: str = ""
    messages: dict[str, Message] = field(default_factory=dict)
    turn: list[str] = field(default_factory=list)
    """The messages that the turn under way has accepted."""
    error: TurnError | None = None
    session: str | None = None
    resumed: bool | None = None
    metered: bool = False
    dropped: int = 0
    """How many old messages are left out of `messages`."""
    sent_to: Position = Position()
    signals_to: Position = Position()
    unsaved: int = 0
    """The bytes folded since the last checkpoint."""

    def add(self, sent: Iterable[Sent], signals: Iterable[Mapping[str, Any]]) -> None:
        self.messages |= {entry.id: Message(entry, entry.at + entry.timeout) for entry in sent}
        for signal in signals:
            event = str(signal.get("event"))
            if event in _AFTER:
                self._change_state(event, signal)
            elif event == "usage":
                self.metered = True
            elif event == "session" and isinstance(signal.get("id"), str):
                self.session = signal["id"]
                if self.resumed is None and "resumed" in signal:
                    self.resumed = bool(signal["resumed"])

    def _change_state(self, event: str, signal: Mapping[str, Any]) -> None:
        self.agent, self.detail = _AFTER[event], one_line(str(signal.get("detail") or ""), 1000)
        messages, named = self.messages, str(signal.get("message"))
        if event in ("accepted", "error") and named in messages:
            self.turn = list(dict.fromkeys([*self.turn, named]))
            messages[named] = replace(messages[named], accepted=True)
        if event == "working":
            self.error = None
            messages |= {name: replace(messages[name], status="confirmed", reason="") for name in self.turn}
        elif self.agent == "idle":
            failure = None
            if event == "error":
                self.error = failure = _turn_error(self.detail, signal)
            reason = failure.detail if failure else "the turn ended before the model answered"
            messages |= {name: replace(messages[name].failed(reason), error=failure) for name in self.turn}
            self.turn = []

    def drop_old_messages(self) -> None:
        """Keep the newest, the undecided, the first prompts, and the newest of each kind, which may be repeated."""
        every = list(self.messages.values())
        newest_of_family = {each.sent.kind.partition(":")[0]: each for each in every}
        newest_of_kind = {each.sent.kind: each for each in every}
        needed = [*every[-RECENT:], *newest_of_family.values()]
        needed += [each for each in newest_of_kind.values() if each.error]
        needed += [each for each in every if each.status == "waiting" or each.sent.kind == FIRST]
        kept = {each.sent.id for each in needed}.union(self.turn)
        self.dropped += len(every) - len(kept)
        self.messages = {name: each for name, each in self.messages.items() if name in kept}


def _turn_error(detail: str, signal: Mapping[str, Any]) -> TurnError:
    given = signal.get("retry_at")
    retry_at = float(given) if isinstance(given, int | float) and 1 < given < 10**15 else None
    retry = signal.get("retry") is True or retry_at is not None
    return TurnError(detail or "the turn failed", retry, retry_at, signal.get("resumes") is True)


_folds: dict[Path, Fold] = {}
_folds_lock = threading.Lock()


def folded(folder: Path) -> Fold:
    """Return the fold of a run's logs as they are now. It is shared, so do not change it."""
    fold = _continued(folder, _folds.get(folder) or _checkpoint(folder)) or whole(folder)
    if fold is not _folds.get(folder):
        fold.drop_old_messages()
        _remember(folder, fold)
    return fold


def whole(folder: Path) -> Fold:
    """Fold a run's logs from their start, keeping every message."""
    fold = _continued(folder, Fold())
    assert fold
    return fold


def save_checkpoint(folder: Path) -> None:
    """Store this process's fold if it is far ahead of the stored one, so that other processes start from there."""
    fold = _folds.get(folder)
    if fold and fold.unsaved > _CHECKPOINT_BYTES:
        fold = replace(fold, unsaved=0)
        with suppress(OSError):  # It only saves time.
            write_record(folder / _CHECKPOINT, asdict(fold))
        _remember(folder, fold)


def _remember(folder: Path, fold: Fold) -> None:
    with _folds_lock:
        _folds.pop(folder, None)
        _folds[folder] = fold
        if len(_folds) > _REMEMBERED_RUNS:
            del _folds[next(iter(_folds))]


def _checkpoint(folder: Path) -> Fold:
    with suppress(OverseerError, OSError, ValueError):  # A damaged one only costs a fold from the start.
        record = read_record(folder / _CHECKPOINT)
        if record:
            from pydantic import TypeAdapter

            return TypeAdapter(Fold).validate_python(record)
    return Fold()


def _continued(folder: Path, fold: Fold) -> Fold | None:
    """Return `fold` with the logs' new lines added, or None if the logs must be folded from their start."""
    # Signals first: a message is recorded before it can be named, so none of them names one that is still unread.
    new_signals = _read_after(folder / "signals.jsonl", fold.signals_to)
    new_sent = _read_after(folder / "sent.jsonl", fold.sent_to)
    if not (new_signals and new_sent):
        return None
    (signal_bytes, signals_to), (sent_bytes, sent_to) = new_signals, new_sent
    if not (signal_bytes or sent_bytes):
        return fold
    sent, signals = [Sent(**line) for line in json_objects(sent_bytes)], json_objects(signal_bytes)
    if fold.dropped:
        unknown = {str(signal.get("message")) for signal in signals} - {*fold.messages, *(each.id for each in sent)}
        if any(name.startswith("msg-") for name in unknown):
            return None
    unsaved = fold.unsaved + len(signal_bytes) + len(sent_bytes)
    fold = replace(fold, messages=dict(fold.messages), sent_to=sent_to, signals_to=signals_to, unsaved=unsaved)
    fold.add(sent, signals)
    return fold


def _read_after(path: Path, position: Position) -> tuple[bytes, Position] | None:
    """Return the complete lines after `position` and where they end, or None if the log was cut or replaced."""
    tail = bytes.fromhex(position.tail)
    try:
        with open(path, "rb", buffering=0) as file:
            inode = os.fstat(file.fileno()).st_ino
            file.seek(position.offset - len(tail))
            data = file.read()
    except FileNotFoundError:
        return None if position.offset else (b"", position)
    if position.offset and (inode != position.inode or not data.startswith(tail)):
        return None
    new = data[len(tail) :]
    unended = new.rpartition(b"\n")[2]
    if unended and not json_objects(unended):  # It is still being written.
        new = new.removesuffix(unended)
    return new, Position(inode, position.offset + len(new), (tail + new[-_TAIL_BYTES:])[-_TAIL_BYTES:].hex())
