"""The courier's rules where Claude Code misbehaves or is slow, which the real program cannot be made to show."""

import json
import os
import signal
import socket
import time
from datetime import UTC, datetime
from itertools import permutations

import pytest

from lab.harnesses.claude_courier import Courier
from lab.harnesses.claude_status import SOCKET_VARIABLE
from lab.runs import messages
from lab.runs.messages import Sent, json_lines
from tests.support.replay import replay
from tests.support.world import write

RESET = int(time.time()) + 86400


class Claude:
    """Plays Claude's part towards a courier, on a clock of its own."""

    def __init__(self, folder):
        self.folder, self.now = folder, 0
        self.session, self.address = folder / "sessions/7.json", folder / "claude.sock"
        (folder / "inbox").mkdir()
        self.courier = Courier(str(folder), 7, "", lambda: self.now)
        self.transcript, self.signals_sent = folder / "transcript.jsonl", []
        variables = {SOCKET_VARIABLE: str(self.address)}
        self.hook(
            "SessionStart", session_id="s", source="startup", transcript_path=str(self.transcript), variables=variables
        )
        self.courier.hook({"cost": {"total_cost_usd": 0}, "workspace": {}, "model": {"id": "m"}, "version": "9.8.7"})
        self.shows("idle")

    def hook(self, name, **fields):
        self.courier.hook({"hook_event_name": name, **fields})
        return self.after(0)

    def shows(self, status, dialog=None):
        write(
            self.session, json.dumps({"status": status, "waitingFor": dialog, "messagingSocketPath": str(self.address)})
        )
        return self.after(0)

    def fails_at_a_limit(self):
        return self.hook("StopFailure", error="rate_limit", transcript_path=str(self.transcript))

    def opens_a_menu(self):
        return self.shows("waiting", "dialog open")

    def records_the_reset(self):
        message = {"model": "<synthetic>", "content": [{"text": "Weekly limit"}]}
        line = {"type": "assistant", "timestamp": datetime.now(UTC).isoformat(), "message": message}
        write(self.transcript, json.dumps(line | {"quotaLimits": {"status": "rejected", "resetsAt": RESET}}) + "\n")
        return self.after(0.5)

    def after(self, seconds):
        self.now += seconds
        self.courier.tick()
        sent = [Sent(**line) for line in json_lines(self.folder / "sent.jsonl")]
        return replay(sent, json_lines(self.folder / "signals.jsonl"), self.inbox(), 0, True, 0)

    def inbox(self):
        return os.listdir(self.folder / "inbox")

    def begin_a_turn(self):
        name = messages.send(self.folder, "Wake", "wake")
        self.after(0)
        self.hook("UserPromptSubmit", prompt=f"Wake\n\n{name}")
        return name


@pytest.fixture
def claude(world, monkeypatch):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(world.folder))
    monkeypatch.setattr("lab.harnesses.claude_courier._HANDOVER_SECONDS", 0.01)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(world.folder / "claude.sock"))
        listener.listen()
        claude = Claude(world.folder)
        with monkeypatch.context() as patch:  # Its pid is made up.
            patch.setattr(os, "kill", lambda pid, number: claude.signals_sent.append(number))
            yield claude


def test_only_the_main_models_answer_confirms_however_the_session_file_lags(claude):
    name = claude.begin_a_turn()
    assert claude.after(1).agent == "working"
    for status in ("busy", "waiting", "busy"):
        claude.shows(status)
    assert claude.hook("PreToolUse", agent_id="sub").messages[name].status == "waiting"
    assert claude.hook("Stop").messages[name].status == "confirmed"
    assert claude.after(60).agent == "working"
    assert claude.shows("shell").agent == "idle"


def test_a_failure_that_is_told_after_claude_went_idle_keeps_its_cause(claude):
    name = claude.begin_a_turn()
    claude.shows("busy")
    claude.after(60)
    messages.send(claude.folder, "The next", "wake")
    claude.shows("idle")
    assert claude.after(2).messages[name].status == "waiting" and claude.inbox()
    failed = claude.hook("StopFailure", error="overloaded").messages[name]
    assert (failed.reason, failed.error.retry, claude.inbox()) == ("overloaded", True, [])


def test_a_turn_that_no_hook_ends_is_over_a_little_later(claude):
    name = claude.begin_a_turn()
    claude.shows("busy")
    claude.shows("idle")
    state = claude.after(5)
    assert (state.agent, state.messages[name].status) == ("idle", "failed")


@pytest.mark.parametrize("content", [None, "{", "[]", '{"status": "dreaming"}', '{"status": []}'])
def test_without_the_session_file_hooks_give_the_state_and_the_socket(claude, content):
    claude.session.write_text(content) if content else claude.session.unlink()
    assert claude.after(10).agent == "idle"
    name = claude.begin_a_turn()
    assert claude.after(60).agent == "working" and not claude.inbox()
    claude.hook("PreToolUse")
    claude.hook("PermissionRequest", tool_name="Bash")
    assert claude.hook("PreToolUse", agent_id="sub").detail == "permission prompt for Bash"
    assert claude.hook("MessageDisplay").agent == "working"
    state = claude.hook("Stop")
    assert (state.agent, state.messages[name].status) == ("idle", "confirmed")


