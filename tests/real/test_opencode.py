"""What OpenCode would get wrong without a word, and what its permission levels allow."""

import os
import signal
import threading
from dataclasses import replace

import pytest

from lab import runs
from lab.runs.messages import json_lines
from tests.real.test_conformance import FIRST, Rig
from tests.support.agents import await_agent, state
from tests.support.loopback import Response, serve
from tests.support.model import Say, Shell, Tool, scripted_model
from tests.support.real import opencode
from tests.support.world import wait_until, write


@pytest.fixture
def rig(world, tools):
    with scripted_model(opencode.WIRE) as model:
        opencode.set_up(world, tools, model)
        rig = Rig(world, opencode, model, world.repo("api"))
        rig.configure()
        yield rig


def result_of(rig, text, call):
    """What a tool gave back, in a turn that ends with nobody answering a dialog."""
    rig.model.on(text, call)
    rig.confirmed(rig.wake(text))
    wait_until(lambda: state(rig.root).agent != "working", 90)
    assert state(rig.root).agent == "idle", state(rig.root).detail
    return rig.model.answered[-1].result


def signalled(rig):
    lines = json_lines(runs.latest(rig.root).folder / "signals.jsonl")
    return [line["event"] for line in lines if line["event"] != "usage"]


@pytest.mark.parametrize(
    "profile, words", [({"model": "scripted/m2"}, "no model scripted/m2"), ({"thinking": "max"}, "level 'max'")]
)
def test_an_unknown_model_or_level_fails_and_no_other_is_asked(rig, profile, words):
    rig.configure(**profile)
    for status in ("started", "reused"):
        report = rig.start(code=1)
        assert (report["status"], report["first_turn"]) == (status, "failed") and words in report["message"]
    assert rig.model.answered == []


def test_the_users_own_settings_hold_and_edit_adds_only_commits_and_overseer(rig):
    own = write(rig.world.home / "own.md", "Speak like a pirate.")
    rules = '{"bash": {"*": "ask", "git log *": "deny"}}'
    rig.world.env["OPENCODE_CONFIG_CONTENT"] = f'{{"instructions": ["{own}"], /* Mine */ "permission": {rules},}}'
    write(rig.world.home / ".local/state/opencode/model.json", '{"variant": {"scripted/m1": "high"}}')
    rig.configure(thinking=None, permissions="edit")
    rig.started()
    (first,) = rig.model.heard(FIRST)
    assert "like a pirate" in first.system and opencode.thinking(first) is None

    assert "overseer.observation" in result_of(rig, "Look", Shell("overseer observe"))
    assert "Saved" in result_of(rig, "Commit", Shell("git add . && git commit -m Saved"))
    assert "Saved" not in result_of(rig, "History", Shell("git log"))
    rig.model.on("Chain", Shell("overseer observe && touch chained"))
    rig.wake("Chain")
    await_agent(rig.root, "blocked")
    assert "touch chained" in state(rig.root).detail
    rig.press("Enter")
    await_agent(rig.root, "idle")
    assert (rig.root / "chained").exists()


def test_full_never_asks_and_a_subagents_end_is_not_idleness(rig):
    rig.world.env["OPENCODE_CONFIG"] = str(write(rig.world.home / "mine.json", '{"permission": "ask"}'))
    rig.configure(permissions="full")
    rig.started()
    assert "outside" in result_of(rig, "Roam", Shell(f"mkdir {rig.world.home}/outside && ls {rig.world.home}"))

    done, before = threading.Event(), len(signalled(rig))
    rule = rig.model.rule
    rig.model.rule = lambda request: Say("Summing up", until=done) if request.result else rule(request)
    rig.model.on("Delegate", Tool("task", arguments={"description": "d", "prompt": "Dig", "subagent_type": "general"}))
    rig.confirmed(rig.wake("Delegate"))
    held = rig.wake("Held wake")
    wait_until(lambda: "Summing up" + " ." * 10 in rig.screen(), 90)
    assert rig.model.heard("Dig") and signalled(rig)[before:] == ["accepted", "working"]
    done.set()
    rig.confirmed(held)
    assert "blocked" not in signalled(rig)


def test_wakes_survive_a_reload_follow_a_new_conversation_and_wait_out_a_question(rig):
    rig.started()
    os.kill(runs.latest(rig.root).process.pid, signal.SIGUSR2)
    wait_until(lambda: signalled(rig)[-2:] == ["unknown", "ready"], 90)
    rig.confirmed(rig.wake("After the reload"))
    await_agent(rig.root, "idle")
    assert len(rig.model.heard("After the reload")) == 1

    rig.press("C-x", "n")
    wait_until(lambda: "Ask anything" in rig.screen())
    rig.press("-l", "A new topic")
    wait_until(lambda: "A new topic" in rig.screen())
    question = {"question": "Which way?", "header": "Way", "options": [{"label": "Left", "description": "West"}]}
    rig.model.on("A new topic", Tool("question", arguments={"questions": [question]}))
    rig.press("Enter")
    await_agent(rig.root, "blocked")
    held = rig.wake("Held wake")
    wait_until(lambda: "West" in rig.screen())
    assert (state(rig.root).detail, held().accepted) == ("Which way?", False)
    rig.press("Enter")
    rig.confirmed(held)
    (request,) = rig.model.heard("Held wake")
    assert "A new topic" in request.users[0] and "# Project overseer" in request.system


def test_a_newer_release_stops_no_turn(rig):
    asked = []
    with serve(lambda request: asked.append(request.path) or Response({"version": "1.99.0"})) as url:
        rig.world.env["npm_config_registry"] = url
        rig.world.env.pop("OPENCODE_DISABLE_AUTOUPDATE", None)
        assert rig.started()["first_turn"] == "confirmed"
        wait_until(lambda: "/opencode-ai/latest" in asked)
        rig.confirmed(rig.wake("After the check"))
        await_agent(rig.root, "idle")


def test_a_limit_of_a_day_is_an_error_and_is_not_sat_out(rig, tools):
    with serve(lambda request: Response({"error": {"message": "Slow down"}}, 429, {"Retry-After": 86400})) as url:
        opencode.set_up(rig.world, tools, replace(rig.model, url=url))
        report = rig.start(code=1)
    assert report["first_turn"] == "failed" and "Slow down" in report["message"]
    assert state(rig.root).error.retry
