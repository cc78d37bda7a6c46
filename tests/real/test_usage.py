"""Usage, interrupts, limits and compaction, on each real harness."""

import json
import threading
import time

import psutil
import pytest

from lab import runs
from lab.harnesses import MODEL_HARNESSES
from lab.usage import store, total
from tests.real.test_conformance import Rig
from tests.support.agents import await_agent, kill_agent, state
from tests.support.eyes import let_the_eyes_look
from tests.support.gemini_wire import THOUGHTS
from tests.support.model import Fail, Say, Shell, Tool
from tests.support.real import agent_module, real_agent
from tests.support.real.claude import usage_limit
from tests.support.world import wait_until, write

SUBAGENTS = {
    "claude": Tool("Agent", arguments={"description": "d", "prompt": "Dig here", "subagent_type": "general-purpose"}),
    "codex": Tool("spawn_agent", arguments={"message": "Dig here"}, namespace="multi_agent_v1"),
    "opencode": Tool("task", arguments={"description": "d", "prompt": "Dig here", "subagent_type": "general"}),
    "gemini": Tool("invoke_agent", arguments={"agent_name": "generalist", "prompt": "Dig here"}),
}


@pytest.fixture(params=MODEL_HARNESSES)
def rig(request, world, tools):
    with real_agent(request.param, world, tools) as model:
        model.metered = True
        rig = Rig(world, agent_module(request.param), model, world.repo("api"))
        rig.configure(permissions="full")
        yield rig


def harness(rig):
    return rig.agent.PROFILE["harness"]


def progress(rig):
    return store.read(rig.root).runs[-1].progress


def turn(rig, text):
    rig.confirmed(rig.wake(text))
    await_agent(rig.root, "idle")


def await_sums(rig):
    def sums():
        ours = total(store.read(rig.root).spends)
        sent = [request.tokens for request in rig.model.answered]
        theirs = [sum(tokens[name] for tokens in sent) for name in ("input", "output", "cache_read")]
        return [ours.input, ours.output, ours.cache_read], theirs

    deadline = time.monotonic() + 30
    wait_until(lambda: (both := sums())[0] == both[1] or time.monotonic() > deadline, 60)
    ours, theirs = sums()
    assert ours == theirs


def test_our_sums_are_what_the_model_sent_over_turns_a_subagent_and_a_resume(rig):
    if harness(rig) == "gemini":  # Over the protocol it refuses a subagent that is not named.
        rig.configure(permissions="full", args=["--allowed-tools", "generalist"])
    rig.started()
    rig.model.on("Use a tool", Shell("true"))
    turn(rig, "Use a tool")
    await_sums(rig)
    thoughts = THOUGHTS if harness(rig) == "gemini" else 0  # They do not stay in its conversation.
    assert progress(rig).context == sum(rig.model.answered[-1].tokens.values()) - thoughts
    assert progress(rig).context_limit or harness(rig) == "opencode"  # It knows no size for a home-made model.

    if harness(rig) in SUBAGENTS:  # Pi has none without an extension.
        rig.model.on("Delegate", SUBAGENTS[harness(rig)])
        rig.confirmed(rig.wake("Delegate"))
        wait_until(lambda: rig.model.heard("Dig here"), 90)
        turn(rig, "Anything else?")
        await_sums(rig)

    kill_agent(rig.root)
    assert rig.start()["resumed"] is True
    turn(rig, "Once more")
    await_sums(rig)
    report = rig.world.json("cost", "--by", "model", cwd=rig.root)
    if harness(rig) in ("claude", "gemini"):
        assert report["total"]["usd"] > 0 == report["total"]["unpriced"]
    else:
        assert report["total"]["unpriced"] == len(rig.model.answered)
        assert [group["key"].rpartition("/")[2] for group in report["groups"]] == ["m1"]
    assert report["skipped"] == 0


@pytest.mark.parametrize("rig", ["claude"], indirect=True)
def test_our_dollars_are_claudes_own_and_the_users_status_line_stays(rig):
    given = rig.world.home / "given.json"
    mine = {"type": "command", "command": f"cat > {given}.new; mv {given}.new {given}; echo 'My own line'"}
    write(rig.world.home / ".claude/settings.json", json.dumps({"statusLine": mine}))
    rig.started()
    wait_until(lambda: "My own line" in rig.screen())

    done, rule = threading.Event(), rig.model.rule
    rig.model.rule = lambda request: Say("Digging", until=done) if request.result == "deep" else rule(request)
    rig.model.on("Delegate", SUBAGENTS["claude"])
    rig.model.on("Dig here", Shell("printf deep"))
    rig.confirmed(rig.wake("Delegate"))
    wait_until(lambda: any(request.result == "deep" for request in rig.model.answered), 90)
    done.set()
    turn(rig, "Anything else?")
    await_sums(rig)
    claudes = lambda: json.loads(given.read_text())["cost"]["total_cost_usd"]  # noqa: E731
    wait_until(lambda: total(store.read(rig.root).spends).usd == pytest.approx(claudes()))
    assert claudes() > 0


