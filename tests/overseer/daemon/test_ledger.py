import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule

from lab.errors import OverseerError
from lab.runs import courier, messages
from observe.ledger import journal
from observe.ledger import rows as ledger
from observe.ledger.database import use
from observe.ledger.pending import is_known, note_written
from observe.ledger.rows import GONE
from observe.reading import Fault
from overseer.eyes.acks import acknowledge_wake
from tests.support.desk import Desk, row
from tests.support.eyes import named

KEYS, VALUES = st.sampled_from(["task:a", "task:b"]), st.sampled_from(["A", "B", None])
LATER = 1000  # Past any back-off.


def revision_of(key, value):
    return row(key, value).revision if value else GONE


class Eyes(RuleBasedStateMachine):
    """The model keeps only what the world is and what the agent has learnt of it.

    The eyes keep nothing in memory between visits, so each step is also a restart of theirs.
    """

    @initialize(first=st.dictionaries(KEYS, st.just("A")))
    def arm(self, first):
        self.desk = Desk(Path(tempfile.mkdtemp()), max_wakes_per_hour=1000).launch()
        self.world, self.down = first, False
        self.seen = {}  # The last revision of each key that a healthy look gave, with the count of its transitions.
        self.sent = None  # What `seen` was when the waiting wake was sent.
        self.heard = set()  # The transitions that this run was woken for.
        self.learnt = {}  # The newest transition of each key that the agent was told of or acknowledged.
        self.acked = set()
        self.wakes = []
        self.look()

    @rule(key=KEYS, value=VALUES, look=st.booleans())
    def edit(self, key, value, look):
        self.world[key] = value
        if look:
            self.look()

    @rule(down=st.booleans())
    def outage(self, down):
        self.down = down
        self.look()

    @rule()
    def look(self):
        if self.down:
            self.desk.see(fault=Fault("io", "down"))
            return
        self.desk.see(*(row(key, value) for key, value in self.world.items() if value))
        for key, value in self.world.items():
            count, before = self.seen.get(key, (0, GONE))
            self.seen[key] = count + (revision_of(key, value) != before), revision_of(key, value)

    @rule(killed=st.sampled_from([None, None, "append_line", "deliver"]))
    def visit(self, killed):
        before = len(messages.json_lines(self.desk.run.folder / "sent.jsonl"))
        with suppress(InterruptedError):
            if killed:
                with mock.patch.object(messages, killed, side_effect=InterruptedError):
                    self.desk.visit(LATER)
            else:
                self.desk.visit(LATER)
        if len(messages.json_lines(self.desk.run.folder / "sent.jsonl")) > before:
            assert self.sent is None, "a waiting wake was piled upon"
            self.sent = dict(self.seen)

    @rule(answered=st.booleans())
    def turn(self, answered):
        if not (text := self.desk.take(*(() if answered else ("idle",)))):
            return
        sent, self.sent = self.sent, None
        if answered:
            told = {key: sent[key] for key in named(text)}
            assert named(text) == {key: revision for key, (_, revision) in told.items()}
            assert not self.heard & told.items(), "a transition woke a run twice"
            self.heard |= told.items()
            self.learn(told)
            self.wakes.append((courier.message_id(text), told))

    @precondition(lambda self: self.wakes)
    @rule(data=st.data())
    def ack_any_earlier_wake(self, data):
        wake_id, told = data.draw(st.sampled_from(self.wakes))
        acknowledge_wake(self.desk.root, self.desk.seat, wake_id)
        self.acked |= {(key, each) for key, each in told.items() if each == self.learnt[key]}

    @rule(key=KEYS)
    def ack_what_observe_shows(self, key):
        count, revision = self.seen.get(key, (0, GONE))
        if count:
            seat = self.desk.seat
            use(
                self.desk.root,
                lambda db: ledger.acknowledge(db, seat, key, revision, ledger.number_of(db, seat, key, revision)),
            )
            self.learn({key: self.seen[key]})
            self.acked.add((key, self.seen[key]))

    @rule()
    def restart_the_agent(self):
        self.desk.visit(LATER)  # As its death makes the eyes do.
        self.desk.launch()
        self.heard, self.sent = set(), None

    def learn(self, told):
        self.learnt |= {key: max(each, self.learnt.get(key, each)) for key, each in told.items()}

    @rule()
    def nothing_is_lost(self):
        self.outage(down=False)
        for _ in range(2):
            self.visit(None)
            self.turn(answered=True)
        assert self.desk.wake(later=LATER) is None
        for key, (count, revision) in self.seen.items():
            learnt = self.learnt.get(key, (0, GONE))
            assert learnt[1] == revision, "a change was lost"
            if key in self.desk.pending():
                assert (key, (count, revision)) not in self.acked, "an acknowledged row came back"
                assert revision in [each for name, (_, each) in self.heard if name == key], "this run never heard"
            else:
                assert revision in (GONE, *(each for name, (_, each) in self.acked if name == key))

    def teardown(self):
        if hasattr(self, "desk"):
            self.nothing_is_lost()
            shutil.rmtree(self.desk.root)