def test_what_hooks_cannot_make_up_for_names_the_version(claude):
    claude.session.unlink()
    claude.after(10)
    claude.begin_a_turn()
    state = claude.after(700)
    assert state.agent == "unknown" and "Claude Code 9.8.7 does not give its state" in state.detail
    claude.address.unlink()
    assert claude.hook("Stop").detail == "Claude Code 9.8.7 cannot be reached: it has no socket for messages"


@pytest.mark.parametrize("order", list(permutations(["fails_at_a_limit", "opens_a_menu", "records_the_reset"])))
def test_a_limits_menu_is_a_wait_in_any_order_and_the_next_message_restarts_claude(claude, order):
    claude.begin_a_turn()
    claude.shows("busy")
    for step in order:
        state = getattr(claude, step)()
        assert state.agent != "blocked" and (state.error is None or state.error.retry_at)
    state = claude.after(600)
    assert (state.agent, state.error.retry_at, state.error.resumes, claude.signals_sent) == ("idle", RESET, False, [])

    messages.send(claude.folder, "Carry on", "wake")
    for seconds in (0, 1, 10):
        claude.after(seconds)
    assert claude.signals_sent == [signal.SIGTERM, signal.SIGKILL] and claude.inbox()


@pytest.mark.parametrize("shown_by", ["a menu at once", "a menu after the handover", "no receipt"])
def test_a_limit_that_still_stands_after_a_restart_fails_the_message_and_is_a_wait_again(claude, shown_by):
    claude.records_the_reset()
    name = messages.send(claude.folder, "Carry on", "wake")
    claude.courier = Courier(str(claude.folder), 7, clock=lambda: claude.now)
    claude.session.unlink()
    if shown_by != "no receipt":
        claude.opens_a_menu() if shown_by == "a menu at once" else claude.shows("idle")
    resumed = {"source": "resume", "transcript_path": str(claude.transcript)}
    claude.hook("SessionStart", session_id="s", variables={SOCKET_VARIABLE: str(claude.address)}, **resumed)
    if shown_by == "a menu after the handover":
        claude.opens_a_menu()
    claude.after(10)
    state = claude.after(60)
    assert (state.agent, state.error.retry_at, state.messages[name].reason) == ("idle", RESET, "Weekly limit")
    assert not claude.inbox() and not claude.signals_sent


def test_a_limit_with_no_menu_needs_no_restart_and_a_permission_dialog_is_never_cut_off(claude):
    claude.begin_a_turn()
    claude.fails_at_a_limit()
    claude.shows("waiting", "permission prompt")
    assert claude.after(5).agent == "blocked"
    messages.send(claude.folder, "Carry on", "wake")
    state = claude.records_the_reset()
    assert (state.agent, state.error.resumes) == ("blocked", True)
    claude.shows("idle")
    assert not claude.inbox() and not claude.signals_sent


@pytest.mark.parametrize("limited", [False, True])
def test_a_menu_with_no_reset_to_wait_for_awaits_a_person(claude, limited):
    claude.begin_a_turn()
    claude.fails_at_a_limit() if limited else claude.hook("Stop")
    messages.send(claude.folder, "Carry on", "wake")
    claude.opens_a_menu()
    assert claude.after(5).agent == "blocked" and not claude.signals_sent


def test_a_restart_that_stalls_is_not_silent(claude, monkeypatch):
    monkeypatch.setenv("PATH", "")
    claude.courier = Courier(str(claude.folder), 7, clock=lambda: claude.now)
    assert claude.after(10).agent == "idle"
    state = claude.after(60)
    assert state.agent == "unknown" and "not back from a restart" in state.detail


@pytest.mark.parametrize("stale", [False, True])
def test_with_no_live_socket_it_shows_as_unreachable_and_keeps_the_message(claude, stale):
    claude.address.unlink()
    if stale:
        claude.address.touch()
    messages.send(claude.folder, "Wake", "wake")
    claude.after(0)
    assert "cannot be reached" in claude.after(0).detail and claude.inbox()


def test_an_ignored_message_shows_as_unreachable_but_not_for_ever(claude):
    for _ in range(2):
        messages.send(claude.folder, "Wake", "wake")
        claude.after(1)
    assert len(claude.inbox()) == 1
    state = claude.after(30)
    assert state.agent == "unknown" and "crossSessionInbound" in state.detail
    assert claude.after(300).agent == "idle" and not claude.inbox()


@pytest.mark.parametrize(
    ("kind", "text", "retry"),
    [
        ("rate_limit", "You've hit your limit", True),
        ("server_error", "API Error: Connection refused", True),
        ("unknown", "Request timed out", True),
        ("unknown", "API Error: 400", False),
        ("billing_error", "Credit balance is too low", False),
        ("model_not_found", "There's an issue with the selected model", False),
    ],
)
def test_only_a_limit_or_an_outage_may_be_tried_again(claude, kind, text, retry):
    name = claude.begin_a_turn()
    claude.shows("busy")
    state = claude.hook("StopFailure", error=kind, last_assistant_message=text)
    assert (state.agent, state.messages[name].reason, state.error.retry) == ("idle", text, retry)
