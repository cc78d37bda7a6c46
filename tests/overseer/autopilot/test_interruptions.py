"""Reboots, stops and failures that are not a coworker's own lose nothing, and spend no attempt."""

import itertools
import os
import time

import pytest

from lab import jobs, runs
from lab.cases import load_cases
from lab.cases.files import update_case
from lab.work import load_work
from lab.work.handovers import set_halted
from tests.support import work as flow
from tests.support.agents import await_agent, kill_agent, set_mode
from tests.support.autopilot import (
    approval,
    await_end,
    await_phase,
    heard,
    needs,
    project,
    script,
    seats,
    settings,
    standing,
)
from tests.support.trackers import rows, write_task
from tests.support.world import wait_until, write

UNTIL_GO = ["sh", "-c", 'touch "$TEST_WORLD/began"; until test -e "$TEST_WORLD/go"; do sleep 0.05; done']


@pytest.mark.slow
def test_after_a_reboot_advance_takes_the_task_up_again(world):
    root = project(world, "t1", max_attempts=1)
    script(world, "worker-t1-1", "echo half > half.txt; await never")
    script(world, "worker-t1-2", "git add half.txt; usual")
    world.run("run", "t1", cwd=root)
    wait_until((world.folder / "api.worktrees/t1/half.txt").exists)
    world.end()
    assert needs(world, root) == [("eyes", "")]
    world.run("advance", cwd=root)
    assert await_end(root, "t1") == ["done"] and (root / "half.txt").exists()


@pytest.mark.slow
def test_stop_all_ends_agents_and_checks_leaves_a_ship_step_and_start_takes_it_all_up_again(world):
    step = {"name": "release", "command": ["sh", "-c", f'test "$OVERSEER_TASK" != t3 || {{ {UNTIL_GO[2]}; }}']}
    verify = [["sh", "-c", 'test ! -e t2.txt || until test -e "$TEST_WORLD/go"; do sleep 0.05; done']]
    sections = {"start": {"scope": "project"}}
    root = project(world, "t1", "t2", "t3", verify=verify, max_attempts=1, ship={"steps": [step]}, sections=sections)
    script(world, "worker-t1-1", "await never")
    world.run("run", "--ready", cwd=root)
    for task, phase, waits_for in (
        ("t1", "working", "agent"),
        ("t2", "verifying", "job"),
        ("t3", "step_running", "job"),
    ):
        await_phase(root, task, phase, waits_for)
    said = world.run("stop", "--all", "--yes", cwd=root).stdout
    assert "verify of t2" in said and "release of t3" in said
    running = {task: [job.status for job in jobs.all_jobs(root, task)].count("running") for task in ("t2", "t3")}
    assert (running, world.panes(), needs(world, root)) == ({"t2": 0, "t3": 1}, [], [("halted", "")])
    write(world.folder / "go", "")
    world.run("start", cwd=root)
    assert await_end(root, "t1", "t2", "t3") == ["done"] * 3
    assert (len(seats(root, "t2")), len(load_work(root, "t3").shipment.runs)) == (2, 1)


@pytest.mark.slow
def test_a_worker_that_died_just_before_stop_all_is_taken_up_again(world):
    root = project(world, "t1", sections={"start": {"scope": "project"}})
    script(world, "worker-t1-1", "await never")
    world.run("run", "t1", cwd=root)
    await_phase(root, "t1", "working", "agent")
    set_halted(root, True)  # So that the autopilot cannot hear of the death first.
    kill_agent(root, "worker-t1-1")
    world.run("stop", "--all", "--yes", cwd=root)
    world.run("start", cwd=root)
    assert await_end(root, "t1") == ["done"]


