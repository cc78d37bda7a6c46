"""What is particular to Claude Code, on the real program."""

import json
import os
import shlex
import shutil
import sys
import time

import pytest

from lab import runs
from lab.agents.guides import named_guide
from lab.agents.launch import Order, launch
from lab.agents.profiles import Agent
from lab.cases import load_cases
from lab.harnesses import claude
from lab.runs import messages
from lab.settings.sections import Profile
from lab.terminal import terminal
from tests.support.agents import await_agent, kill_agent, state
from tests.support.autopilot import await_phase
from tests.support.model import KEY, Fail, Say, Shell, Tool
from tests.support.real import real_agent
from tests.support.real.claude import PROFILE, trust, usage_limit, use_a_key
from tests.support.trackers import write_task
from tests.support.world import wait_until, write

SEAT = "worker-x"
WORKER = "worker-t1-1"
SANDBOX_TOOLS = {name: shutil.which(name) for name in ("bwrap", "socat") if sys.platform == "linux"}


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
    use_a_key(world)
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


def watched_project(world, **profile):
    """A project with the eyes on, and the task `t1` for a worker alone."""
    settings = {"profiles": {"overseer-default": PROFILE | profile}, "start": {"scope": "project"}}
    root = world.repo("api", settings | {"work": {"roles": ["worker"], "max_attempts": 1}})
    write_task(root, "t1", "# Count the herons")
    trust(world, root)
    return root


def await_the_limits_menu(world, root, seat):
    wait_until(lambda: runs.latest(root, seat) and (error := state(root, seat).error) and not error.resumes)
    assert "What do you want to do?" in world.screen(runs.latest(root, seat).pane)
    assert "waits until" in world.run("status", cwd=root).stdout
    assert world.json("status", cwd=root)["needs"] == []
    return runs.latest(root, seat)


def test_an_overseer_at_the_limits_menu_goes_on_in_its_conversation_after_the_reset(world, model):
    write(world.home / ".claude/settings.json", json.dumps({"autoContinueAtUsageLimit": False}))
    root = watched_project(world)
    world.json("start", cwd=root)
    await_agent(root, "idle")
    reset = int(time.time()) + 12
    model.rule = model.side_rule = lambda request: usage_limit(reset) if time.time() < reset else Say()
    wake(root, "At the limit")
    run = await_the_limits_menu(world, root, runs.OVERSEER)

    wait_until(lambda: state(root).error is None, 60)
    assert (
        "Take your first turn" in "".join(model.answered[-1].users)
        and "# Project overseer" in model.answered[-1].system
    )
    assert (runs.latest(root), len(model.refused), len(model.heard("Take your first turn"))) == (run, 1, 1)
    assert not any(
        line["event"] in ("blocked", "unknown") for line in messages.json_lines(run.folder / "signals.jsonl")
    )


def test_eyes_resume_reaches_a_worker_at_the_weekly_limits_menu_each_time(world, model):
    root = watched_project(world, permissions="full", env={"IS_SANDBOX": "1"})
    limit = usage_limit(int(time.time()) + 3 * 86400, "seven_day")
    model.side_rule = lambda request: limit
    model.rule = lambda request: limit if model.answered else Shell("echo half > work.txt")
    world.run("run", "t1", cwd=root)
    run = await_the_limits_menu(world, root, WORKER)
    world.run("eyes", "resume", cwd=root)  # Too early: it meets the limit again.
    wait_until(lambda: [each.status for each in state(root, WORKER).recent] == ["confirmed", "failed"], 60)
    await_the_limits_menu(world, root, WORKER)

    model.side_rule = lambda request: Say()
    finish = Shell("git add -A && git commit -qm Work && overseer report --result success --summary Done")
    model.rule = lambda request: finish if len(model.answered) == 1 else Say()
    world.run("eyes", "resume", cwd=root)
    await_phase(root, "t1", "unreviewed")
    assert "The Captain is told" not in world.run("eyes", "log", cwd=root).stdout.partition("Resumed")[0]
    assert "echo half" in str(model.answered[1].body) and runs.latest(root, WORKER) == run
    assert world.git(root, "show", "overseer/t1:work.txt") == "half"


def test_an_overseer_that_is_started_again_while_its_limit_stands_waits_again(world, model):
    root = watched_project(world)
    world.json("start", cwd=root)
    await_agent(root, "idle")
    limit = usage_limit(int(time.time()) + 3 * 86400, "seven_day")
    model.rule = model.side_rule = lambda request: limit
    wake(root, "At the limit")
    await_the_limits_menu(world, root, runs.OVERSEER)
    kill_agent(root)
    assert "weekly limit" in world.json("start", cwd=root, code=1)["message"]
    await_the_limits_menu(world, root, runs.OVERSEER)

    model.rule = model.side_rule = lambda request: Say()
    world.run("eyes", "resume", cwd=root)
    wait_until(lambda: state(root).first_turn == "confirmed", 60)
    (request,) = model.heard("You were restarted")
    assert "You are the overseer" in request.users[0] and "You were restarted" not in request.users[0]


def test_a_worker_that_reaches_for_the_question_tool_is_refused_and_works_on(world, model):
    root = watched_project(world, permissions="full", env={"IS_SANDBOX": "1"})
    choices = [{"label": bird, "description": bird} for bird in ("Grey", "Purple")]
    question = {"question": "Which?", "header": "Heron", "options": choices, "multiSelect": False}
    replies = [Tool("AskUserQuestion", arguments={"questions": [question]}), Shell("overseer hitl ask 'Which?'")]
    model.rule = lambda request: replies.pop(0) if replies else Say()
    world.run("run", "t1", cwd=root)
    wait_until(lambda: load_cases(root).items, 60)
    assert not {"AskUserQuestion", "EnterPlanMode"} & {tool["name"] for tool in model.answered[0].body["tools"]}


def test_without_its_session_file_it_is_reached_by_the_socket_that_hooks_are_given(world, model):
    write(world.home / ".claude/sessions", "Not a folder.")
    root = project(world)
    world.json("start", cwd=root)
    for text in ("Wake one", "Wake two"):
        assert wake(root, text).status == "confirmed"
        await_agent(root, "idle")

    working, model.rule = model.rule, lambda request: usage_limit(int(time.time()) + 3 * 86400, "seven_day")
    wake(root, "At the limit")
    wait_until(lambda: state(root).error.retry_at)
    model.rule = working
    assert wake(root, "After buying more").status == "confirmed"


def test_overseer_commands_work_for_a_user_who_has_claudes_sandbox_on(world, model):
    for name, path in SANDBOX_TOOLS.items():
        (world.bin / name).symlink_to(path or pytest.skip(f"Claude's sandbox needs {name}"))
    sandbox = {"enabled": True, "failIfUnavailable": True, "excludedCommands": ["mkdir *"]}
    write(world.home / ".claude/settings.json", json.dumps({"sandbox": sandbox}))
    root = watched_project(world, permissions="full", env={"IS_SANDBOX": "1"})
    replies = [
        Shell(f"touch {world.home}/confined"),
        Shell(f"mkdir {world.home}/theirs"),
        Shell("overseer hitl ask 'Which?'"),
    ]
    model.rule = lambda request: replies.pop(0) if replies else Say()
    world.run("run", "t1", cwd=root)
    wait_until(lambda: len(results(model)) == 3, 60)
    assert len(load_cases(root).items) == 1, results(model)
    assert "Read-only" in results(model)[0] or "not permitted" in results(model)[0]
    assert (world.home / "theirs").exists() and not (world.home / "confined").exists()
