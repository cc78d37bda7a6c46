"""A fold that goes on from an offset must say what a replay of the whole logs says."""

import tempfile
import time
from pathlib import Path
from unittest import mock

from hypothesis import given, settings
from hypothesis import strategies as st

from lab.runs import fold, messages
from lab.runs.messages import Sent, json_lines
from lab.runs.state import read_state
from observe.ledger import breakers
from tests.support.desk import Desk
from tests.support.replay import replay

KINDS = st.sampled_from(["wake", "carry-on", "first", "send:a", "send:b"])
EVENTS = st.lists(st.sampled_from(["working", "idle", "error", "blocked"]), max_size=3)
TURNS = st.lists(st.tuples(KINDS, st.integers(-1, 20), EVENTS, st.booleans()), max_size=20)


def replayed(run):
    sent = [Sent(**line) for line in json_lines(run.folder / "sent.jsonl")]
    untaken = [path.stem for path in (run.folder / "inbox").iterdir()]
    return replay(sent, json_lines(run.folder / "signals.jsonl"), untaken, 0, True, time.time())


def verdicts(state):
    held = breakers.after_error(state, 0, time.time())
    again = breakers.to_repeat(state), breakers.cut_short(state), held and held.kind == "error"
    return state.agent, state.error, state.first_prompt, state.waiting, again, dict(state.messages)


@settings(max_examples=40, deadline=None)
@given(TURNS)
def test_any_history_folds_to_what_a_replay_gives(turns):
    with tempfile.TemporaryDirectory() as folder, mock.patch.multiple(fold, RECENT=2, _CHECKPOINT_BYTES=0):
        desk, ids = Desk(Path(folder)).launch(), []
        for kind, back, events, restart in turns:
            ids.append(messages.send(desk.run.folder, "Text", kind))
            if back >= 0:  # Mostly a receipt for the newest message, but also one for an old message, or none.
                desk.signal("accepted", message=ids[-1] if back < 15 else ids[back % len(ids)])
            for event in events:
                desk.signal(event, retry=restart)
            assert verdicts(read_state(desk.run)) == verdicts(replayed(desk.run))
            if restart:
                fold.save_checkpoint(desk.run.folder)
                fold._folds.clear()
        assert ids == sorted(ids)


def test_a_long_run_is_read_only_from_its_checkpoint(tmp_path, monkeypatch):
    desk = Desk(tmp_path).launch()
    for _ in range(400):
        messages.send(desk.run.folder, "Text", "wake")
        desk.take()
    read_state(desk.run)
    fold.save_checkpoint(desk.run.folder)
    fold._folds.clear()
    desk.signal("blocked")
    parsed, parse = [], fold.json_objects
    monkeypatch.setattr(fold, "json_objects", lambda data: parsed.append(data) or parse(data))
    state = read_state(desk.run)
    assert (state.agent, state.first_turn, state == read_state(desk.run)) == ("blocked", "confirmed", True)
    assert b"".join(parsed).count(b"\n") == 1
    assert (len(state.recent), len(state.messages)) == (fold.RECENT + 1, 401)


def test_half_lines_rewritten_logs_and_a_damaged_checkpoint_do_not_mislead(tmp_path):
    desk = Desk(tmp_path).launch()
    (desk.run.folder / "folded.json").write_text('{"version": 1, "agent": 7}')
    signals = desk.run.folder / "signals.jsonl"
    for part, agent in (('{"event": "blo', "idle"), ('cked"}', "blocked"), ('\n{"event": "working"}\n', "working")):
        with signals.open("a") as file:
            file.write(part)
        assert read_state(desk.run).agent == agent
    signals.write_text('{"event": "blocked"}\n' * 20)
    assert (read_state(desk.run).agent, read_state(desk.run).first_turn) == ("blocked", "unconfirmed")
