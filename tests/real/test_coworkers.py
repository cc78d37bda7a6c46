"""Each real harness as a coworker under the autopilot: after a reboot, and in a lab's throwaway folder."""

import pytest

from lab.cases import load_cases
from lab.work import load_work
from tests.support.agents import await_agent
from tests.support.autopilot import await_end, await_phase
from tests.support.model import Shell
from tests.support.real import AGENTS, agent_module, real_agent
from tests.support.trackers import write_task
from tests.support.world import wait_until

pytestmark = pytest.mark.parametrize("harness", AGENTS)

REPORT = "overseer report --result success --summary Done"


def settings(harness, **work):
    profile = agent_module(harness).PROFILE
    return {"profiles": {"overseer-default": profile}, "start": {"first_turn_timeout": 120}, "work": work}


def test_after_a_reboot_a_worker_carries_on_in_its_own_conversation(world, tools, harness):
    root = world.repo("api", settings(harness, roles=["worker"], max_attempts=1))
    write_task(root, "t1", "# Write it down")
    with real_agent(harness, world, tools) as model:
        model.on("Write it down", Shell("echo half > work.txt && overseer hitl ask 'Which bird?'"))
        model.on("this conversation was resumed", Shell(f"git add -A && git commit -qm Work && {REPORT}"))
        world.run("run", "t1", cwd=root)
        (question,) = wait_until(lambda: load_cases(root).items, 120)
        wait_until(lambda: any(request.result for request in model.answered), 60)
        await_agent(root, "idle", "worker-t1-1")
        world.end()

        world.run("hitl", "answer", question.id, "The heron", cwd=root)
        world.run("advance", cwd=root)
        await_phase(root, "t1", "unreviewed")
        (request,) = model.heard("this conversation was resumed")
    assert "overseer hitl ask 'Which bird?'" in str(request.body).replace("\\", "")  # Only its own history has that.
    assert "The Captain's answer: The heron" in request.new
    assert [each.id for each in load_work(root, "t1").assignments] == ["worker-t1-1"]
    assert world.git(root, "show", "overseer/t1:work.txt") == "half"


def test_a_labs_planner_writes_and_submits_its_plan_with_no_keypress(world, tools, harness):
    lab = world.lab("api", "web", settings=settings(harness))
    text = "{title: Limits, goal: No floods, tasks: [{key: a, title: Count, text: Count them, project: api}]}"
    with real_agent(harness, world, tools) as model:
        model.on(
            "Stop floods", Shell(f"cat api/README.md && echo '{text}' > plan.yml && overseer plan submit plan.yml")
        )
        plan = world.json("plan", "new", "Stop floods.", cwd=lab)["id"]
        assert await_end(lab, f"plan-{plan}-draft1") == ["done"]
    assert wait_until(lambda: [case for case in load_cases(lab).items if case.kind == "approval" and case.open])
    assert not list((world.folder / "lab.repository.worktrees").iterdir())
