"""Codex with real models' names and a saved ChatGPT login: its menus, tiers and quotas."""

import time

import pytest

from lab import runs
from lab.usage import store
from tests.real.test_codex import add_settings, configure, wake
from tests.real.test_usage import SUBAGENTS
from tests.support.agents import await_agent, state
from tests.support.model import Fail, Shell
from tests.support.real import real_agent
from tests.support.real.codex import config_file, log_in
from tests.support.world import wait_until


@pytest.fixture
def model(world, tools):
    with real_agent("codex", world, tools) as model:
        model.metered = True
        yield model


def started(world, **profile):
    root = configure(world, world.repo("api"), profile)
    assert world.json("start", cwd=root)["first_turn"] == "confirmed"
    await_agent(root, "idle")
    return root


def turn(root, text):
    assert wake(root, text).status == "confirmed"
    await_agent(root, "idle")


def await_prices(root, model):
    """The dollars for each model, once every answer is counted."""
    wait_until(lambda: sum(spend.calls for spend in store.read(root).spends) == len(model.answered))
    store.collect(root)
    return {spend.model: spend.usd for spend in store.read(root).spends}


def price(requests, **per_million):
    return pytest.approx(
        sum(asked.tokens[name] * rate for asked in requests for name, rate in per_million.items()) / 1e6
    )


def test_neither_a_newer_version_nor_a_successor_stops_a_launch_or_a_resume(world, model):
    root = started(world, model="gpt-5.5")
    assert world.json("start", "--restart", ".", "--yes", cwd=root)["resumed"]
    assert {request.body["model"] for request in model.answered} == {"gpt-5.5"}
    assert "notice" not in config_file(world).read_text()


def test_a_successor_that_only_the_account_knows_stops_no_launch(world, model):
    models = {entry["slug"]: entry for entry in log_in(world, model)}
    models["gpt-6-sol"]["upgrade"] = {"model": "gpt-6.2-sol", "migration_markdown": "Meet the next one"}
    started(world, model="gpt-6-sol")
    assert model.answered[0].body["model"] == "gpt-6-sol"


@pytest.mark.parametrize(
    ("profile", "dialog"),
    [
        ({"args": ["-c", "check_for_update_on_startup=true"]}, "Update available"),
        ({"model": "gpt-5.5", "args": ["-c", 'notice.model_migrations={"gpt-5.5"="other"}']}, "Try new model"),
        ({"model": "gpt-5.4"}, "The model is no longer available"),
    ],
)
def test_a_menu_that_opens_all_the_same_is_named(world, model, profile, dialog):
    log_in(world, model)
    root = configure(world, world.repo("api"), profile, first_turn_timeout=20)
    assert f"a dialog awaits a person: {dialog}" in world.json("start", cwd=root, code=1)["message"]


def test_each_call_is_priced_at_the_tier_that_was_sent_a_subagents_too(world, model):
    add_settings(world, 'service_tier = "fast"')
    root = started(world, model="gpt-5.5")
    model.on("Delegate", SUBAGENTS["codex"])
    turn(root, "Delegate")
    wait_until(lambda: model.heard("Dig here"), 60)
    pane = runs.latest(root).pane
    world.tmux("send-keys", "-t", pane, "-l", "/fast")
    wait_until(lambda: "/fast" in world.screen(pane))
    world.tmux("send-keys", "-t", pane, "Enter")
    wait_until(lambda: "high fast" not in world.screen(pane))
    turn(root, "Slowly now")

    *fast, slow = model.answered
    assert [request.body.get("service_tier") for request in model.answered] == ["priority"] * len(fast) + [None]
    expected = price(fast, input=12.5, output=75, cache_read=1.25).expected
    expected += price([slow], input=5, output=30, cache_read=0.5).expected
    assert await_prices(root, model) == {"scripted/gpt-5.5": pytest.approx(expected)}


def test_the_catalogues_default_tier_counts_only_if_it_is_sent_and_a_rerouted_turn_is_the_other_models(world, model):
    assert {entry["slug"]: entry for entry in log_in(world, model)}["gpt-6-sol"]["default_service_tier"] == "priority"
    root = started(world, model="gpt-6-sol")
    model.headers = {"openai-model": "gpt-5.5"}
    turn(root, "Answered by another")
    model.headers = {}
    turn(root, "Answered as asked")

    first, rerouted, last = model.answered
    assert not any(request.body.get("service_tier") for request in model.answered)
    assert await_prices(root, model) == {
        "gpt-6-sol": price([first, last], input=2, output=10, cache_read=0.2),
        "gpt-5.5": price([rerouted], input=5, output=30, cache_read=0.5),
    }


def test_a_local_providers_model_is_free(world, model):
    world.env["CODEX_OSS_BASE_URL"], model.key = f"{model.url}/v1", ""
    root = started(world, model="openai/gpt-oss-20b", args=["-c", 'model_provider="lmstudio"'])
    assert await_prices(root, model) == {"lmstudio/openai/gpt-oss-20b": 0}


def test_at_a_level_a_person_approves_also_in_a_conversation_that_a_model_reviewed(world, model):
    log_in(world, model)
    add_settings(world, 'approvals_reviewer = "auto_review"')
    root = started(world, model="gpt-5.5")
    configure(world, root, {"model": "gpt-5.5", "permissions": "ask"})
    model.on("Leave the sandbox", Shell("touch ../outside", escalate=True))
    for restart in (["--yes"], ["--yes", "--fresh"]):
        assert world.json("start", "--restart", ".", *restart, cwd=root)["resumed"] == ("--fresh" not in restart)
        wake(root, "Leave the sandbox")
        wait_until(lambda: state(root).agent == "blocked" and "touch ../outside" in state(root).detail, 30)
    assert {request.body["model"] for request in model.answered} == {"gpt-5.5"}


def test_near_a_limit_no_menu_opens_and_at_it_the_reset_is_that_quotas(world, model):
    log_in(world, model)
    soon, late = int(time.time()) + 7200, int(time.time()) + 500_000

    def quota(name, percent, reset):
        window = {"used-percent": percent, "window-minutes": 300, "reset-at": reset}
        return {f"x-{name}-primary-{field}": value for field, value in window.items()}

    model.headers = quota("codex", 95, soon)
    root = started(world, model="gpt-5.5")
    model.headers |= quota("codex-other", 100, late)
    turn(root, "Nearly there")
    model.on("At the limit", Fail(429, quota("codex", 100, soon), {"type": "usage_limit_reached", "resets_at": soon}))
    assert wake(root, "At the limit").error.retry_at == soon
    assert "Approaching rate limits" not in world.screen(runs.latest(root).pane)
