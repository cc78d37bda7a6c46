"""What is signalled for each order in which an agent may report its tokens and its cost."""

import json
from itertools import permutations

import pytest
from acp import schema

from overseer.acp.meters import GeminiMeter, Meter
from tests.support.world import write

LISTED = "claude-opus-4-1"


def figures(calls=1):
    return {"total_tokens": 110 * calls, "input_tokens": 100 * calls, "output_tokens": 10 * calls}


def call(meter, model=None, **usage):
    meter.count_call(schema.TokenUsage(usage=schema.Usage(**usage or figures()), model=model))


def total(meter, calls=1, **models):
    split = [schema.ModelUsage(model=name, usage=schema.Usage(**figures(each))) for name, each in models.items()]
    meter.update(schema.UsageUpdate(used=0, size=0, cumulative_usage={**figures(calls), "models": split}))


def cost(meter, usd=0.5):
    meter.update(schema.UsageUpdate(used=0, size=0, cost={"amount": usd, "currency": "USD"}))


def end(meter, calls=0):
    meter.end_turn(schema.Usage(**figures(calls)) if calls else None, True, False, False)


@pytest.fixture
def run(world):
    return write(world.folder / "seat/1/signals.jsonl", "").parent


def begun(run, model=LISTED, resumed=False, kind=Meter):
    meter = kind(run, "s1", resumed, model)
    meter.begin_turn()
    return meter


def signalled(run):
    lines = map(json.loads, (run / "signals.jsonl").read_text().splitlines())
    return [(line.get("model"), line.get("input"), line.get("usd")) for line in lines]


@pytest.mark.parametrize("first, second", list(permutations([call, total])))
def test_a_call_is_signalled_at_once_and_only_once(run, first, second):
    meter = begun(run)
    first(meter)
    assert signalled(run) == [(LISTED, 100, None)]
    second(meter)
    end(meter, 1)
    assert signalled(run) == [(LISTED, 100, None)]


def test_a_total_that_comes_after_the_turn_adds_only_what_the_reply_left_out(run):
    meter = begun(run)
    end(meter, 1)
    total(meter, 3)
    assert signalled(run) == [(LISTED, 100, None), (LISTED, 200, None)]


def test_a_total_is_split_by_model_and_may_start_anew(run):
    meter = begun(run)
    total(meter, 3, small=2)
    total(meter, 4, small=3)
    total(meter, 1, small=1)
    end(meter)
    assert [each[:2] for each in signalled(run)] == [("small", 200), (LISTED, 100), ("small", 100), ("small", 100)]


def test_a_total_goes_on_across_a_resume_and_one_with_an_unknown_past_is_not_billed_again(run):
    total(begun(run), 5)
    total(begun(run, resumed=True), 6)
    (run.parent / "billed.json").unlink()
    meter = begun(run, resumed=True)
    total(meter, 7)
    total(meter, 9)
    assert [each[1] for each in signalled(run)] == [500, 100, 200]


@pytest.mark.parametrize(
    "model, steps, expected",
    [
        (LISTED, [call, cost], [(100, None)]),
        (LISTED, [cost, call], [(None, 0.5), (100, 0)]),
        ("home-made", [call, cost], [(None, 0.5), (100, 0)]),
        ("home-made", [call], [(100, None)]),
    ],
)
def test_a_turn_is_priced_by_the_agent_or_by_the_list_and_never_by_both(run, model, steps, expected):
    meter = begun(run, model)
    for step in steps:
        step(meter)
    end(meter, 1)
    assert [each[1:] for each in signalled(run)] == expected


def test_a_bare_total_is_an_unpriced_call_and_one_missing_count_is_worked_out(run):
    meter = begun(run)
    call(meter, total_tokens=110)
    call(meter, total_tokens=110, output_tokens=10)
    end(meter)
    assert signalled(run) == [(None, None, None), (LISTED, 100, None)]


def test_a_call_in_geminis_own_record_is_not_counted_again_from_the_protocol(world, run):
    meter = begun(run, kind=GeminiMeter)
    call(meter)
    line = {"id": "c1", "model": "gemini-2.5-pro", "tokens": {"input": 100, "output": 10}}
    write(world.home / ".gemini/tmp/api/chats/session-1-s1.jsonl", json.dumps(line) + "\n")
    end(meter, 1)
    assert signalled(run) == [("gemini-2.5-pro", 100, None)]
