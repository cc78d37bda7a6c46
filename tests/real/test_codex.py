"""What is particular to Codex, on the real program."""

import json
import re
import threading
from pathlib import Path

import psutil
import pytest

from lab import runs
from lab.cases import load_cases
from lab.harnesses import codex
from lab.runs import messages
from lab.work import load_work
from tests.support.agents import await_agent, kill_agent, scripted, state
from tests.support.github import running_github
from tests.support.model import Fail, Say, Shell
from tests.support.real import real_agent
from tests.support.real.codex import PROFILE, config_file, trust
from tests.support.trackers import write_task
from tests.support.world import wait_until, write


@pytest.fixture
def model(world, tools):
    with real_agent("codex", world, tools) as model:
        yield model


def configure(world, root, profile=None, **start):
    profiles = {"overseer-default": PROFILE | (profile or {})}
    world.settings(root, {"start": {"scope": "project", **start}, "profiles": profiles, "eyes": {"enabled": False}})
    trust(world, root)
    return root


def add_settings(world, text):
    write(config_file(world), f"{text}\n{config_file(world).read_text()}")


def wake(root, text, seat=runs.OVERSEER):
    """The message, once it is confirmed or has failed."""
    name = messages.send(runs.latest(root, seat).folder, text, "wake")
    wait_until(lambda: state(root, seat).messages[name].status != "waiting", 90)
    return state(root, seat).messages[name]


def shell(model, root, command, seat=runs.OVERSEER, escalate=False):
    """The output of a command that the model asks for."""
    before = len(model.answered)
    model.on(text := f"Command {before}.", Shell(command, escalate))
    wake(root, text, seat)
    return wait_until(lambda: [each.result for each in model.answered[before:] if each.result], 90)[0]


def test_overseer_alone_leaves_the_sandbox_and_its_agents_are_not_in_it(world, model):
    lab = world.lab("api")
    world.settings(world.folder / "api", scripted())
    configure(world, lab, {"args": ["-c", "sandbox_workspace_write.network_access=true"]}, scope="lab")
    world.json("start", "--scope", "lab", cwd=lab)
    settings = config_file(world).read_text()
    kill_agent(api := world.folder / "api")

    confined = shell(model, lab, "touch here ../api/there; overseer start --reconcile")
    assert (lab / "here").exists() and not (api / "there").exists()
    assert "outside the sandbox" in confined and state(api).agent == "dead"
    write_task(lab, "b1", "# Bootstrap")
    assert "outside the sandbox" in shell(model, lab, "overseer work-on --task b1 --bootstrap ../shop")
    assert load_work(lab, "b1") is None  # No launch was charged.

    assert '"status": "ready"' in shell(model, lab, "overseer start --reconcile --format json", escalate=True)
    assert state(api).first_turn == "confirmed" and runs.latest(api).process.alive()
    assert runs.latest(api).process.namespace == runs.latest(lab).process.namespace
    assert not any(name.startswith("CODEX_SANDBOX") for name in psutil.Process(runs.latest(api).process.pid).environ())

    model.on("Two commands", Shell("overseer projects; touch ../api/there", escalate=True))
    wake(lab, "Two commands")
    wait_until(lambda: state(lab).agent == "blocked" and "touch ../api/there" in state(lab).detail, 60)
    assert not (api / "there").exists() and config_file(world).read_text() == settings


def test_in_the_default_sandbox_it_observes_a_forge_and_acknowledges(world, model, tools):
    with running_github(tools) as github:
        pull, root = github.open_pull(), world.repo("api")
        world.env["WORK_TOKEN"] = github.tokens["alice"]
        world.settings(
            world.home, {"servers": {"work": {"kind": "github", "url": github.url, "token_env": "WORK_TOKEN"}}}
        )
        watched = {"remote": {"pull_requests": [{"server": "work", "repo": "team/api", "number": pull.number}]}}
        world.settings(
            root, {"start": {"scope": "project"}, "profiles": {"overseer-default": PROFILE}, "observe": watched}
        )
        trust(world, root)
        world.json("start", cwd=root)
        (name,) = re.findall(r"ack --wake ([\w-]+)", wait_until(lambda: model.heard("ack --wake"), 60)[0].new)

        assert "Acknowledged" in shell(model, root, f"overseer ack --wake {name}")
        assert world.json("observe", "--pending", cwd=root)["rows"] == []
        assert shell(model, root, "overseer observe --format json").count('"status": "degraded"') == 1
        write_task(root, "t1", "# New")
        (row,) = [row for row in world.json("observe", cwd=root)["rows"] if row["key"] == "task:t1"]
        assert "Acknowledged" in shell(model, root, f"overseer ack task:t1 {row['revision']}")
        seen = shell(model, root, "overseer observe --format json", escalate=True)
        assert "pr:work/team/api#" in seen and "degraded" not in seen


def coworker(world, root, *args):
    """The report of a `work-on` whose profile has opted in."""
    profile = PROFILE | {"permissions": "edit", "trust_worktrees": True}
    world.settings(root, {"profiles": {"overseer-default": profile}, "start": {"first_turn_timeout": 120}})
    write_task(root, "t1", "# Choose a port")
    return world.json("work-on", "--task", "t1", *args, cwd=root)