def test_an_interrupt_ends_the_turn_with_no_further_call_and_keeps_a_draft(rig):
    rig.started()
    rig.model.on("Endless turn", Say("Forever", until=threading.Event()))
    rig.model.on("After the interrupt", Say())  # It may come with the unanswered prompt before it.
    rig.confirmed(rig.wake("Endless turn"))
    rig.press("-l", "half a thought")
    wait_until(lambda: "half a thought" in rig.screen())
    calls = len(rig.model.answered)
    (runs.latest(rig.root).folder / "interrupt").touch()
    await_agent(rig.root, "idle")
    turn(rig, "After the interrupt")
    assert len(rig.model.answered) == calls + 1
    wait_until(lambda: "half a thought" in rig.screen())


def limit(rig, reset):
    anthropic = usage_limit(reset)
    window = {"used-percent": 100, "window-minutes": 300, "reset-at": reset}
    openai = {f"x-codex-primary-{name}": value for name, value in window.items()}
    return {
        "pi": anthropic,
        "claude": anthropic,
        "codex": Fail(429, openai, {"type": "usage_limit_reached", "resets_at": reset}),
        "opencode": Fail(429, {"Retry-After": int(reset - time.time())}),
    }[harness(rig)]


@pytest.mark.parametrize("rig", ["pi", "claude", "codex", "opencode"], indirect=True)  # ACP has no word for it.
def test_a_subscriptions_limit_says_when_it_ends(rig):
    rig.started()
    reset = int(time.time()) + 7200
    working, rig.model.rule = rig.model.rule, lambda request: limit(rig, reset)
    rig.wake("At the limit")
    assert wait_until(lambda: getattr(state(rig.root).error, "retry_at", None), 90) == pytest.approx(reset, abs=30)
    assert state(rig.root).error.resumes == (harness(rig) == "claude")

    rig.model.rule = working
    turn(rig, "After buying more")
    assert state(rig.root).error is None


@pytest.mark.parametrize("rig", ["pi", "codex", "opencode"], indirect=True)
def test_compaction_keeps_a_draft_and_the_agent_can_be_woken_after_it(rig):
    if harness(rig) == "pi":  # Or it keeps the whole of so short a conversation.
        file = rig.world.home / ".pi/agent/settings.json"
        write(file, json.dumps(json.loads(file.read_text()) | {"compaction": {"keepRecentTokens": 1}}))
    rig.started()
    turn(rig, "Remember the heron")
    await_sums(rig)
    full = progress(rig).context
    rig.press("-l", "half a thought")
    wait_until(lambda: "half a thought" in rig.screen())
    (runs.latest(rig.root).folder / "compact").touch()
    wait_until(lambda: (progress(rig).context or 0) < full, 90)
    turn(rig, "After the compaction")
    wait_until(lambda: "half a thought" in rig.screen())
    assert not rig.model.heard("half a thought")


def with_eyes(rig, compact_at=None, **sections):
    sections["eyes"] = {"interval": 0.5, "compact_at": compact_at}
    start, profile = {"scope": "project", "first_turn_timeout": 120}, rig.agent.PROFILE | {"permissions": "full"}
    rig.world.settings(rig.root, {"start": start, "profiles": {"overseer-default": profile}, **sections})


@pytest.mark.parametrize("rig", ["claude", "gemini"], indirect=True)
def test_a_full_overseer_that_cannot_compact_starts_afresh_but_not_over_a_draft(rig):
    with_eyes(rig, compact_at=1)
    rig.started()
    rig.press("-l", "half a thought")
    wait_until(lambda: "half a thought" in rig.screen())
    first = runs.latest(rig.root)
    turn(rig, "Remember the heron")
    wait_until((first.folder / "compact-after").exists, 60)
    forks = (each for each in rig.world.processes() if "overseer.daemon.work" in each.cmdline())
    psutil.wait_procs([each for each in forks if "overseer.daemon.work" in each.parent().cmdline()], 60)
    let_the_eyes_look(rig.root)
    assert runs.latest(rig.root).id == first.id and "half a thought" in rig.screen()

    rig.press("C-u")
    wait_until(lambda: "half a thought" not in rig.screen())
    turn(rig, "Which bird was it?")
    assert "Remember the heron" in "".join(rig.model.answered[-1].users)
    wait_until(lambda: runs.latest(rig.root).id != first.id or progress(rig).context is None, 120)
    wait_until(lambda: state(rig.root).first_turn == "confirmed" and state(rig.root).agent == "idle", 120)
    turn(rig, "And now?")
    last = rig.model.heard("And now?")[-1]
    assert "heron" not in "".join(last.users) and "# Project overseer" in rig.guide(last)
    await_sums(rig)


def test_a_budget_stops_an_agent_that_would_go_on_for_ever(rig):
    prices = {"m1": {"input": 1, "output": 1}}
    with_eyes(rig, prices=prices, work={"max_usd_per_day": 1000})
    rig.started()
    await_sums(rig)
    each = rig.world.json("cost", cwd=rig.root)["total"]["usd"]
    with_eyes(rig, prices=prices, work={"max_usd_per_day": each * 2.5})
    rig.model.rule = lambda request: Shell(f"sleep 2; echo {request.tokens['input']}")
    rig.confirmed(rig.wake("Never stop"))
    wait_until((runs.latest(rig.root).folder / "interrupt-after").exists, 120)
    await_agent(rig.root, "idle")
    calls = len(rig.model.answered)
    let_the_eyes_look(rig.root, 3)
    assert len(rig.model.answered) == calls >= 3
    assert [need["kind"] for need in rig.world.json("status", cwd=rig.root)["needs"]] == ["budget_spent"]
    print(f"{harness(rig)}: {calls - 3} calls after the one that crossed the limit")