@pytest.mark.slow
def test_a_pause_holds_launches_and_a_persons_status_stops_the_task(world):
    root = project(world, "t1", "t2", max_attempts=1)
    for task in ("t1", "t2"):
        script(world, f"worker-{task}-1", "await never")
    world.run("pause", cwd=root)
    world.run("run", "t1", "t2", cwd=root)
    assert world.json("advance", cwd=root)["steps"] == [] and "paused" in standing(root, "t1").reason
    world.run("resume", cwd=root)
    for task, status in (("t1", "blocked"), ("t2", "cancelled")):
        await_phase(root, task, "working", "agent")
        write_task(root, task, f"# Task {task}", status=status)
    assert await_end(root, "t2") == ["cancelled"]
    await_phase(root, "t1", "blocked", "captain")
    wait_until(lambda: not world.panes())
    world.run("task", "update", "t1", "--status", "pending", cwd=root)
    assert await_end(root, "t1") == ["done"]


@pytest.mark.slow
def test_a_coworker_that_a_person_stopped_stays_stopped_until_it_is_run_again(world):
    root = project(world, "t1", max_attempts=1)
    script(world, "worker-t1-1", "await never")
    world.run("run", "t1", cwd=root)
    await_phase(root, "t1", "working", "agent")
    world.run("stop", "worker-t1-1", "--yes", cwd=root)
    assert world.json("advance", cwd=root)["steps"] == [] and standing(root, "t1").next == "overseer run t1"
    world.run("run", "t1", cwd=root)
    assert await_end(root, "t1") == ["done"]


@pytest.mark.slow
def test_a_verify_that_cannot_start_is_a_need_and_spends_no_attempt(world):
    root = project(world, "t1", verify=[["checker"]], max_attempts=1)
    world.run("run", "t1", cwd=root)
    assert "could not start" in await_phase(root, "t1", waits_for="captain").reason
    assert needs(world, root) == [("work_failed", "t1")]
    write(world.bin / "checker", "#!/bin/sh\n").chmod(0o755)
    world.run("run", "t1", cwd=root)
    assert (await_end(root, "t1"), len(seats(root, "t1"))) == (["done"], 2)


@pytest.mark.slow
def test_a_failed_setup_is_tried_again_and_a_failed_ship_step_is_not(world):
    setup = [["sh", "-c", 'test -e "$TEST_WORLD/tried" || { touch "$TEST_WORLD/tried"; exit 1; }']]
    root = project(world, "t1", setup=setup, ship={"steps": [{"name": "release", "command": ["false"]}]})
    world.run("run", "t1", cwd=root)
    await_phase(root, "t1", "step_failed", "captain")
    world.run("run", "t1", cwd=root)
    assert world.json("advance", cwd=root)["steps"] == [] and needs(world, root) == [("step_failed", "t1")]
    assert len(load_work(root, "t1").shipment.runs) == 1
    world.settings(root, settings(setup=setup, ship={"steps": [{"name": "release", "command": ["true"]}]}))
    world.run("ship", "--task", "t1", cwd=root)
    assert await_end(root, "t1") == ["done"]


@pytest.mark.slow
def test_an_advance_that_is_killed_again_and_again_launches_merges_and_releases_once(world):
    steps = [{"name": "release", "command": ["sh", "-c", 'echo once >> "$TEST_WORLD/released"']}]
    root = project(world, "t1", eyes={"enabled": False}, ship={"steps": steps, "method": "squash"})
    script(world, "reviewer-t1-1", "await moved; usual")
    world.run("run", "t1", cwd=root)
    for step in (each for latest in itertools.count(13) for each in (3, 7, 5, 9, latest)):
        flow.killed_at(world, step, "advance", cwd=root)
        if heard(world, "reviewer-t1-1") and not (world.folder / "moved").exists():
            world.git(root, "commit", "-q", "--allow-empty", "-m", "Moved")
            (world.folder / "moved").touch()
        if load_work(root, "t1") and load_work(root, "t1").pruned:
            break
    assert [len(heard(world, seat)) for seat in seats(root, "t1")] == [1, 1]
    assert world.git(root, "log", "--format=%s").splitlines() == ["Task t1 (t1)", "Moved", "Begin"]
    assert (world.folder / "released").read_text() == "once\n"


