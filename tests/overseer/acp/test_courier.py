"""The ACP courier in a real pane, with a scripted agent. tests/real holds it to real ones."""

import json
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

from lab import runs
from lab.cases import load_cases
from lab.runs import messages
from tests.support.agents import await_agent, kill_agent, state
from tests.support.world import REPOSITORY, wait_until

KEY = "made-up-key-0123456789"


class Rig:
    def __init__(self, world, *abilities, eyes=False, **profile):
        self.world, self.log = world, world.folder / "wire.jsonl"
        command = [sys.executable, "-I", str(REPOSITORY / "tests/support/acp_agent.py"), str(self.log), *abilities]
        settings = {"start": {"scope": "project"}, "eyes": {"enabled": eyes}, "harnesses": {"mine": {"acp": command}}}
        profile = {"harness": "mine", "env": {"AGENT_KEY": KEY}, **profile}
        self.root = world.repo("api", settings | {"profiles": {"overseer-default": profile}})

    def json(self, *args, code=0):
        return self.world.json(*args, cwd=self.root, code=code)

    def start(self):
        report = self.json("start")
        await_agent(self.root, "idle")
        return report

    def wire(self, method=None):
        return [each for each in map(json.loads, self.log.read_text().splitlines()) if each.get("method") == method]

    def prompts(self):
        return [each["params"]["prompt"][0]["text"] for each in self.wire("session/prompt")]

    def outcomes(self):
        return [each["result"]["outcome"].get("optionId") for each in self.wire()]

    def send(self, text):
        messages.send(runs.latest(self.root).folder, text, "wake")

    def ask(self, command):
        self.send(f"RUN {command}")
        await_agent(self.root, "blocked")
        (case,) = (case for case in load_cases(self.root).items if case.open)
        return case.id

    def press(self, *keys):
        self.world.tmux("send-keys", "-t", runs.latest(self.root).pane, *keys)

    def shows(self, text):
        wait_until(lambda: text in self.world.screen(runs.latest(self.root).pane))


@pytest.mark.slow
def test_a_request_beyond_the_profile_is_one_need_whose_answer_reaches_the_agent_and_wakes_nobody(world):
    rig = Rig(world, permissions="edit", eyes=True)
    rig.start()
    rig.json("send", ".", "RUN git add -A && overseer observe")
    await_agent(rig.root, "idle")
    assert (rig.outcomes(), load_cases(rig.root).items) == (["allow_once"], [])

    case = rig.ask(f"curl -H {KEY} example.test")
    (need,) = rig.json("status")["needs"]
    assert (need["kind"], need["summary"]) == ("approval", "May overseer run curl -H $AGENT_KEY example.test?")
    for answer in ("Yes", "no", "Yes, but use the mirror"):
        rig.json("hitl", "answer", case, answer)
        await_agent(rig.root, "idle")
        case = rig.ask("curl example.test")
    rig.json("hitl", "cancel", case)
    await_agent(rig.root, "idle")
    assert rig.outcomes()[1:] == ["allow_once", "reject_once", None, "reject_once"]
    assert "The Captain did not let you run curl example.test, and said: Yes, but use the mirror" in rig.prompts()
    assert sorted(case.status for case in load_cases(rig.root).items) == ["applied"] * 3 + ["cancelled"]
    assert rig.json("observe", "--pending")["rows"] == []
    assert not [text for text in rig.prompts() if "hitl:" in text]


@pytest.mark.slow
def test_a_person_talks_and_answers_in_the_pane_and_an_older_draft_answers_nothing(world):
    rig = Rig(world)
    rig.start()
    rig.press("yes")
    rig.shows("> yes")
    rig.ask("make deploy")
    rig.press("Enter")
    rig.shows("Held until this turn ends: yes")
    assert (state(rig.root).agent, rig.outcomes()) == ("blocked", [])
    rig.press("y", "Enter")
    wait_until(lambda: rig.prompts()[-1] == "yes")
    (case,) = load_cases(rig.root).items
    assert (rig.outcomes(), case.status, case.page.text("answered_via")) == (["allow_once"], "applied", "pane")

    rig.ask("make clean")
    rig.press("Escape")
    await_agent(rig.root, "idle")
    assert (rig.outcomes()[1:], [case for case in load_cases(rig.root).items if case.open]) == ([None], [])
    rig.json("send", ".", "NOISE")
    rig.shows("]0;a new title  and on")
    rig.press("C-d")
    await_agent(rig.root, "dead")


