import time

import pytest

from lab.runs import messages
from observe.ledger import journal
from observe.ledger.database import use
from observe.status.eyes import read_status
from tests.support.desk import Desk, row
from tests.support.eyes import named
from tests.support.trackers import rows, write_case, write_task

LIMIT = {"detail": "429 usage limit", "retry": True}


@pytest.fixture
def desk(world):
    desk = Desk(world.folder / "api", max_wakes_per_hour=2).launch()
    desk.see(row("task:a", "A"))
    return desk


def test_a_day_of_silence_gives_no_wake(desk):
    write_task(desk.root, "t1")
    write_case(desk.root, "q1")
    desk.see(*rows(desk.root).values())
    assert sorted(named(desk.wake())) == ["hitl:q1", "queue", "task:a", "task:t1"]
    for seconds in range(0, 24 * 3600 + 1, 300):
        desk.see(*rows(desk.root).values())
        assert desk.wake(later=seconds) is None


@pytest.mark.parametrize("event", ["working", "blocked", "unknown"])
def test_only_an_idle_agent_is_woken(desk, event):
    desk.signal(event)
    assert desk.wake() is None
    desk.signal("idle")
    assert desk.wake()


def test_a_waiting_wake_is_visible_and_is_not_piled_upon(desk):
    desk.visit()
    desk.see(row("task:a", "A"), row("task:b", "B"))
    desk.visit(later=1000)
    (waiting,) = read_status(desk.root).waiting
    assert (desk.take().splitlines()[-1], desk.take()) == (waiting["id"], None)
    assert list(named(desk.wake())) == ["task:b"]


def test_the_budget_outlives_the_run_and_reopens_with_time(desk):
    assert desk.wake("idle")  # It failed, and spends nothing.
    assert desk.wake(later=6) and desk.launch().wake(later=600)
    desk.see(row("task:a", "B"))
    assert (desk.launch().wake(later=3500), desk.visit(3500).breaker.kind) == (None, "budget")
    assert desk.wake(later=3610)


def test_a_limit_is_tried_again_ever_more_slowly(desk):
    delays = []
    for _ in range(10):
        assert list(named(desk.wake("error", later=901, **LIMIT))) == ["task:a"]
        assert desk.take() is None
        delays.append(round(desk.visit(-60).breaker.until - desk.visit(-60).state.since))
    assert delays == [5, 10, 20, 40, 80, 160, 320, 640, 900, 900]
    assert desk.wake(later=901) and desk.visit().breaker is None


def test_another_error_waits_for_a_resume_and_then_the_turn_carries_on(desk):
    desk.wake("working", "error", detail="400 too long")
    assert (desk.wake(later=10**6), desk.visit().breaker.kind) == (None, "error")
    use(desk.root, lambda db: journal.resume(db, time.time()))
    assert "Carry on" in desk.wake()
    assert (desk.wake(), list(desk.pending())) == (None, ["task:a"])


@pytest.mark.parametrize("seat", ["overseer", "worker"])
def test_a_first_prompt_a_message_and_a_turn_outlive_a_limit(world, seat):
    desk = Desk(world.folder / "api", seat, max_wakes_per_hour=0).launch("error", **LIMIT)
    assert desk.wake(later=-60) is None
    assert desk.wake("working", "error", later=60, **LIMIT).startswith("Begin\n")
    assert "Carry on" in desk.wake("error", later=60, **LIMIT)
    assert "Carry on" in desk.wake(later=60)
    messages.send(desk.run.folder, "A goal", "send:1")
    desk.take("error", **LIMIT)
    assert desk.wake(later=60).startswith("A goal\n")
    assert desk.wake(later=1000) is None


def test_a_first_turn_that_failed_for_good_gets_nothing(desk):
    assert desk.launch("error", detail="401").wake(later=1000) is None


def test_a_line_that_a_full_disk_cut_short_spoils_no_later_one(desk):
    with (desk.run.folder / "sent.jsonl").open("a") as file:
        file.write('{"id": "msg-0')
    assert desk.wake() and desk.wake(later=1000) is None
