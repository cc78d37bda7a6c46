"""A night that the second release left midway is carried to its end."""

import json
import subprocess
from dataclasses import asdict

import pytest

from lab.roots import state_dir
from lab.state.schema import store_file
from lab.system.processes import identify
from lab.work import load_work
from tests.support import autopilot
from tests.support.plans import await_plan
from tests.support.work import killed_at
from tests.support.world import wait_until, write
from tests.upgrade.fixture import restore


@pytest.mark.parametrize("fixture", ["b354b44", "b354b44-host"])
@pytest.mark.slow
def test_the_autopilot_and_a_plan_carry_on(world, fixture):
    lab, root = restore(world, fixture)
    (plan,) = [path.stem for path in (state_dir(lab) / "autopilot/plans/open").iterdir()]

    def overseer(*args):
        return world.json(*args, cwd=lab, code=None)

    timeline = "\n".join(each["event"] for each in overseer("why", "api/reworked")["timeline"])
    for said in (
        "by the Captain",
        "reviewer-reworked-1 failed: It lacks a test.",
        "verify on",
        "worker-reworked-2 began",
    ):
        assert said in timeline
    assert [each.failed_by for each in load_work(root, "reworked").verdicts] == ["report", ""]
    assert overseer("record", "--task", "api/done")["cost"]["usd"] == 1.5
    assert "1 draft" in overseer("why", "api/scout-1")["reason"]
    assert "For the upgrade." in json.dumps(overseer("status"))

    overseer("resume"), overseer("approve", "api/reworked"), overseer("advance")
    await_plan(lab, plan, "awaiting_approval")
    overseer("approve", plan)
    await_plan(lab, plan, "done")
    assert autopilot.await_end(root, "reworked") == ["done"]
    assert len([name for name in world.git(root, "ls-tree", "--name-only", "main").split() if ".txt" in name]) == 4
    assert sorted((world.folder / "steps.log").read_text().split()) == ["done", f"plan-{plan}", "reworked"]
    assert not list(world.folder.glob("*/.ace-local/**/*damaged*"))


def test_the_old_eyes_are_ended_first_and_todays_take_their_place(world):
    lab, root = restore(world, "b354b44")
    with subprocess.Popen(["sleep", "600"], env=world.env) as old:
        for path in (state_dir(each) / "eyes/server.json" for each in (lab, root)):
            write(path, json.dumps(json.loads(path.read_text()) | {"process": asdict(identify(old.pid))}))
        assert world.json("why", "reworked", cwd=root)["phase"] == "awaiting_approval"
        assert old.wait(5) == -9
    wait_until(lambda: world.json("eyes", "status", cwd=root, code=None)["running"], every=0.3)


def test_what_the_released_version_was_told_survives_git_clean(world):
    _, root = restore(world, "b354b44")
    before = [world.json(*command, cwd=root) for command in (("task", "list"), ("hitl", "list"))]
    world.git(root, "clean", "-xdffq")
    tasks, cases = (world.json(*command, cwd=root) for command in (("task", "list"), ("hitl", "list")))
    open_before = {each["id"] for each in before[0]["tasks"] if each["status"] != "done"}
    assert {each["id"] for each in tasks["tasks"]} == open_before and len(open_before) == 4
    assert cases == before[1] and cases["cases"]


def test_a_migration_that_is_killed_is_done_again_whole(world):
    _, root = restore(world, "b354b44")
    step = 1
    while not store_file(root).exists():
        assert killed_at(world, step, "why", "done", cwd=root)
        step += 1
    assert world.json("why", "reworked", cwd=root)["phase"] == "awaiting_approval"
    assert [each["event"] for each in world.json("why", "done", cwd=root)["timeline"]].count("done") == 1


def test_a_damaged_record_is_set_aside_and_a_newer_one_stops_the_migration(world):
    _, root = restore(world, "b354b44")
    write(state_dir(root) / "work/done.json", "")
    newer = write(state_dir(root) / "notes/t9.json", '{"version": 99}')
    assert "newer version" in world.run("why", "reworked", cwd=root, code=1).stderr and not store_file(root).exists()
    newer.unlink()
    assert "damaged/work-done.json" in str(world.json("status", cwd=root, code=None)["needs"])
    assert load_work(root, "reworked").finished
