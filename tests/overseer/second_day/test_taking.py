"""The Captain takes a task over, and gives it back."""

from pathlib import Path

import pytest

from lab import runs
from tests.support import autopilot as auto
from tests.support.autopilot import await_end, heard, needs, project, script
from tests.support.work import commit
from tests.support.world import wait_until, write


def taken_midway(world):
    root = project(world, "t1", max_attempts=1)
    script(world, "worker-t1-1", 'save half.txt; touch "$TEST_WORLD/began"; await never')
    world.run("run", "t1", cwd=root)
    wait_until((world.folder / "began").exists)
    tree = Path(world.json("take", "t1", cwd=root)["worktree"])
    assert not runs.latest(root, "worker-t1-1").process.alive()
    assert world.git(tree, "log", "-1", "--format=%s") == "Write half.txt" and needs(world, root) == []
    return root, tree


def test_what_the_captain_has_finished_goes_to_the_reviewer_and_no_worker(world):
    root, tree = taken_midway(world)
    assert "taken it over" in world.run("work-on", "t1", cwd=root, code=1).stderr
    write(tree / "mine.txt", "Mine.\n")
    assert "not committed: mine.txt" in world.run("run", "t1", "--review", cwd=root, code=1).stderr
    commit(world, tree, "mine.txt")
    world.run("run", "t1", "--review", cwd=root)
    assert await_end(root, "t1") == ["done"] and (root / "mine.txt").exists() and (root / "half.txt").exists()
    assert heard(world, "reviewer-t1-1") and not heard(world, "worker-t1-2")


def test_a_worker_carries_on_from_what_the_captain_left(world):
    root, tree = taken_midway(world)
    write(tree / "mine.txt", "Mine.\n")
    script(world, "worker-t1-2", "git add mine.txt; usual")
    world.run("run", "t1", cwd=root)
    assert await_end(root, "t1") == ["done"] and (root / "mine.txt").exists()
    assert "mine.txt" in heard(world, "worker-t1-2")[0]


@pytest.mark.parametrize("begun", [False, True])
@pytest.mark.slow
def test_a_task_is_taken_before_it_begins_or_at_its_approval(world, begun):
    root = project(world, "t1", approval="captain")
    if begun:
        world.run("run", "t1", cwd=root)
        auto.approval(root, "t1")
    head = commit(world, world.json("take", "t1", cwd=root)["worktree"], "mine.txt")
    assert needs(world, root) == [] and world.json("why", "t1", cwd=root)["phase"] == "taken"
    world.run("run", "t1", "--review", cwd=root)
    assert auto.approval(root, "t1").page.text("head") == head