TestEyes = Eyes.TestCase
TestEyes.settings = settings(max_examples=60, stateful_step_count=40)


@pytest.fixture
def desk(world):
    desk = Desk(world.folder / "api").launch()
    desk.see(row("task:a", "A", open=False))
    return desk


def test_a_return_to_a_wakes_only_if_b_was_told(desk):
    desk.see(row("task:a", "B"))
    desk.see(row("task:a", "A"))
    assert (desk.wake(), desk.pending()) == (None, {})
    for value in "BA":
        desk.see(row("task:a", value))
        assert named(desk.wake()) == desk.pending() == {"task:a": revision_of("task:a", value)}


def test_a_row_is_gone_only_when_a_healthy_source_can_judge_it(desk):
    desk.see(fault=Fault("io", "down"))
    desk.see(unknown=frozenset(["task:a"]))
    assert desk.pending() == {}
    desk.see()
    assert f'- task:a {GONE} "gone"' in desk.wake()


def test_a_source_that_is_down_at_first_arming_settles_its_closed_rows_later(world):
    desk = Desk(world.folder / "api")
    desk.see(fault=Fault("unreachable", "down"))
    desk.see(row("pr:1", "merged", open=False), row("pr:2", "open"))
    assert list(desk.pending()) == ["pr:2"]


def test_a_slow_reading_does_not_undo_a_newer_one(desk):
    began = use(desk.root, ledger.newest)
    desk.see(row("task:a", "B"))
    assert desk.see(row("task:a", "A"), since=began) is False
    assert desk.pending() == {"task:a": revision_of("task:a", "B")}


def test_an_agents_own_revisions_do_not_wake_it_whoever_is_first_to_know(desk, monkeypatch):
    monkeypatch.setenv("OVERSEER_RUN", str(desk.run.folder))
    for value in "BC":
        note_written(desk.root, "task:a", revision_of("task:a", value))
    for value in "BCD":
        desk.see(row("task:a", value))
    note_written(desk.root, "task:a", revision_of("task:a", "D"))
    assert (desk.wake(), desk.pending()) == (None, {})

    desk.see(row("task:a", "the Captain's"))
    desk.see(row("task:a", "E"))
    note_written(desk.root, "task:a", revision_of("task:a", "E"))
    assert (desk.wake(), list(desk.pending())) == (None, ["task:a"])
    desk.see(row("task:a", "B"))
    assert desk.wake()


def test_a_row_is_known_once_its_wake_is_confirmed_though_the_eyes_have_not_looked_since(desk):
    changed = row("task:a", "B")
    desk.see(changed)
    desk.visit()
    assert not is_known(desk.root, desk.run.id, changed)
    assert desk.take()
    assert is_known(desk.root, desk.run.id, changed)
    assert not is_known(desk.root, desk.run.id, row("task:a", "C"))
    assert not is_known(desk.root, "another run", changed)


def test_a_coworker_hears_only_the_answers_to_its_own_cases(desk):
    worker = Desk(desk.root, "worker").launch()
    others = row("task:a", "B", asked_by="worker"), row("hitl:2", "done", answer="No", asked_by="reviewer")
    worker.see(row("hitl:1", "open", asked_by="worker"), *others)
    assert (worker.wake(), worker.pending()) == (None, {})
    worker.see(row("hitl:1", "open", answer="Yes", asked_by="worker"), *others)
    text = worker.wake()
    assert list(named(text)) == ["hitl:1"]
    with pytest.raises(OverseerError, match="no wake"):
        acknowledge_wake(desk.root, desk.seat, courier.message_id(text))
    acknowledge_wake(desk.root, "worker", courier.message_id(text))
    assert (worker.pending(), len(desk.pending())) == ({}, 3)


def test_a_key_that_is_not_plain_is_quoted(desk):
    desk.see(row("task:a", "A"), row("invalid:caf\udce9\n- task:x", "x" * 500))
    assert desk.wake().splitlines()[1].startswith('- "invalid:caf - task:x" ')


def test_the_ledger_does_not_grow_with_its_history(desk):
    def churn(db):
        for number in range(1200):
            ledger.transition(db, "things", "task:a", str(number))
            ledger.transition(db, "things", f"task:{number}", GONE)
            journal.add_wake(db, journal.Wake(str(number), "overseer", "run", 60.0 * number, "confirmed", "", [], 0))
        ledger.prune(db)
        return [db.execute(f"SELECT count(*) FROM {table}").fetchone()[0] for table in ("rows", "transitions", "wakes")]

    assert use(desk.root, churn) == [501, 550, 500]
