"""The wheel as a user installs it today, with the newest libraries that it allows, on each real agent."""

import json
import re

import pytest

from lab import runs
from tests.support.agents import await_agent, state
from tests.support.model import Say, Shell
from tests.support.real import AGENTS, agent_module, real_agent
from tests.support.world import REPOSITORY, wait_until

GOAL = "Greet people, and see them off"
PLAN = {
    "title": "Manners",
    "goal": GOAL,
    "tasks": [
        {"key": "hello", "title": "Greet", "text": "Put Ahoy in hello.txt"},
        {"key": "bye", "title": "See off", "text": "Put Farewell in bye.txt", "after": ["hello"]},
    ],
}
REPORT = "overseer report --result success --summary Done"


def project(world, harness, model, **settings):
    agent = agent_module(harness)
    world.confine()
    profile = dict(agent.PROFILE)
    if harness == "codex":  # With an account, and a model whose successor it would offer.
        agent.log_in(world, model)
        profile["model"] = "gpt-5.5"
    start = {"scope": "project", "first_turn_timeout": 120}
    root = world.repo("api", {"profiles": {"overseer-default": profile}, "start": start, **settings})
    agent.trust(world, root)
    return root


@pytest.mark.parametrize("harness", AGENTS)
def test_an_agent_takes_whole_turns_and_stays_alive(world, tools, installed, harness):
    with real_agent(harness, world, tools) as model:
        model.metered = True
        root = project(world, harness, model, eyes={"enabled": False})
        assert world.json("start", cwd=root)["first_turn"] == "confirmed"
        await_agent(root, "idle")
        run = runs.latest(root).id
        world.run("send", ".", "Once more", cwd=root)
        wait_until(lambda: world.json("cost", cwd=root)["total"]["calls"] == 2, every=0.5)
        await_agent(root, "idle")
        assert world.json("start", cwd=root)["status"] == "reused"
        assert (runs.latest(root).id, state(root).error, len(model.heard("Once more"))) == (run, None, 1)
        (on_agents_path,) = world.home.glob(".local/state/overseer/**/overseer")
        assert str(installed.parent) in on_agents_path.read_text() and not installed.is_relative_to(REPOSITORY)


def role(agent, request):
    guide = agent.guide(request) if hasattr(agent, "guide") else request.system
    title = re.search(r"^# (Goal planner|Worker|Reviewer)$", guide, re.M)
    return title[1] if title and GOAL in request.new else None


def play(agent, request):
    """What each role's guide says, in answer to its brief."""
    command = None
    match role(agent, request):
        case "Goal planner":
            command = f"echo '{json.dumps(PLAN)}' > plan.yml && overseer plan submit plan.yml"
        case "Worker":
            word, file = re.search(r"Put (\w+) in (\w+\.txt)", request.new).groups()
            command = f"echo {word} > {file} && git add {file} && git commit -qm {word} && {REPORT}"
        case "Reviewer":
            command = f"grep Ahoy hello.txt && {REPORT}"
    print(f"{request.new[-500:] or request.result}\n=> {command}\n")  # The story of a failure.
    return Shell(command) if command else Say()


@pytest.mark.timeout(600)
@pytest.mark.parametrize("harness", ["claude", "codex", "gemini"])
def test_a_goal_is_planned_built_reviewed_and_merged_after_two_approvals(world, tools, installed, harness):
    agent = agent_module(harness)
    with real_agent(harness, world, tools) as model:
        model.rule = lambda request: play(agent, request)
        root = project(world, harness, model, work={"verify": [["grep", "Ahoy", "hello.txt"]]}, eyes={"interval": 1})
        base = world.git(root, "rev-parse", "main")
        plan = world.json("plan", "new", GOAL, cwd=root)["id"]

        def reached(status):
            shown = world.json("plan", "show", plan, cwd=root, code=None)
            return shown["status"] == status and (status == "done" or shown["case"])

        for status in ("proposed", "awaiting_approval"):
            wait_until(lambda status=status: reached(status), 240, every=2)
            assert world.git(root, "rev-parse", "main") == base
            world.run("approve", plan, cwd=root)
        wait_until(lambda: reached("done"), 120, every=1)

    assert [world.git(root, "show", f"main:{name}") for name in ("hello.txt", "bye.txt")] == ["Ahoy", "Farewell"]
    assert world.git(root, "merge-base", base, "main") == base and (root / "bye.txt").exists()
    wait_until(lambda: len(world.git(root, "worktree", "list").splitlines()) == 1)
    roles = [name for request in model.answered if (name := role(agent, request))]
    assert roles == ["Goal planner", "Worker", "Reviewer", "Worker", "Reviewer", "Reviewer"]
    assert world.bugs() == []
