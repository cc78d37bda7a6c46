"""Claude Code's courier. Hooks give the receipts, `claude_status` gives the state, and its socket takes messages.

At a subscription's limit Claude may open a menu that only a key closes, and it reads no message meanwhile. That menu
counts as part of the wait: the next message restarts Claude in the same conversation, and is then delivered.
"""

import json
import os
import re
import signal
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from lab.harnesses import supervisor
from lab.harnesses.claude_status import LAG, Status, StatusReader
from lab.harnesses.claude_usage import Costs, Transcripts, final_limit
from lab.runs import courier
from lab.runs.messages import json_lines

HOOKS = ("SessionStart", "UserPromptSubmit", "MessageDisplay", "PreToolUse", "PermissionRequest", "Stop", "StopFailure")
AFTER_A_TOOL = ("PostToolUse", "PostToolUseFailure")
"""More hooks for a coworker, whose answer Claude adds to the tool's result."""
DIAGNOSTICS = "claude-diagnostics.jsonl"
"""Claude's log of event names, codes and timings, in the run's folder. It holds no text of the conversation."""

# Claude introduces each message as coming from another session, which the model would try to write back to.
_SENDER = "(From Overseer, which launched you. Act on this here; there is no session to reply to.)\n"
_INTERRUPT = "(Overseer interrupts this turn, because a budget is spent. Do nothing more.)"
_MAY_PASS = re.compile(r"^(rate_limit|overloaded|server_error)\b|^unknown\b.*(timed out|connect|usage limit)", re.I)
_REFUSALS = 3  # A login that has merely expired is renewed after the first.
_HANDOVER_SECONDS = 2
_TRANSCRIPT_SECONDS = 0.5
_RECEIPT_SECONDS = 30
_DEAF_SECONDS = 300
_EXIT_SECONDS = 10
_RESTART_SECONDS = 60


@dataclass
class _Limit:
    """The limit that ended the last turn."""

    detail: str
    cut_short: list[str]
    """The messages of that turn, which Claude may take up again by itself."""
    ends: float | None = None
    tell_by: float | None = None
    """Until then the failure waits for the transcript to give `ends`, without which it would look like an outage."""
    inherited: bool = False
    """An earlier process met it, and nothing has yet shown that it still stands."""
    had_menu: bool = False
    signalled: tuple[float, bool] | None = None
    """Its `retry_at` and `resumes`, as last signalled."""


