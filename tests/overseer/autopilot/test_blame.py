"""Trouble that is not the work's fault spends no attempt, and starts no worker."""

import shlex

import pytest

from tests.support import autopilot as auto
from tests.support.autopilot import await_end, await_phase, heard, needs, project, script, seats
from tests.support.plans import await_plan, plan_file, task
from tests.support.spending import meet_limit
from tests.support.work import commit
from tests.support.world import wait_until, write

pytestmark = pytest.mark.slow
UNLESS_BROKEN = [["sh", "-c", "if grep -qs broken state.txt; then echo 'The base is broken.'; exit 1; fi"]]


def test_a_red_base_is_one_need_whose_offer_mends_it(world):
    root = project(world, "t1", "t2", verify=UNLESS_BROKEN, max_attempts=1)
    commit(world, root, "state.txt", "broken\n")
    world.run("run", "t1", "t2", cwd=root)
    for each in ("t1", "t2"):
        await_phase(root, each, waits_for="captain")
    (need,) = world.json("status", cwd=root, code=None)["needs"]
    assert need["kind"] == "base_red" and "main" in need["summary"] and "base.log" in need["summary"]
    assert [seats(root, each) for each in ("t1", "t2")] == [["worker-t1-1"], ["worker-t2-1"]]

    world.run("pause", cwd=root)
    mender = world.json(*shlex.split(need["command"])[1:], cwd=root)["id"]
    script(world, f"worker-{mender.lower()}-1", "save state.txt mended; report")
    world.run("resume", cwd=root)
    assert await_end(root, mender, "t1", "t2") == ["done"] * 3
    assert [len(seats(root, each)) for each in ("t1", "t2")] == [2, 2]


def test_any_task_that_turns_the_base_green_lands(world):
    root = project(world, "t1", verify=UNLESS_BROKEN)
    commit(world, root, "state.txt", "broken\n")
    script(world, "worker-t1-1", "save state.txt mended; report")
    world.run("run", "t1", cwd=root)
    assert await_end(root, "t1") == ["done"] and (root / "state.txt").read_text() == "mended\n"


def test_a_plan_that_began_on_a_red_base_takes_in_the_mend(world):
    root = project(world, verify=UNLESS_BROKEN, max_attempts=1)
    commit(world, root, "state.txt", "broken\n")
    plan = world.json("plan", "submit", plan_file(world, task("one")), cwd=root)
    world.run("hitl", "answer", plan["case"], "yes", cwd=root)
    wait_until(lambda: [kind for kind, _ in needs(world, root)] == ["base_red"], 60, every=0.5)
    commit(world, root, "state.txt", "mended\n")
    await_plan(root, plan["id"], "awaiting_approval", timeout=60)
    assert world.git(root, "show", f"{plan['branch']}:state.txt") == "mended"
    assert len(list((world.folder / "heard").glob("worker-*"))) == 1


def test_a_flaky_check_is_run_again_and_shown(world):
    once = 'test -e "$TEST_WORLD/ran" || { touch "$TEST_WORLD/ran"; exit 1; }'
    root = project(world, "t1", approval="captain", verify=[["sh", "-c", once]], max_attempts=1)
    world.run("run", "t1", cwd=root)
    assert "flak" in auto.approval(root, "t1").context
    auto.answer(root, "t1")
    assert await_end(root, "t1") == ["done"] and len(seats(root, "t1")) == 2
    assert "1 flaky check" in world.run("digest", cwd=root).stdout


def test_a_check_that_is_killed_blames_nobody(world):
    root = project(world, "t1", verify=[["sh", "-c", 'test -e "$TEST_WORLD/room" || kill -9 $$']], max_attempts=1)
    world.run("run", "t1", cwd=root)
    assert "was killed" in await_phase(root, "t1", waits_for="captain").reason
    write(world.folder / "room", "")
    world.run("run", "t1", cwd=root)
    assert await_end(root, "t1") == ["done"] and len(seats(root, "t1")) == 2


def test_a_harness_that_exits_at_launch_holds_its_profile(world):
    launch = f'echo >>"$TEST_WORLD/launches"; test -e "$TEST_WORLD/login" && exec {auto.COWORKER} "$@"'
    harnesses = {"coworker": {"command": ["sh", "-c", f"{launch}; echo 'Your login has expired'; exit 1", "sh"]}}
    tasks = ["t1", "t2", "t3", "t4"]
    root = project(world, *tasks, sections={"harnesses": harnesses}, max_attempts=1, max_active=2)
    world.run("run", *tasks, cwd=root, code=None)
    for each in tasks[:2]:
        await_phase(root, each, waits_for="captain")
    (need,) = world.json("status", cwd=root, code=None)["needs"]
    assert need["kind"] == "launch_failed" and "Your login has expired" in need["summary"]
    assert len((world.folder / "launches").read_text()) <= 2
    write(world.folder / "login", "")
    world.run(*shlex.split(need["command"])[1:], cwd=root)
    assert await_end(root, *tasks) == ["done"] * 4


def test_while_memory_is_short_one_thing_runs_at_a_time(world):
    root = project(world, "t1", "t2", min_free_memory_mb=10**9)
    script(world, "worker-t1-1", "await go; usual")
    world.run("run", "t1", "t2", cwd=root)
    assert "memory" in await_phase(root, "t2", "queued", "slot").reason and not heard(world, "worker-t2-1")
    write(world.folder / "go", "")
    assert await_end(root, "t1", "t2") == ["done"] * 2


def test_at_a_limit_the_fallback_takes_over_half_done_work(world):
    profiles = {"overseer-default": {"harness": "coworker", "fallback": "other"}, "other": {"harness": "coworker"}}
    root = project(world, "t1", sections={"profiles": profiles}, max_attempts=1)
    script(world, "worker-t1-1", f"save first.txt; echo half >second.txt; {meet_limit(7200)}")
    script(world, "worker-t1-2", "git add second.txt; usual")
    world.run("run", "t1", cwd=root)
    assert await_end(root, "t1") == ["done"] and (root / "second.txt").read_text() == "half\n"
    brief = heard(world, "worker-t1-2")[0]
    assert "limit" in brief and "first.txt" in brief and "second.txt" in brief
