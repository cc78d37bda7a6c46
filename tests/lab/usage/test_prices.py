import sqlite3
import time
from contextlib import closing

import pytest

from lab.settings import load_settings
from lab.usage import Total, store, total
from lab.usage.prices import Tokens, list_price
from lab.usage.schema import VERSIONS
from lab.usage.spending import read_usage
from tests.support.usage import append, call, past_run

BEDROCK = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"
NOON = 1_798_891_200  # Some prices fall at night.


def cost(root, **options):
    """The same whether or not the calls have been copied."""
    before = total(read_usage(load_settings(root), **options).spends)
    store.collect(root)
    assert total(read_usage(load_settings(root), **options).spends) == before
    return before


@pytest.mark.parametrize(
    ("model", "usd"),
    [
        ("ollama/deepseek-r1:14b", 0),
        ("lmstudio/openai/gpt-oss-20b", 0),
        ("LM-Studio/home-made", 0),
        ("llama.cpp/mistral-small", 0),
        ("ollama/gpt-oss:120b-cloud", None),
        ("ollama-cloud/deepseek-r1", None),
        ("deepseek-r1:14b", None),
        ("my-gpu/deepseek-r1", None),
        ("my-gpu/openai/gpt-oss-20b", None),
        ("deepseek/deepseek-r1", 0.00055),
        ("gateway/openai/gpt-5.5", 0.005),
        (BEDROCK, 0.0033),
        (f"{BEDROCK}[1m]", 0.0033),
        (f"amazon-bedrock/{BEDROCK}", 0.0033),
        (f"arn:aws:bedrock:us-east-1:123456789012:inference-profile/{BEDROCK}", 0.0033),
        ("global.anthropic.claude-sonnet-4-5-20250929-v1:0", 0.003),
        ("amazon.nova-pro-v1:0", 0.0008),
    ],
)
def test_a_price_depends_on_who_serves_the_model(model, usd):
    assert list_price(model, Tokens(input=1000), NOON) == pytest.approx(usd)


@pytest.mark.parametrize(
    ("model", "tier", "usd"),
    [
        ("gpt-5.5", None, 0.8),
        ("gpt-5.5", "priority", 2),
        ("gpt-5.5", "flex", 0.4),
        ("gpt-5.5", "unheard-of", 0.8),
        ("gpt-6-sol", "default", 0.3),
        ("gateway/gpt-6-sol", "priority", 0.6),
    ],
)
def test_a_call_is_priced_at_its_service_tier(world, model, tier, usd):
    root = world.repo("api")
    append(past_run(root), call(model=model, service_tier=tier, input=100_000, output=10_000))
    assert cost(root).usd == usd


@pytest.mark.parametrize("name", ["gpt-5.5", "OpenAI/GPT-5.5", "gateway/openai/gpt-5.5"])
def test_the_users_price_beats_the_list_and_the_harness_for_stored_calls_too(world, name):
    root, tokens = world.repo("api"), {"model": "gateway/openai/gpt-5.5", "input": 100_000}
    append(past_run(root), call(**tokens), call(**tokens, usd=7), call(model="other", usd=1, input=1))
    assert cost(root).usd == 8.5
    world.settings(root, {"prices": {name: {"input": 10, "output": 0}}})
    assert cost(root).usd == cost(root, since=time.time() - 5).usd == 3
    assert world.json("cost", cwd=root)["total"]["usd"] == 3
    world.settings(root, {"prices": {name: {"input": 0, "output": 0}}})
    assert cost(root).usd == 1


def test_a_local_model_can_be_given_a_price_and_the_most_exact_name_counts(world):
    root = world.repo("api")
    append(past_run(root), call(model="ollama/m", input=10**6), call(model="hosted/m", input=10**6))
    world.settings(root, {"prices": {"m": {"input": 10, "output": 0}, "ollama/m": {"input": 1, "output": 0}}})
    assert cost(root).usd == 11


def test_dollars_that_came_apart_from_their_tokens_stay_unless_the_model_is_free(world):
    root = world.repo("api")
    append(past_run(root), call(model="m", usd=4), call(model="m", input=10**6, usd=0))
    world.settings(root, {"prices": {"m": {"input": 1, "output": 1}}})
    assert cost(root).usd == 4
    world.settings(root, {"prices": {"m": {"input": 0, "output": 0}}})
    assert cost(root).usd == 0


def test_the_first_versions_calls_are_kept_and_their_wrong_prices_mended(world):
    root, at = world.repo("api"), time.time() - 5000
    stored = [
        ("ollama/deepseek-r1:14b", 100_000, 0.055),
        ("deepseek-r1:14b", 100_000, 0.055),
        (BEDROCK, 150_000, None),
        (BEDROCK, 150_000, None),  # Together they would reach the price of a long context.
        ("claude-sonnet-4-5", 1000, 2),
        ("home-made", 1000, None),
        ("lump", 0, 4),
        ("lump", 1000, 0),
    ]
    run = past_run(root)
    store.usage_dir(root).mkdir()
    with closing(sqlite3.connect(store.usage_dir(root) / "usage.db")) as db, db:
        db.executescript(f"{VERSIONS[0]}; PRAGMA user_version = 1")
        db.execute("INSERT INTO runs VALUES (1, 'overseer', ?, NULL, 'overseer', '', '', 0, 0, 0, 0, '')", [run.id])
        rows = [(str(number), at, *row) for number, row in enumerate(stored)]
        db.executemany("INSERT INTO calls VALUES (1, ?, ?, ?, ?, 0, 0, 0, ?)", rows)
        db.execute(
            """INSERT INTO quarters SELECT 1, model, ?, usd IS NOT NULL, at, sum(input), 0, 0, 0, sum(usd), count(*)
            FROM calls GROUP BY model""",
            [int(at // 900)],
        )

    assert cost(root) == cost(root, since=at) == Total(input=503_000, usd=6.99, unpriced=2, calls=8)
    append(run, call(id="4", usd=100), call(model="lump", usd=1, at=at))
    price = {"input": 1000, "output": 0}
    world.settings(root, {"prices": {"lump": price, "claude-sonnet-4-5": price}})
    assert cost(root).usd == pytest.approx(6.99 - 2 + 1 + 1)
