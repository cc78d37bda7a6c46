"""The courier's rules where Claude Code misbehaves or is slow, which the real program cannot be made to show."""

import json
import os
import socket

import pytest

from lab.harnesses.claude_courier import Courier
from lab.runs import messages
from lab.runs.messages import Sent, json_lines
from tests.support.replay import replay
from tests.support.world import write


class Claude:
    """Plays Claude's part towards a courier, on a clock of its own."""

    def __init__(self, folder):
        self.folder, self.now = folder, 0
        self.session, self.address = folder / "sessions/7.json", folder / "claude.sock"
        (folder / "inbox").mkdir()
        self.courier = Courier(str(folder), 7, "", lambda: self.now)
        self.hook("SessionStart", session_id="s", source="startup")
        self.shows("idle")

    def hook(self, name, **fields):
        self.courier.hook({"hook_event_name": name, **fields})
        return self.after(0)

    def shows(self, status):
        write(self.session, json.dumps({"status": status, "messagingSocketPath": str(self.address)}))
        return self.after(0)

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
        yield Claude(world.folder)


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
def test_a_lost_session_file_gives_unknown_and_holds_messages(claude, content):
    claude.session.write_text(content) if content else claude.session.unlink()
    messages.send(claude.folder, "Wake", "wake")
    assert claude.after(10).agent == "unknown" and claude.inbox()
    assert claude.shows("idle").agent == "idle" and not claude.inbox()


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
