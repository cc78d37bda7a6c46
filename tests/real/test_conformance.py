"""What every built-in harness, and one more over ACP, must do, on the real program."""

import threading
from dataclasses import dataclass
from pathlib import Path

import pytest

from lab import runs
from lab.runs import messages
from tests.support.agents import await_agent, kill_agent, state
from tests.support.model import KEY, Fail, Model, Say, Shell
from tests.support.real import AGENTS, agent_module, real_agent
from tests.support.world import World, wait_until

FIRST = "Take your first turn"


@dataclass
class Rig:
    world: World
    agent: object
    model: Model
    root: Path

    def configure(self, **profile):
        start = {"scope": "project", "first_turn_timeout": 120}
        profiles = {"overseer-default": self.agent.PROFILE | profile}
        self.world.settings(self.root, {"start": start, "profiles": profiles, "eyes": {"enabled": False}})

    def start(self, *args, code=0):
        return self.world.json("start", *args, cwd=self.root, code=code)

    def started(self):
        self.agent.trust(self.world, self.root)
        report = self.start()
        await_agent(self.root, "idle")
        return report

    def wake(self, text):
        """Send as the eyes do. Returns a function that gives the message's present state."""
        message_id = messages.send(runs.latest(self.root).folder, text, "wake")
        return lambda: state(self.root).messages[message_id]

    def confirmed(self, wake):
        wait_until(lambda: wake().status != "waiting", 90)
        assert wake().status == "confirmed", wake()

    def press(self, *keys):
        self.world.tmux("send-keys", "-t", runs.latest(self.root).pane, *keys)

    def guide(self, request):
        return self.agent.guide(request) if hasattr(self.agent, "guide") else request.system

    def screen(self):
        return self.world.screen(runs.latest(self.root).pane)


@pytest.fixture(params=AGENTS)
def rig(request, world, tools):
    with real_agent(request.param, world, tools) as model:
        rig = Rig(world, agent_module(request.param), model, world.repo("my api #1"))
        rig.configure()
        yield rig


def test_the_first_turn_is_confirmed_once_and_an_idle_agent_is_woken_around_a_draft(rig):
    assert rig.started()["first_turn"] == "confirmed"
    assert rig.start()["status"] == "reused"
    (first,) = rig.model.heard(FIRST)
    assert rig.world.run("guide", "overseer/start", cwd=rig.root).stdout.strip() in rig.guide(first)
    assert rig.agent.PROFILE["model"].rpartition("/")[2] in first.body.get("model", first.path)
    assert rig.agent.thinking(first) == rig.agent.PROFILE.get("thinking")

    rig.press("-l", "half a thought")
    wait_until(lambda: "half a thought" in rig.screen())
    for text in ("Wake one", "Wake two"):
        rig.confirmed(rig.wake(text))
        await_agent(rig.root, "idle")
        assert len(rig.model.heard(text)) == 1
    wait_until(lambda: "half a thought" in rig.screen())
    assert not rig.model.heard("half a thought")
    assert len(rig.model.answered) == 3


def test_a_wake_is_held_while_busy_and_arrives_after_an_interrupt(rig):
    rig.started()
    done = threading.Event()
    rig.model.on("Long turn", Say("Streaming", until=done))
    rig.model.on("Endless turn", Say("Forever", until=threading.Event()))
    rig.confirmed(rig.wake("Long turn"))
    held = rig.wake("Held wake")
    wait_until(lambda: rig.screen().count(" .") > 10 or state(rig.root).agent != "working")
    assert (state(rig.root).agent, held().accepted, rig.model.heard("Held wake")) == ("working", False, [])
    done.set()
    rig.confirmed(held)
    assert len(rig.model.heard("Held wake")) == 1

    rig.confirmed(rig.wake("Endless turn"))
    rig.press(*rig.agent.INTERRUPT)
    await_agent(rig.root, "idle")
    rig.confirmed(rig.wake("After the interrupt"))
    assert len(rig.model.heard("After the interrupt")) == 1