@pytest.mark.parametrize("end", ["done", "cancelled"])
@pytest.mark.slow
def test_a_report_that_a_kill_left_open_is_closed_and_keeps_no_worktree(world, end):
    root = project(world, "t1", approval="captain")
    world.run("run", "t1", cwd=root)
    case = approval(root, "t1")
    world.run("stop", "--all", "--yes", cwd=root)
    for report in (each for each in load_cases(root).items if each.type == "report"):
        update_case(report, {"status": "pending"})
    if end == "done":
        world.run("hitl", "answer", case.id, "yes", cwd=root)
    else:
        world.run("task", "update", "t1", "--status", "cancelled", cwd=root)
    world.run("advance", cwd=root)
    assert await_end(root, "t1") == [end]
    assert [each.id for each in load_cases(root).items if each.open] == []
    assert (load_work(root, "t1").pruned, load_work(root, "t1").shipment.cancelled) == (end == "done", end != "done")
    assert seats(root, "t1") == ["worker-t1-1", "reviewer-t1-1"]


class TestNothingNeedsYou:
    """It is said only when it is true, also of tasks that move only when told."""

    @pytest.mark.parametrize("seat", ["overseer", "worker-t1-1"])
    def test_an_agent_that_has_been_working_for_days(self, world, seat):
        root = flow.project(world, "t1", sections={"start": {"scope": "project"}})
        set_mode(world, "api" if seat == "overseer" else "t1", "busy")
        world.run(*(["start"] if seat == "overseer" else ["work-on", "--task", "t1"]), cwd=root)
        await_agent(root, "working", seat)
        assert needs(world, root) == []
        os.utime(runs.latest(root, seat).folder / "signals.jsonl", (time.time() - 3 * 86400,) * 2)
        assert [kind for kind, _ in needs(world, root)] == ["silent"]

    def test_a_report_that_was_acknowledged_and_then_ignored(self, world):
        root = flow.project(world, "t1")
        flow.commit(world, world.json("work-on", "--task", "t1", cwd=root)["worktree"])
        flow.report(world, root, "t1")
        assert needs(world, root) == []
        row = rows(root)["assignment:worker-t1-1"]
        world.run("ack", row.key, row.revision, cwd=root)
        assert needs(world, root) == [("stalled", "t1")]

    def test_a_task_that_waits_on_a_cancelled_one(self, world):
        root = flow.project(world)
        write_task(root, "t1", status="cancelled")
        write_task(root, "t2", dependencies=["t1"])
        assert needs(world, root) == [("dependency", "t2")]

    def test_a_setup_that_failed_while_its_command_waited(self, world):
        root = flow.project(world, "t1", setup=[["false"]])
        world.run("work-on", "--task", "t1", cwd=root, code=1)
        assert needs(world, root) == [("work_failed", "t1")]


def test_following_next_ends_after_a_hand_commit_and_after_a_cancelled_task_is_reopened(world):
    root = flow.project(world, "t1", verify=[["true"]], max_attempts=1)
    flow.reviewed(world, root, "t1")
    flow.commit(world, load_work(root, "t1").worktree, "mine.txt")
    world.run("cancel", "--task", "t1", cwd=root)
    assert rows(root)["shipment:t1"].facts["stage"] == standing(root, "t1").phase == "cancelled"
    world.run("task", "update", "t1", "--status", "pending", cwd=root)
    followed = []
    while (now := standing(root, "t1")).phase != "done":
        if now.phase == "reviewing":
            flow.report(world, root, "t1")
            continue
        if "approve" not in now.next:
            assert now.next == world.json("gate", "--task", "t1", cwd=root, code=None)["next"]
        followed.append(now.next.split()[1])
        world.run(*now.next.split()[1:], cwd=root, code=None)
        assert len(followed) < 10
    assert followed == ["handoff", "process-reports", "merge", "approve", "merge", "ship"]