def test_a_coworker_asks_applies_and_acknowledges_inside_the_sandbox_and_writes_nothing_else(world, model):
    root = world.repo("api")
    work = coworker(world, root)
    seat = work["assignment"]

    assert "Read-only" in shell(model, root, f"touch {root}/out", seat) and not (root / "out").exists()
    assert "outside the sandbox" in shell(model, root, "overseer hitl ask Code --secret CODE -- true", seat)
    shell(model, root, "overseer hitl ask 'Which port?'", seat)
    (case,) = load_cases(root).items
    world.run("hitl", "answer", case.id, "8080", cwd=root)
    (name,) = re.findall(r"ack --wake ([\w-]+)", wait_until(lambda: model.heard("ack --wake"), 60)[0].new)
    assert f"hitl:{case.id}" in shell(model, root, "overseer observe --pending", seat)
    said = shell(model, root, f"overseer hitl apply {case.id} && overseer ack --wake {name}", seat)
    assert "8080" in said and "Acknowledged" in said
    assert codex.will_ask_trust(Path(work["worktree"]), world.env)  # No answer was saved for the user.


def test_a_bootstrap_worker_makes_a_repository_inside_the_sandbox(world, model):
    lab = world.lab()
    seat = coworker(world, lab, "--bootstrap", "../shop")["assignment"]
    report = "overseer report --result success --summary Done"
    assert "Reported." in shell(model, lab, f"git init -q && git commit -q --allow-empty -m Begin && {report}", seat)


def test_a_long_guide_joins_the_users_own_instructions_hooks_and_folders(world, model):
    guide = "".join(f'{n} "quoted" \\n \\ é 🦆 $HOME\t\x7f\n' for n in range(2200)) + "The end."
    assert len(guide.encode()) > 64 * 1024
    root = world.repo("api")
    write(root / "guide.md", guide)
    (extra := world.folder / "extra").mkdir()
    add_settings(world, 'developer_instructions = "Speak like a pirate."')
    gate = {"type": "command", "command": "if grep -q Forbidden; then echo no >&2; exit 2; fi"}
    write(world.home / ".codex/hooks.json", json.dumps({"hooks": {"UserPromptSubmit": [{"hooks": [gate]}]}}))
    configure(world, root, {"permissions": "edit", "args": ["--add-dir", str(extra)]}, instructions="guide.md")

    assert "Hooks need review" in world.json("start", cwd=root, code=1)["message"]
    pane = runs.latest(root).pane
    world.tmux("send-keys", "-t", pane, "Down", "Enter")  # Trust all.
    wait_until(lambda: state(root).first_turn == "confirmed", 60)
    assert f"Speak like a pirate.\n\n{guide}" in model.answered[0].system

    assert (wake(root, "Forbidden words").status, model.heard("Forbidden words")) == ("failed", [])
    said = shell(model, root, "touch ../extra/file && git add -A && git commit -qm Work")
    assert world.git(root, "log", "-1", "--format=%s") == "Work", said


def test_a_resumed_conversation_takes_the_profiles_present_level_and_model(world, model):
    root = configure(world, world.repo("api"), {"permissions": "full"})
    world.json("start", cwd=root)
    shell(model, root, "touch ../full")
    assert (world.folder / "full").exists()

    configure(world, root, {"permissions": "ask", "model": "m2", "thinking": "low"})
    assert world.json("start", "--restart", ".", "--yes", cwd=root)["resumed"]
    assert "Read-only" in shell(model, root, "touch asked")
    assert "overseer.observation/v1" in shell(model, root, "overseer observe --format json", escalate=True)
    body = model.answered[-1].body
    assert (body["model"], body["reasoning"]["effort"]) == ("m2", "low")


def test_it_follows_a_new_conversation_and_nothing_outlives_it(world, model):
    root = configure(world, world.repo("api"))
    world.json("start", cwd=root)
    await_agent(root, "idle")
    run, first = runs.latest(root), state(root).session
    world.tmux("send-keys", "-t", run.pane, "-l", "/new")
    wait_until(lambda: "start a new chat" in world.screen(run.pane))
    world.tmux("send-keys", "-t", run.pane, "Enter")
    wait_until(lambda: state(root).session != first)

    model.on("Over the limit", Fail(429))
    assert wake(root, "Over the limit").error.retry
    model.on("Endless turn", Say("Forever", until=threading.Event()))
    assert wake(root, "Endless turn").status == "confirmed"
    wait_until(lambda: "Forever" in world.screen(run.pane))
    (request,) = model.heard("Endless turn")
    assert "# Project overseer" in request.system and not any("first turn" in text for text in request.users)

    kill_agent(root)
    tmux = int(world.tmux("display", "-p", "#{pid}"))
    wait_until(lambda: [process.pid for process in world.processes()] == [tmux])


def test_a_server_that_fails_is_reported(world, model):
    root = configure(world, world.repo("api"), {"args": ["-c", "sandbox_workspace_write.network_access=3"]})
    report = world.json("start", cwd=root, code=1)
    assert report["status"] == "blocked" and "network_access" in report["message"]

    configure(world, root)
    world.json("start", cwd=root)
    await_agent(root, "idle")
    (server,) = [each for each in world.processes() if each.name() == "codex" and "app-server" in each.cmdline()]
    server.kill()
    await_agent(root, "unknown")
    assert "app server has ended" in state(root).detail
