"""Plans in the board: their tree, and their two approvals."""

import pytest

from lab.plans.records import load_plan, open_plans
from tests.support.autopilot import project
from tests.support.board import open_board, piloted
from tests.support.plans import await_plan, by_key, plan_file, task
from tests.support.world import wait_until


@piloted
@pytest.mark.slow
async def test_a_plan_in_two_repositories_is_approved_followed_sent_back_and_merged(world):
    api, web = (project(world, name=name, critical_paths=["limits.py"]) for name in ("api", "web"))
    lab = world.lab("api", "web")
    tasks = task("count", project="api", text="Count [b]each[/] key. " * 9), task("wait", project="web", after="count")
    by_key(world, "worker", "count", "await go; save limits.py 'LIMIT = 5'; report")
    by_key(world, "worker", "wait", "save client.js 'retry(429)'; report")
    plan = world.json("plan", "submit", plan_file(world, *tasks), cwd=lab)["id"]
    async with open_board(lab, (100, 40)) as captain:
        await captain.press("enter", then="y approve")
        screen = await captain.see("Stop floods.", "Make and run 2 tasks?", "The plan: 2 tasks", "(after count)")
        assert screen.count("[b]each[/]") == 9
        await captain.press("y", then="Nothing needs you")
        await captain.press("3")
        await captain.until(lambda: "Do count" in captain.screen and "working" in captain.screen, 60)
        assert "└─ web/" in await captain.see("Rate limits", "running", "queued")
        (world.folder / "go").touch()

        first = await_plan(lab, plan, "awaiting_approval").case
        await captain.see("awaiting approval", "landed", "enter review")
        await captain.press("enter", then="y approve")
        await captain.see(
            "Merge api, then web?", "api: limits.py", "LIMIT = 5", "retry(429)", "! guarded_path", "✓ verify"
        )
        assert captain.screen.count("! guarded_path") == 1  # Nothing in web is.
        await captain.press("j", "j", "j", "c", *"six", "enter", "end", "c", *"sleep", "enter", "n", "enter")
        await captain.see(f"Rejected lab/plan-{plan}")

        again = await_plan(lab, plan, "awaiting_approval", other_than=first)
        assert [(each.project, each.key) for each in again.tasks[2:]] == [("api", "fix.1"), ("web", "fix.1")]
        told = {each.project: world.json("task", "show", each.task, cwd=lab) for each in again.tasks[2:]}
        assert "limits.py:1: six" in str(told["api"]) and "sleep" not in str(told["api"])
        assert "client.js:1: sleep" in str(told["web"]) and "six" not in str(told["web"])
        await captain.see("Fix: Rate limits", "enter review")
        await captain.press("enter", then="y approve")
        assert "+LIMIT = 5" not in await captain.see("Since you last looked: 2 files", "You said")
        await captain.press("y")
        await captain.see(f"Approved lab/plan-{plan}")
        await_plan(lab, plan, "done")
        await captain.see("No plan is open")
    assert (api / "limits.py").exists() and (web / "client.js").exists()


@piloted
@pytest.mark.slow
async def test_a_revised_plan_opens_on_what_changed_and_can_be_cancelled(world):
    root = project(world)
    plan = world.json("plan", "submit", plan_file(world, task("a"), task("b")), cwd=root)["id"]
    world.run("reject", plan, "--reason", "Use Redis for b.", cwd=root)
    wait_until(lambda: load_plan(root, plan).objections)
    revised = plan_file(world, task("a"), task("b", text="Use Redis."))
    world.run("plan", "submit", revised, "--revises", plan, cwd=root)
    async with open_board(root) as captain:
        await captain.press("enter", then="Since you last looked: 1 task (in all: 2 tasks)")
        assert "The text of a" not in await captain.see("-The text of b.", "+Use Redis.")
        await captain.press("d", then="The text of a")
        await captain.press("escape", "3", then="C cancel plan")
        await captain.press("C", then="Would cancel")
        await captain.press("y", then="No plan is open")
    assert load_plan(root, plan).cancelled


@pytest.mark.slow
@piloted
async def test_a_goal_goes_to_a_planner_with_no_overseer_running(world):
    root = project(world)
    async with open_board(root) as captain:
        await captain.press("G", *"Stop floods", "enter", then="has begun")
        await captain.press("3", then="Write the plan")
    assert [plan.goal for plan in open_plans(root)] == ["Stop floods"]