class Courier:
    def __init__(
        self, run: str, agent_pid: int, first: str | None = None, clock: Callable[[], float] = time.monotonic
    ) -> None:
        """`first` is the id of the prompt in Claude's arguments: empty if there is none, and None after a restart."""
        self._run, self._agent_pid, self._clock = run, agent_pid, clock
        self._signal = partial(courier.signal, run)
        self._status, self._conversation = StatusReader(agent_pid, clock), ""
        self._start_due = clock() + _RESTART_SECONDS if first is None else None
        self._exit_due: float | None = None  # Set once Claude has been told to exit, for a restart.
        self._diagnostics = Path(run, DIAGNOSTICS)
        self._shown: tuple[str, str] | None = None  # The state and detail that our signals have left; None at first.
        self._file_lags_until = 0.0
        self._handed = {first} if first else set()  # The messages that Claude has been given and has not accepted.
        self._receipt_due: float | None = None
        self._deaf_until, self._deaf_because = 0.0, ""
        self._turn: list[str] = []  # The messages that this turn has accepted.
        self._answered = self._refused = False
        self._busy_at: float | None = None  # When a turn that no hook has ended was last seen under way.
        self._costs = Costs(run, clock)
        self._transcripts, self._transcripts_due = Transcripts(run, self._costs), 0.0
        self._limit: _Limit | None = None

    def hook(self, payload: dict[str, Any]) -> dict[str, Any] | None:
        if "cost" in payload and "workspace" in payload:  # From the status line.
            self._status.version = payload.get("version") or self._status.version
            self._transcripts.read()
            self._costs.set_total(payload["cost"]["total_cost_usd"], payload["model"]["id"])
            return None
        if payload["hook_event_name"] == "UserPromptSubmit" and _INTERRUPT in payload["prompt"]:
            self._busy_at, self._file_lags_until = None, 0
            self._status.interrupted()
            return {"decision": "block", "reason": "Overseer interrupted this turn, because a budget is spent."}
        if payload["hook_event_name"] in AFTER_A_TOOL:
            return None if payload.get("agent_id") else self._steer(payload["hook_event_name"])
        self._status.hook(payload)
        self._transcripts.hook(payload)
        self._follow(payload)
        return None

    def _steer(self, event: str) -> dict[str, Any] | None:
        if (text := courier.take_midway(self._run)) is None:
            return None
        self._turn.append(courier.message_id(text))
        self._signal_accepted(self._turn[-1:])
        self._answered = False
        return {"hookSpecificOutput": {"hookEventName": event, "additionalContext": _SENDER + text}}

    def _follow(self, payload: dict[str, Any]) -> None:
        match payload["hook_event_name"]:
            case _ if payload.get("agent_id"):
                pass  # A subagent's work says nothing of the main conversation.
            case "SessionStart":
                self._conversation = payload["session_id"]
                self._signal("session", id=self._conversation, resumed=payload["source"] == "resume")
                if self._shown is None:
                    self._receipt_due = self._clock() + _RECEIPT_SECONDS if self._handed else None
                    if final := final_limit(payload.get("transcript_path") or ""):
                        self._limit = _Limit(final[0], [], ends=final[1], inherited=True)
                    self._signal("ready")
                    self._trust_the_hook("idle")
            case "UserPromptSubmit":
                self._accept(payload["prompt"])
            case "MessageDisplay" | "PreToolUse":
                self._answer()
            case "Stop":
                self._answer()
                self._busy_at = None
                self._file_lags_until = 0  # Not idle yet: a user's hook or a queued prompt may carry the turn on.
            case "StopFailure":
                detail = payload.get("last_assistant_message") or payload["error"]
                if payload["error"] == "rate_limit" and payload.get("transcript_path"):
                    self._limit, self._transcripts_due = _Limit(detail, self._turn, tell_by=self._clock() + LAG), 0
                else:
                    self._signal("error", detail=detail, retry=bool(_MAY_PASS.match(f"{payload['error']} {detail}")))
                self._end_turn()
                self._trust_the_hook("idle")

    def tick(self) -> None:
        now = self._clock()
        if self._exit_due is not None:
            if now >= self._exit_due:
                os.kill(self._agent_pid, signal.SIGKILL)
            return
        if self._shown is None:
            if self._start_due is not None and now >= self._start_due:
                self._start_due = None
                self._signal("unknown", detail=f"{self._status.program()} is not back from a restart after its limit")
            return
        if now >= self._transcripts_due:
            self._transcripts_due = now + _TRANSCRIPT_SECONDS
            self._transcripts.read()
        self._costs.tick()
        if self._awaits_the_limits_end(now) or not (status := self._status.read()):
            return
        if courier.requested(self._run, "interrupt") and status.state == "working":
            self._interrupt(status.address)
        held = self._follow_the_limit(status, now)
        seen = ("idle", "") if held else self._judge(status, now)
        if not self._is_settled(seen[0], status, now):
            return
        if seen != self._shown:
            self._show(*seen)
        if seen[0] == "working" and not (self._answered or self._refused):
            self._look_for_a_refused_key()
        elif seen[0] == "idle" and self._receipt_due is None and courier.waiting(self._run):
            if held:
                self._restart()
            else:
                self._deliver(status.address)

    def _is_settled(self, state: str, status: Status, now: float) -> bool:
        """Whether to believe this state, or to give the hooks and the session file time to agree."""
        if state == "blocked" or (self._shown and state == self._shown[0]):
            self._file_lags_until = 0
        if now < self._file_lags_until:
            return False
        if self._busy_at is not None and (state == "idle" or status.at_menu):
            # Claude does not wait for StopFailure, which alone tells a failure from Esc, or a limit's menu from others.
            return now >= self._busy_at + LAG
        if self._busy_at is not None:
            self._busy_at = now
        return True

    def _awaits_the_limits_end(self, now: float) -> bool:
        """Whether to wait on for the transcript to say when a limit ends. If it does not, signal a plain error."""
        if not (limit := self._limit):
            return False
        limit.ends = self._transcripts.resets_at or limit.ends
        if limit.ends:
            limit.tell_by = None
        elif limit.tell_by is not None and now >= limit.tell_by:
            limit.tell_by = None
            self._signal("error", detail=limit.detail, retry=True)
        return limit.tell_by is not None

    def _follow_the_limit(self, status: Status, now: float) -> bool:
        """Signal when the limit ends, once that is known. Return whether its menu may be keeping messages out."""
        limit = self._limit
        if not (limit and limit.ends):
            return False  # With no end to wait for, as when credits are used up, a menu does need a person.
        may_hide_menu = status.state == "idle" and not status.from_file  # No hook tells of one.
        if limit.inherited:
            ignored = self._receipt_due is not None and now >= self._receipt_due
            if not (status.at_menu or (may_hide_menu and ignored)):
                return False
            self._fail_the_next_message()
            limit.inherited = False
        limit.had_menu |= status.at_menu
        if limit.signalled != (limit.ends, not limit.had_menu):
            limit.signalled = limit.ends, not limit.had_menu
            self._costs.flush()  # Any later signal would date the limit anew, and undo an `eyes resume`.
            self._signal("error", detail=limit.detail, retry=True, retry_at=limit.ends, resumes=not limit.had_menu)
            self._shown = "idle", ""  # As any error leaves it, so another state must be signalled again.
        return status.at_menu or may_hide_menu

    def _fail_the_next_message(self) -> None:
        """Put it in the turn that the limit's error ends, so that it is sent again when the limit is over.

        A resumed Claude asks about its quota as it starts, and reopens the menu ahead of any prompt.
        """
        text = None if self._handed else courier.take(self._run)
        self._signal_accepted([courier.message_id(text)] if text else sorted(self._handed))
        self._receipt_due = None

    def _restart(self) -> None:
        """The message stays in the inbox, for the courier of the next process."""
        supervisor.restart(self._run, self._agent_pid, ["--resume", self._conversation])
        self._exit_due = self._clock() + _EXIT_SECONDS

    def _interrupt(self, address: str) -> None:
        """Cut the reply short with an urgent message. Our own hook then stops that message, so no turn begins."""
        with suppress(OSError), _connected(address) as claude:
            _send(claude, _INTERRUPT, priority="now")

    def _judge(self, status: Status, now: float) -> tuple[str, str]:
        """The state to show, with its detail. Idle promises that a message would arrive."""
        if self._receipt_due is not None and status.state != "idle":
            self._receipt_due = now + _RECEIPT_SECONDS
        elif self._receipt_due is not None and now >= self._receipt_due:
            self._go_deaf("it ignored a message, as it does when `crossSessionInbound` is set to hold or refuse")
        if status.state == "idle" and now < self._deaf_until:
            return "unknown", f"{self._status.program()} cannot be reached: {self._deaf_because}"
        if status.state == "idle" and not os.path.exists(status.address):
            return "unknown", f"{self._status.program()} cannot be reached: it has no socket for messages"
        return status.state, status.detail

    def _show(self, state: str, detail: str) -> None:
        # `working` would confirm the turn's messages, which only the model's answer may do.
        event = "accepted" if state == "working" and not self._answered else state
        self._signal(event, **({"detail": detail} if detail else {}))
        self._shown = state, detail
        if state == "idle":
            self._end_turn()

    def _trust_the_hook(self, state: str) -> None:
        """Take a hook's word for the state, and ignore the session file until it has had time to agree."""
        self._shown = state, ""
        self._file_lags_until = self._clock() + LAG

    def _accept(self, prompt: str) -> None:
        ours = sorted(name for name in self._handed if name in prompt)
        if ours:
            self._handed -= set(ours)
            self._receipt_due = None
        # When Claude goes on by itself after a limit, its answer is their receipt, and nobody must send them again.
        taken = ours or (self._limit.cut_short if self._limit else [])
        self._signal_accepted(taken)
        self._turn += taken
        self._limit = self._transcripts.resets_at = None
        self._answered, self._deaf_until, self._busy_at = False, 0, self._clock()
        self._trust_the_hook("working")
        self._diagnostics.write_bytes(b"")

    def _answer(self) -> None:
        if self._answered:
            return
        if self._refused:  # One of Claude's retries got through after all.
            self._signal_accepted(self._turn)
        self._signal("working")
        self._answered, self._refused, self._shown = True, False, ("working", "")

    def _end_turn(self) -> None:
        self._turn, self._answered, self._refused, self._busy_at = [], False, False, None
        self._diagnostics.write_bytes(b"")

    def _look_for_a_refused_key(self) -> None:
        """Claude retries a 401 for three minutes, like an outage, before any hook tells of it."""
        for entry in json_lines(self._diagnostics):
            match entry:
                case {"event": "cli_api_retry", "data": {"response": {"status": 401}, "attempt": int(attempt)}} if (
                    attempt >= _REFUSALS
                ):
                    self._signal("error", detail="the API refused its key or login (401), and Claude is still retrying")
                    self._signal("accepted")  # Not idle: a prompt sent again now could be answered twice.
                    self._refused = True
                    return

    def _deliver(self, address: str) -> None:
        try:
            with _connected(address) as claude:  # First, so that a message which cannot be sent stays in the inbox.
                if (text := courier.take(self._run)) is None:
                    return
                self._handed.add(courier.message_id(text))
                self._receipt_due = self._clock() + _RECEIPT_SECONDS
                _send(claude, _SENDER + text)
        except OSError as error:
            self._go_deaf(f"its socket for messages failed: {error.strerror or error}")

    def _go_deaf(self, because: str) -> None:
        """Report the agent's state as unknown for a while. It must end, since nothing is sent to such an agent."""
        self._receipt_due, self._deaf_until, self._deaf_because = None, self._clock() + _DEAF_SECONDS, because

    def _signal_accepted(self, messages: list[str]) -> None:
        for fields in [{"message": name} for name in messages] or [{}]:
            self._signal("accepted", **fields)


@contextmanager
def _connected(address: str) -> Iterator[socket.socket]:
    with socket.socket(socket.AF_UNIX) as claude:
        claude.settimeout(_HANDOVER_SECONDS)
        claude.connect(address)
        yield claude


def _send(claude: socket.socket, text: str, **options: str) -> None:
    line = {"type": "user", **options, "message": {"role": "user", "content": text}}
    claude.sendall(json.dumps(line).encode() + b"\n")
    claude.shutdown(socket.SHUT_WR)
    with suppress(TimeoutError):
        claude.recv(1)  # In bypass mode it heeds only its own children, so let it see who is calling.