@pytest.mark.slow
def test_a_request_dies_with_its_agent_and_cost_is_counted_once_across_a_resume_and_a_stop(world):
    rig = Rig(world, "load", "cost", "system")
    rig.start()
    assert rig.wire("session/new")[0]["params"]["systemPrompt"]["content"][0]["text"].startswith("# Project overseer")
    case = rig.ask("make deploy")
    kill_agent(rig.root)
    assert [need["kind"] for need in rig.json("status")["needs"]] == ["dead"]
    assert "is cancelled" in rig.json("hitl", "answer", case, "yes", code=1)["message"]

    assert rig.start()["resumed"] is True
    rig.json("send", ".", "HANG")
    rig.json("stop", ".", "--yes")
    assert not [text for text in rig.prompts() if "# Project overseer" in text]
    total = rig.json("cost")["total"]
    # Its total was $0.25, $0.25 and $0.50. That leaves the second turn unpriced, and the call that was cut off.
    assert (total["usd"], total["unpriced"]) == (0.5, 2)


@pytest.mark.parametrize("places", ["reply", "token_usage cumulative reply"])
def test_tokens_count_once_wherever_the_agent_sends_them(world, places):
    rig = Rig(world, *places.split())
    rig.start()
    rig.json("send", ".", "Once more")
    wait_until(lambda: len(rig.prompts()) == 2)
    await_agent(rig.root, "idle")
    total = rig.json("cost")["total"]
    assert [total[name] for name in ("input", "output", "cache_read", "calls")] == [140, 20, 60, 2]
    assert total["unpriced"] == (0 if "token_usage" in places else 2)  # Only that update names the model.
    hello = rig.wire("initialize")[0]["params"]
    assert hello["clientInfo"] == {"name": "lab-overseer", "title": "Overseer", "version": version("lab-overseer")}
    assert hello["clientCapabilities"] == {"session": {"tokenUsage": {}}}


def test_a_yes_that_the_agent_would_remember_is_asked_for_as_that_even_at_full(world):
    rig = Rig(world, permissions="full")
    rig.start()
    rig.send("ALWAYS make deploy")
    await_agent(rig.root, "blocked")
    (case,) = load_cases(rig.root).items
    assert rig.json("status")["needs"][0]["summary"] == "May overseer run make deploy, now and from now on?"
    assert case.questions[0].startswith("Allow this from now on?") and "It will remember a yes" in case.context
    rig.json("hitl", "answer", case.id, "yes")
    await_agent(rig.root, "idle")
    assert rig.outcomes() == ["allow_always"]


def test_a_missing_login_an_outage_and_a_crash_say_what_happened_without_the_key(world):
    rig = Rig(world, "login")
    report = rig.json("start", code=1)
    assert (report["first_turn"], "run it once by itself to log in" in report["message"]) == ("failed", True)
    Path(f"{rig.log}.login").touch()
    assert rig.start()["status"] == "reused"
    assert "<guide>\n# Project overseer" in rig.prompts()[0]

    assert "503: refused $AGENT_KEY" in rig.json("send", ".", "FAIL 503", code=1)["message"]
    assert state(rig.root).error.retry and "<guide>" not in rig.prompts()[1]
    assert rig.json("cost")["total"]["unpriced"] == 1  # An agent that states no usage is never taken to be free.
    message = rig.json("send", ".", "CRASH", code=1)["message"]
    assert "exited with status 1" in message and "out of memory, with $AGENT_KEY" in message


def test_a_model_that_cannot_be_set_fails_the_turn_instead_of_running_another(world):
    rig = Rig(world, model="small")
    assert "Put {model} in the harness's command" in rig.json("start", code=1)["message"]
    assert rig.prompts() == []


@pytest.mark.parametrize("harness", [{}, {"acp": ["a"], "command": ["b"]}])
def test_a_harness_is_one_kind_or_the_other(world, harness):
    root = world.repo("api", {"harnesses": {"mine": harness}})
    assert "Give either `command`, or `acp`" in world.run("config", "show", cwd=root, code=1).stderr


def test_an_agent_that_cannot_compact_begins_a_new_conversation_but_not_over_a_draft(world):
    rig = Rig(world)
    rig.start()
    request = runs.latest(rig.root).folder / "compact"

    def prompt_after_a_request(text):
        request.touch()
        wait_until(lambda: not request.exists())
        rig.send(text)
        wait_until(lambda: text in rig.prompts()[-1])
        await_agent(rig.root, "idle")
        return rig.prompts()[-1]

    rig.press("-l", "half a thought")
    rig.shows("half a thought")
    assert "<guide>" not in prompt_after_a_request("Number one") and len(rig.wire("session/new")) == 1
    rig.press("C-c")
    wait_until(lambda: "half a thought" not in world.screen(runs.latest(rig.root).pane))
    fresh = prompt_after_a_request("Number two")
    assert "<guide>" in fresh and "this is a new one" in fresh and len(rig.wire("session/new")) == 2
    assert rig.json("cost")["total"]["calls"] == 3
