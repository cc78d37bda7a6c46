"""Claude Code's courier. Hooks give the receipts, its session file gives the state, and its socket takes messages.

No hook fires on Esc, on a dialog's answer, or for a prompt that a user's hook stops, so hooks alone cannot say
whether Claude is idle. The session file can, but it is undocumented: without it the state is unknown.
"""

import json
import os
import re
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from lab.harnesses.claude_usage import Costs, Transcripts
from lab.runs import courier
from lab.runs.messages import json_lines

HOOKS = ("SessionStart", "UserPromptSubmit", "MessageDisplay", "PreToolUse", "PermissionRequest", "Stop", "StopFailure")
DIAGNOSTICS = "claude-diagnostics.jsonl"
"""Claude's log of event names, codes and timings, in the run's folder. It holds no text of the conversation."""

# Claude introduces each message as coming from another session, which the model would try to write back to.
_SENDER = "(From Overseer, which launched you. Act on this here; there is no session to reply to.)\n"
_INTERRUPT = "(Overseer interrupts this turn, because a budget is spent. Do nothing more.)"
_STATES = {"idle": "idle", "shell": "idle", "busy": "working", "waiting": "blocked"}  # shell: a background command.
_MAY_PASS = re.compile(r"^(rate_limit|overloaded|server_error)\b|^unknown\b.*(timed out|connect|usage limit)", re.I)
_REFUSALS = 3  # A login that has merely expired is renewed after the first.
_FILE_LAG = _HOOK_LAG = 5
_HANDOVER_SECONDS = 2
_TRANSCRIPT_SECONDS = 0.5
_RECEIPT_SECONDS = 30
_DEAF_SECONDS = 300


