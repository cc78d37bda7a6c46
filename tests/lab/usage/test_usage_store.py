import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
from genai_prices import Usage, calc_price

from lab import runs
from lab.usage import Total, store, total
from lab.usage.prices import Tokens, list_price
from tests.support.usage import append, call, past_run


@pytest.fixture
def root(world):
    return world.repo("api")


def totals(root, **options):
    """The same whether or not the calls have been copied."""
    before = total(store.read(root, **options).spends)
    store.collect(root)
    assert total(store.read(root, **options).spends) == before
    return before


def test_a_repeated_id_counts_once_in_a_run_and_a_half_written_line_waits(root):
    run, line = past_run(root), call(input=5, output=2, cache_read=7, cache_write=1, usd=0.1)
    append(run, line, {"event": "idle"}, line, '{"event": "usage", "id": "b", "us')
    assert totals(root) == Total(5, 2, 7, 1, 0.1, 0, 1)
    append(run, 'd": 0.2}\r\n\n', line)
    assert totals(root) == Total(5, 2, 7, 1, 0.3, 0, 2)
    append(past_run(root, "other"), line)
    assert totals(root).calls == 3
    assert [run.progress.skipped for run in store.read(root).runs] == [0, 0]


@pytest.mark.parametrize(
    "bad",
    [
        *(call(input=value) for value in ("5", -1, 10**30, True, 1.5, [1])),
        *(call(usd=value) for value in ("1", -0.1, 1e300, float("nan"), float("inf"), True)),
        *(call(id=value) for value in (None, 7, "", "x" * 9999)),
        call(model=3),
        call(context_limit=-1),
        {"event": "usage", "usd": 1},
        '{"event": "usage", "id": "a", "usd": \n',
    ],
)
def test_a_bad_line_is_skipped_and_counted(root, bad):
    append(past_run(root), call(usd=1), bad, call(usd=2, input=None))
    assert totals(root) == Total(usd=3, calls=2)
    (run,) = store.read(root).runs
    assert run.progress.skipped == 1 and run.progress.problem


def test_since_is_exact_inside_a_quarter_of_an_hour(root):
    start = time.time() // 900 * 900 - 9000
    append(past_run(root), *(call(usd=2**n, at=start + offset) for n, offset in enumerate((10, 20, 30, 900, 2000))))
    assert [totals(root, since=start + offset).usd for offset in (0, 15, 31, 900, 901)] == [31, 30, 24, 24, 16]


def test_calls_outlive_the_folders_of_their_runs(root):
    for _ in range(9):
        append(past_run(root), call(usd=1))
    assert len(list(runs.history(root))) == 6
    assert totals(root).usd == 9
    shutil.rmtree(runs.seat_dir(root))
    assert totals(root).usd == 9


def test_a_run_is_kept_while_its_calls_cannot_be_copied(root):
    append(past_run(root), call(usd=1))
    store.collect(root)
    (store.usage_dir(root) / "usage.db").write_text("damaged" * 100)
    for _ in range(7):
        append(past_run(root), call(usd=1))
    (store.usage_dir(root) / "usage.db").unlink()
    assert totals(root).usd == 8


def test_collecting_at_once_counts_each_call_once(root):
    append(past_run(root), *(call(usd=1) for _ in range(500)))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(store.collect, [root] * 4))
    assert totals(root).usd == 500


def test_reading_writes_nothing_and_no_usage_makes_no_database(root):
    append(run := past_run(root), {"event": "idle"})
    store.collect(root)
    append(run, call(usd=1))
    assert total(store.read(root).spends).usd == 1
    assert not store.usage_dir(root).exists()


def test_the_price_of_the_harness_comes_first_and_an_unknown_one_is_not_zero(root):
    known = {"model": "claude-sonnet-4-5", "input": 1000}
    append(past_run(root), call(**known, usd=0), call(**known), call(model="home-made", input=1000), call())
    assert totals(root) == Total(input=3000, usd=0.003, unpriced=2, calls=4)
    assert str(Total(unpriced=2, calls=2)) == "2 unpriced calls"


@pytest.mark.parametrize("model", ["claude-sonnet-4-5", "gpt-5", "gemini-2.5-pro", "deepseek-chat"])
@pytest.mark.parametrize("fresh", [0, 1001, 176_999, 177_000, 177_001, 900_000])
def test_our_rates_give_the_librarys_own_price_in_every_tier(model, fresh):
    usage = Usage(
        input_tokens=fresh + 23_000,
        output_tokens=50,
        cache_read_tokens=20_000,
        cache_write_tokens=3000,
        cache_write_1h_tokens=2000,
    )
    at = 1_790_000_000
    expected = calc_price(usage, model, genai_request_timestamp=datetime.fromtimestamp(at, UTC)).total_price
    assert list_price(model, Tokens(fresh, 50, 20_000, 3000, 2000), at) == pytest.approx(float(expected))


@pytest.mark.parametrize("name", ["anthropic/claude-sonnet-4-5", "mine/claude-sonnet-4-5", "Claude-Sonnet-4-5[1m]"])
def test_a_model_is_found_as_harnesses_name_it(name):
    assert list_price(name, Tokens(input=1000), time.time()) == pytest.approx(0.003)
