"""A plan's cost is that of its planner, its tasks and its reviews, wherever it is shown."""

import pytest

from lab.cases import load_cases
from tests.support import autopilot as auto
from tests.support.autopilot import project, script
from tests.support.plans import await_plan, by_key, plan_file, task
from tests.support.spending import spend


@pytest.mark.slow
def test_a_plan_shows_its_whole_cost_and_assembling_it_is_no_launch(world):
    for name in ("api", "web"):
        project(world, name=name, max_launches_per_day=3)
    lab = world.lab("api", "web", settings=auto.lab_settings(max_launches_per_day=7))
    path = plan_file(world, task("a", project="api"), task("b", project="web"))
    script(world, "goal-planner", f"{spend(1)}; overseer plan submit {path}; report")
    by_key(world, "worker", "a", f"{spend(2)}; usual")
    by_key(world, "reviewer", "b", f"{spend(4)}; usual")
    plan = world.json("plan", "new", "Stop floods", cwd=lab)["id"]
    script(world, f"reviewer-plan-{plan}-1", f"{spend(8)}; usual")

    def asked(status):
        name = await_plan(lab, plan, status).case
        return next(each for each in load_cases(lab).items if each.id == name).context

    assert "$1.00 at list prices" in asked("proposed")
    world.run("approve", plan, cwd=lab)
    assert "$23.00 at list prices" in asked("awaiting_approval")
    assert "awaiting approval, $23.00" in world.run("status", cwd=lab, code=None).stdout
    approval, *launches = world.json("digest", cwd=lab)["needs"]
    assert (approval["cost"]["usd"], {each["kind"] for each in launches}) == (23, {"budget_spent"})
    world.run("approve", plan, cwd=lab)
    await_plan(lab, plan, "done")

    assert world.json("plan", "show", plan, cwd=lab)["cost"]["usd"] == 23
    [group] = world.json("cost", "--by", "plan", cwd=lab)["groups"]
    assert (group["key"], group["usd"]) == (plan, 23)
    assert "assembly" not in world.run("cost", "--by", "role", cwd=lab).stdout
