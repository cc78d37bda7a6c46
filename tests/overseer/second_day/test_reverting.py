"""`revert` undoes a merge by code, and asks first."""

import pytest

from tests.support import autopilot as auto
from tests.support.autopilot import await_end, heard, project, script
from tests.support.plans import await_plan, plan_file, task
from tests.support.work import commit


def agents(world):
    return sorted(path.name for path in (world.folder / "heard").iterdir())


@pytest.mark.parametrize("method", ["merge", "squash"])
def test_a_task_is_undone_with_no_agent_and_later_work_stays(world, method):
    root = project(world, "t1", ship={"method": method})
    assert "no work" in world.run("revert", "t1", cwd=root, code=1).stderr
    script(world, "worker-t1-1", "save one.txt; save README.md Theirs.; report")
    world.run("run", "t1", cwd=root)
    await_end(root, "t1")
    later, before = commit(world, root, "later.txt"), agents(world)
    new = world.json("revert", "t1", cwd=root)["task"]
    assert world.json("revert", "t1", cwd=root)["task"] == new
    auto.approval(root, new)
    assert world.git(root, "rev-parse", "main") == later
    world.run("approve", new, cwd=root)
    assert await_end(root, new) == ["done"] and agents(world) == before
    assert world.git(root, "diff", "--name-only", world.git(root, "rev-list", "--max-parents=0", "main")) == "later.txt"
    assert "nothing to revert" in world.run("revert", "t1", cwd=root, code=1).stderr


@pytest.mark.slow
def test_a_conflict_goes_to_a_worker(world):
    root = project(world, "t1")
    world.run("run", "t1", cwd=root)
    await_end(root, "t1")
    commit(world, root, "t1.txt", "Mine now.\n")
    new = world.json("revert", "t1", cwd=root)["task"]
    auto.approval(root, new)
    assert "conflicts with later work in t1.txt" in heard(world, f"worker-{new}-1")[0] and heard(
        world, f"reviewer-{new}-1"
    )


@pytest.mark.slow
def test_a_plan_is_undone_in_all_its_repositories_with_one_approval(world):
    roots = [project(world, name=name) for name in ("api", "web")]
    lab, trees = world.lab("api", "web"), [world.git(root, "rev-parse", "main^{tree}") for root in roots]
    file = plan_file(world, task("a", project="api"), task("b", project="web", after=["a"]))
    plan = world.json("plan", "submit", file, cwd=lab)["id"]
    world.run("approve", plan, cwd=lab)
    await_plan(lab, plan, "awaiting_approval")
    assert "not merged" in world.run("revert", plan, cwd=lab, code=1).stderr
    world.run("approve", plan, cwd=lab)
    await_plan(lab, plan, "done")
    before, undoing = agents(world), world.json("revert", plan, cwd=lab)["id"]
    await_plan(lab, undoing, "awaiting_approval", timeout=60)
    world.run("approve", undoing, cwd=lab)
    await_plan(lab, undoing, "done", timeout=60)
    assert [world.git(root, "rev-parse", "main^{tree}") for root in roots] == trees and agents(world) == before
    assert "== api/a: worker-" in world.run("logs", plan, cwd=lab).stdout


@pytest.mark.slow
def test_a_revert_that_was_begun_by_hand_goes_to_a_worker_and_a_reviewer(world):
    root = project(world, "t1")
    world.run("run", "t1", cwd=root)
    await_end(root, "t1")
    world.run("pause", cwd=root)
    new = world.json("revert", "t1", cwd=root)["task"]
    world.run("take", new, cwd=root)
    commit(world, root.with_name("api.worktrees") / new, "mine.txt")
    world.run("resume", cwd=root)
    world.run("run", new, cwd=root)
    auto.approval(root, new)
    assert heard(world, f"reviewer-{new}-1")
