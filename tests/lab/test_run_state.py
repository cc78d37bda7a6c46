import json
import os
import subprocess
from dataclasses import replace
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lab.runs import courier
from lab.runs.messages import Sent, json_lines
from lab.system.processes import identify, this_process
from tests.support.replay import replay
from tests.support.world import wait_until

SENT = [Sent("m", "first", at=0, timeout=10)]
ACCEPTED = {"event": "accepted", "message": "m"}


def judge(*events, untaken=(), alive=True, now=1):
    signals = [{"event": event} if isinstance(event, str) else event for event in events]
    state = replay(SENT, signals, untaken, 0, alive, now)
    return state.agent, state.messages["m"].status


@pytest.mark.parametrize(
    ("events", "options", "expected"),
    [
        ([], {"untaken": ["m"], "now": 999}, ("unknown", "waiting")),
        (["ready"], {"now": 9}, ("idle", "waiting")),
        (["ready"], {"now": 10}, ("idle", "failed")),
        (["working", "idle"], {}, ("idle", "waiting")),
        ([{"event": "accepted", "message": "other"}, "working"], {}, ("working", "waiting")),
        ([ACCEPTED], {"now": 999}, ("working", "waiting")),
        ([ACCEPTED, "blocked"], {}, ("blocked", "waiting")),
        ([ACCEPTED, "blocked", "working"], {}, ("working", "confirmed")),
        ([ACCEPTED, "working", "error"], {}, ("idle", "confirmed")),
        ([ACCEPTED, "error", "working"], {}, ("working", "failed")),
        ([ACCEPTED, "idle", "working"], {}, ("working", "failed")),
        ([{"event": "error", "message": "m"}], {}, ("idle", "failed")),
        ([ACCEPTED], {"alive": False}, ("dead", "failed")),
        ([], {"untaken": ["m"], "alive": False}, ("dead", "failed")),
        ([ACCEPTED, "working", "idle"], {"alive": None}, ("unknown", "confirmed")),
        ([ACCEPTED, "working", "idle", "unknown", "novel"], {}, ("unknown", "confirmed")),
    ],
)
def test_what_signals_prove(events, options, expected):
    assert judge(*events, **options) == expected


VALUES = st.recursive(st.none() | st.booleans() | st.integers() | st.text(max_size=5), st.lists, max_leaves=3)
EVENTS = st.sampled_from(["ready", "idle", "working", "blocked", "error", "accepted", "session"]) | VALUES
SIGNALS = st.fixed_dictionaries({"event": EVENTS}, optional=dict.fromkeys(("detail", "id", "retry"), VALUES))


@given(lines=st.lists(SIGNALS.map(lambda signal: json.dumps(signal).encode()) | st.binary(max_size=20)))
def test_no_noise_confirms_a_message_or_breaks_the_reader(world, lines):
    (path := world.folder / "signals.jsonl").write_bytes(b"\n".join(lines))
    assert judge(*json_lines(path))[1] == "waiting"


def test_a_process_is_its_pid_and_its_start():
    me = this_process()
    assert (me.alive(), replace(me, started=me.started - 1).alive()) == (True, False)
    if me.boot:
        assert (replace(me, boot="earlier").alive(), replace(me, namespace="other").alive()) == (False, None)
    with subprocess.Popen(["sleep", "600"]) as child:
        process = identify(child.pid)
        os.kill(child.pid, 9)
        wait_until(lambda: process.alive() is False)  # A zombie, since nobody has waited for it.


def test_a_signal_waits_for_room_on_a_full_disk(world, monkeypatch):
    (signals := world.folder / "signals.jsonl").symlink_to("/dev/full")
    monkeypatch.setattr(courier, "time", SimpleNamespace(sleep=lambda _: signals.unlink()))
    courier.signal(str(world.folder), "idle")
    assert not signals.is_symlink() and json_lines(signals) == [{"event": "idle"}]


def test_a_quiet_inbox_is_listed_once_and_its_next_message_is_found(world, monkeypatch):
    (inbox := world.folder / "inbox").mkdir()
    os.utime(inbox, (1, 1))
    listings, listdir = [], os.listdir
    monkeypatch.setattr(os, "listdir", lambda path: listings.append(path) or listdir(path))
    assert ([courier.take(str(world.folder)) for _ in range(3)], len(listings)) == ([None] * 3, 1)
    for text in ("One", "Two, within the same tick"):
        (inbox / "msg.txt").write_text(text)
        assert (courier.take(str(world.folder)), courier.take(str(world.folder))) == (text, None)