class Courier:
    def __init__(self, run: str, agent_pid: int, first: str, clock: Callable[[], float] = time.monotonic) -> None:
        """`first` is the id of the prompt in Claude's arguments, if there is one."""
        self._run, self._clock = run, clock
        config = os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude"
        self._session_file = Path(config, "sessions", f"{agent_pid}.json")
        self._diagnostics = Path(run, DIAGNOSTICS)
        self._shown: tuple[str, str] | None = None  # The state and detail that our signals have left; None at first.
        self._file_lags_until = self._file_read_at = 0.0
        self._handed = {first} - {""}  # The messages that Claude has been given and has not accepted.
        self._receipt_due: float | None = None
        self._deaf_until, self._deaf_because = 0.0, ""
        self._turn: list[str] = []  # The messages that this turn has accepted.
        self._answered = self._refused = False
        self._asking_for = ""
        self._busy_at: float | None = None  # When a turn that no hook has ended was last seen under way.
        self._costs = Costs(run, clock)
        self._transcripts, self._transcripts_due = Transcripts(run, self._costs), 0.0
        self._limit_detail = ""  # Of a turn that a limit ended, until the transcript says when the limit ends.
        self._cut_short: list[str] = []  # The messages of that turn, which Claude will take up again by itself.

    def hook(self, payload: dict[str, Any]) -> dict[str, str] | None:
        if "cost" in payload and "workspace" in payload:  # From the status line.
            self._transcripts.read()
            self._costs.set_total(payload["cost"]["total_cost_usd"], payload["model"]["id"])
            return None
        if payload["hook_event_name"] == "UserPromptSubmit" and _INTERRUPT in payload["prompt"]:
            self._busy_at, self._file_lags_until = None, 0
            return {"decision": "block", "reason": "Overseer interrupted this turn, because a budget is spent."}
        self._transcripts.hook(payload)
        self._follow(payload)
        return None

    def _follow(self, payload: dict[str, Any]) -> None:
        match payload["hook_event_name"]:
            case "PermissionRequest":
                self._asking_for = payload["tool_name"]
            case _ if payload.get("agent_id"):
                pass  # A subagent's work says nothing of the main conversation.
            case "SessionStart":
                self._signal("session", id=payload["session_id"], resumed=payload["source"] == "resume")
                if self._shown is None:
                    self._file_read_at = self._clock()
                    self._receipt_due = self._clock() + _RECEIPT_SECONDS if self._handed else None
                    self._signal("ready")
                    self._lead_the_file("idle")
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
                self._signal("error", detail=detail, retry=bool(_MAY_PASS.match(f"{payload['error']} {detail}")))
                if payload["error"] == "rate_limit":
                    self._limit_detail, self._transcripts_due, self._cut_short = detail, 0, self._turn
                self._end_turn()
                self._lead_the_file("idle")

    def tick(self) -> None:
        if self._shown is None:
            return
        now, session = self._clock(), self._session()
        if now >= self._transcripts_due:
            self._transcripts_due = now + _TRANSCRIPT_SECONDS
            self._read_transcripts()
        self._costs.tick()
        if courier.requested(self._run, "interrupt") and session.get("status") == "busy":
            self._interrupt(session["messagingSocketPath"])
        if session:
            self._file_read_at = now
        elif now < self._file_read_at + _FILE_LAG:
            return
        seen = self._judge(session, now)
        if seen[0] == self._shown[0] or seen[0] == "blocked":
            self._file_lags_until = 0
        if now < self._file_lags_until:
            return
        if self._busy_at is not None and seen[0] != "idle":
            self._busy_at = now
        elif self._busy_at is not None and now < self._busy_at + _HOOK_LAG:
            return  # Claude goes idle without waiting for StopFailure, which alone tells a failure from Esc.
        if seen != self._shown:
            self._show(*seen)
        if seen[0] == "working" and not (self._answered or self._refused):
            self._look_for_a_refused_key()
        elif seen[0] == "idle" and self._receipt_due is None and courier.waiting(self._run):
            self._deliver(session["messagingSocketPath"])

    def _read_transcripts(self) -> None:
        self._transcripts.read()
        if self._limit_detail and self._transcripts.resets_at:
            self._signal(
                "error", detail=self._limit_detail, retry=True, retry_at=self._transcripts.resets_at, resumes=True
            )
            self._limit_detail = ""

    def _interrupt(self, address: str) -> None:
        """Cut the reply short with an urgent message. Our own hook then stops that message, so no turn begins."""
        with suppress(OSError), _connected(address) as claude:
            _send(claude, _INTERRUPT, priority="now")

    def _session(self) -> dict[str, Any]:
        with suppress(OSError, ValueError, KeyError, TypeError):
            session: dict[str, Any] = json.loads(self._session_file.read_bytes())
            if session["status"] in _STATES:
                return session
        return {}

    def _judge(self, session: dict[str, Any], now: float) -> tuple[str, str]:
        """The state to show, with its detail. Idle promises that a message would arrive."""
        if not session:
            return "unknown", f"Claude Code does not give its state in {self._session_file}"
        state = _STATES[session["status"]]
        if self._receipt_due is not None and state != "idle":
            self._receipt_due = now + _RECEIPT_SECONDS
        elif self._receipt_due is not None and now >= self._receipt_due:
            self._go_deaf("it ignored a message, as it does when `crossSessionInbound` is set to hold or refuse")
        if state == "blocked":
            dialog = str(session.get("waitingFor") or "a dialog")
            return state, f"{dialog} for {self._asking_for}" if "permission" in dialog and self._asking_for else dialog
        if state == "idle" and now < self._deaf_until:
            return "unknown", f"Claude Code cannot be reached: {self._deaf_because}"
        if state == "idle" and not os.path.exists(session.get("messagingSocketPath") or ""):
            return "unknown", "Claude Code cannot be reached: it has no socket for messages"
        return state, ""

    def _show(self, state: str, detail: str) -> None:
        if self._shown and self._shown[0] == "blocked" != state:
            self._asking_for = ""
        # `working` would confirm the turn's messages, which only the model's answer may do.
        event = "accepted" if state == "working" and not self._answered else state
        self._signal(event, **({"detail": detail} if detail else {}))
        self._shown = state, detail
        if state == "idle":
            self._end_turn()

    def _lead_the_file(self, state: str) -> None:
        """Take a hook's word for the state, and ignore the session file until it has had time to agree."""
        self._shown = state, ""
        self._file_lags_until = self._clock() + _FILE_LAG

    def _accept(self, prompt: str) -> None:
        ours = sorted(name for name in self._handed if name in prompt)
        if ours:
            self._handed -= set(ours)
            self._receipt_due = None
        # When Claude goes on by itself after a limit, its answer is their receipt, and nobody must send them again.
        taken = ours or self._cut_short
        self._signal_accepted(taken)
        self._turn += taken
        self._cut_short, self._limit_detail, self._transcripts.resets_at = [], "", None
        self._answered, self._deaf_until, self._busy_at = False, 0, self._clock()
        self._lead_the_file("working")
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

    def _signal(self, event: str, **fields: object) -> None:
        courier.signal(self._run, event, **fields)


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