def test_a_permission_dialog_is_blocked_and_stays_unanswered(rig):
    rig.configure(**rig.agent.ask_permission(rig.world, rig.root))
    rig.started()
    rig.model.on("Touch it", Shell(f"touch {rig.world.home}/touched", escalate=True))
    rig.wake("Touch it")
    await_agent(rig.root, "blocked")
    held = rig.wake("Held wake")
    assert "dialog awaits a person" in rig.start()["message"]
    assert rig.world.json("send", ".", "Yes", cwd=rig.root, code=1)["status"] == "waiting"
    assert (state(rig.root).agent, held().accepted) == ("blocked", False)
    assert not (rig.world.home / "touched").exists()


def test_a_wrong_key_fails_the_first_turn_and_an_outage_may_be_tried_again(rig):
    rig.agent.trust(rig.world, rig.root)
    rig.model.key = "another"
    report = rig.start(code=1)
    assert (report["status"], report["first_turn"], report["prompt_failed"]) == ("started", "failed", True)
    assert "key" in report["message"] and KEY not in report["message"]
    assert state(rig.root).error.retry is False

    rig.model.key = KEY
    assert (rig.start()["status"], len(rig.model.heard(FIRST))) == ("reused", 1)
    await_agent(rig.root, "idle")

    working, rig.model.rule = rig.model.rule, lambda request: Fail(503)
    failed = rig.wake("During the outage")
    if rig.agent.PROFILE["harness"] == "opencode_acp":  # It keeps trying, and says nothing of that over the protocol.
        wait_until(lambda: len(rig.model.refused) > 2, 120)
        assert (failed().status, state(rig.root).agent) == ("waiting", "working")
        rig.model.rule = working
        return rig.confirmed(failed)
    wait_until(lambda: failed().status != "waiting", 120)
    assert (failed().status, failed().error.retry) == ("failed", True)
    rig.model.rule = working
    rig.confirmed(rig.wake("After the error"))


def test_a_start_up_dialog_is_shown_and_the_prompt_runs_once_after_it(rig):
    if not (words := rig.agent.distrust(rig.world, rig.root)):
        assert rig.start()["first_turn"] == "confirmed"  # This harness has no such dialog.
        return
    assert f"will stop to ask if it can trust {rig.root}." in str(rig.world.json("doctor", cwd=rig.root)["findings"])
    report = rig.start(code=1)
    assert (report["first_turn"], rig.model.answered) == ("unconfirmed", [])
    assert words in report["message"] and "overseer attach" in report["message"]
    rig.press(*rig.agent.ACCEPT_DIALOG)
    wait_until(lambda: state(rig.root).first_turn == "confirmed", 90)
    assert (rig.start()["status"], len(rig.model.heard(FIRST))) == ("reused", 1)


def test_a_killed_agent_resumes_its_conversation_unless_told_not_to(rig):
    rig.started()
    rig.confirmed(rig.wake("Remember the heron"))
    await_agent(rig.root, "idle")
    kill_agent(rig.root)
    report = rig.start()
    assert (report["status"], report["resumed"]) == ("started", True)
    (request,) = rig.model.heard("You were restarted")
    assert any("Remember the heron" in text for text in request.users)
    assert "# Project overseer" in rig.guide(request)

    assert rig.start("--restart", ".", "--fresh", "--yes")["resumed"] is False
    assert not any("heron" in text for text in rig.model.answered[-1].users)


def test_a_conversation_that_is_lost_starts_afresh_and_says_so(rig):
    rig.started()
    kill_agent(rig.root)
    lost = '{"event": "session", "id": "00000000-0000-4000-8000-000000000000"}\n'
    with (runs.latest(rig.root).folder / "signals.jsonl").open("a") as signals:
        signals.write(lost)
    report = rig.start()
    assert (report["first_turn"], report["resumed"]) == ("confirmed", False)
    assert "started afresh" in report["message"]
