"""What is particular to Claude Code, on the real program."""

import json
import os
import shlex
import sys

import pytest

from lab import runs
from lab.agents.guides import named_guide
from lab.agents.launch import Order, launch
from lab.agents.profiles import Agent
from lab.harnesses import claude
from lab.runs import messages
from lab.settings.sections import Profile
from lab.terminal import terminal
from tests.support.agents import await_agent, state
from tests.support.model import KEY, Fail, Say, Shell
from tests.support.real import real_agent
from tests.support.real.claude import PROFILE, trust
from tests.support.world import wait_until, write

SEAT = "worker-x"


@pytest.fixture
def model(world, tools):
    with real_agent("claude", world, tools) as model:
        yield model


def project(world, profile=None, **start):
    profiles = {"overseer-default": PROFILE | (profile or {})}
    root = world.repo("api", {"start": {"scope": "project", **start}, "profiles": profiles, "eyes": {"enabled": False}})
    trust(world, root)
    return root


def wake(root, text, seat=runs.OVERSEER):
    """The message, once it is confirmed or has failed."""
    name = messages.send(runs.latest(root, seat).folder, text, "wake")
    wait_until(lambda: state(root, seat).messages[name].status != "waiting", 90)
    return state(root, seat).messages[name]


def results(model):
    return [request.result for request in model.answered if request.result is not None]


@pytest.mark.parametrize(
    ("profile", "root_trusted"),
    [
        ({"permissions": "edit"}, False),
        ({"permissions": "full"}, True),
        ({"permissions": "full", "env": {"IS_SANDBOX": "1"}}, False),  # Root's only way into the bypass mode.
    ],
    ids=["edit", "full", "bypass"],
)
def test_a_coworker_commits_in_a_new_worktree_with_no_keypress(world, model, monkeypatch, profile, root_trusted):
    root, tree = world.repo("api"), world.folder / "api.worktrees/x"
    world.git(root, "worktree", "add", "-q", tree)
    if root_trusted:
        trust(world, root)
    model.on("Do the task", Shell("echo done > work.txt && git add -A && git commit -qm Work && overseer observe"))
    model.on("Reach outside", Shell(f"touch {world.home}/outside"))
    profile = Profile(harness="claude", trust_worktrees=True, **profile)
    agent, guide = Agent("worker", profile, claude, profile.env), named_guide("overseer/start", root)
    monkeypatch.setattr(os, "environ", world.env)
    with runs.hold_seat(root, SEAT):
        launch(terminal(), [Order(root, SEAT, tree, SEAT, agent, guide, "Do the task", 120, "api")], [])

    assert "overseer.observation/v1" in wait_until(lambda: results(model), 90)[0]
    assert world.git(tree, "log", "-1", "--format=%s") == "Work"
    assert state(root, SEAT).first_turn == "confirmed"
    assert claude.will_ask_trust(tree, world.env) is not root_trusted  # No answer was saved for the user.

    assert wake(root, "Reach outside", SEAT).status == "confirmed"
    await_agent(root, "blocked" if profile.permissions == "edit" else "idle", SEAT)
    assert (world.home / "outside").exists() == (profile.permissions == "full")


def test_a_refused_key_is_told_early_and_claudes_own_retries_go_on(world, model):
    del world.env["CLAUDE_CODE_MAX_RETRIES"]
    root, model.key = project(world), "another"
    for _ in range(2):
        report = world.json("start", cwd=root, code=1)
        assert report["first_turn"] == "failed" and "401" in report["message"]
    assert (state(root).agent, state(root).error.retry) == ("working", False)

    model.key = KEY
    wait_until(lambda: state(root).first_turn == "confirmed", 120)
    assert (len(state(root).messages), len(model.answered), state(root).error) == (1, 1, None)

    replies = [Fail(503), Fail(503), Fail(503), Say()]
    model.rule = lambda request: replies.pop(0)
    message = wake(root, "During an outage")
    assert (message.status, message.error, replies) == ("confirmed", None, [])


def test_the_users_hooks_run_and_what_fires_no_hook_leaves_it_reachable(world, model):
    gate = {"type": "command", "command": "if grep -q Forbidden; then exit 2; fi"}
    text = json.dumps({"hooks": {"UserPromptSubmit": [{"hooks": [gate]}]}})
    own = write(world.home / ".claude/settings.json", text)
    root = project(world, {"permissions": "ask"})
    model.on("Take your first turn", Shell("overseer guide --mine"))
    model.on("Touch it", Shell("touch touched"))
    world.json("start", cwd=root)
    assert "# Project overseer" in wait_until(lambda: results(model), 60)[0]

    assert (wake(root, "Forbidden words").status, model.heard("Forbidden words")) == ("failed", [])
    wake(root, "Touch it")
    wait_until(lambda: state(root).detail == "permission prompt for Bash", 60)
    world.tmux("send-keys", "-t", runs.latest(root).pane, "Escape")
    assert wake(root, "A secret heron").status == "confirmed"

    (request,) = model.heard("A secret heron")
    assert "act on it" in request.new and "NOT USER INPUT" not in request.new
    assert own.read_text() == text and not (root / "touched").exists()
    kept = {path.name: path.read_text() for path in runs.latest(root).folder.iterdir() if path.is_file()}
    assert kept.pop("last-wake") == "A secret heron"  # The sender's copy, for a retry. No hook's input is kept.
    assert not any(secret in text for text in kept.values() for secret in ("heron", "touch touched", KEY))


def test_its_children_pass_on_none_of_its_variables_and_a_resumed_run_gets_the_new_guide(world, model):
    guide = write(world.folder / "guide.md", "The old guide.")
    root = project(world, {"permissions": "full"}, instructions=str(guide))
    script = "from lab.system.environment import caller_environment; print(*caller_environment())"
    model.on("You were restarted", Shell(shlex.join([sys.executable, "-c", script])))
    world.json("start", cwd=root)
    await_agent(root, "idle")
    guide.write_text("The new guide.")
    assert world.json("start", "--restart", ".", "--yes", cwd=root)["resumed"]

    (request,) = model.heard("You were restarted")
    assert "The new guide." in request.system and "The old guide." not in request.system
    names = set(wait_until(lambda: results(model), 60)[0].split())
    of_the_pane = {"TMUX", "TMUX_PANE", "TERM_PROGRAM", "TERM_PROGRAM_VERSION"}
    assert names - of_the_pane - {"PWD", "OLDPWD", "SHLVL", "LOGNAME", "_"} == set(world.env)
