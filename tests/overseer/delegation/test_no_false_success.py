"""Ways in which work could pass for finished, proven or under way when it is not."""

import itertools
import subprocess
from pathlib import Path

from lab.cases import load_cases
from lab.work import load_work
from tests.support.agents import kill_agent
from tests.support.trackers import rows, write_task
from tests.support.work import as_seat, await_idle, commit, killed_at, project, report, worked


def begin(world, root):
    return Path(world.json("work-on", "--task", "t1", cwd=root)["worktree"])


def test_work_cancelled_before_its_review_is_not_finished_when_reopened(world):
    root = project(world, "t1")
    worked(world, root, "t1")
    world.run("cancel", "--task", "t1", cwd=root)
    assert not load_work(root, "t1").finished
    world.run("task", "update", "t1", "--status", "pending", cwd=root)
    assert world.json("work-on", "--task", "t1", cwd=root)["status"] == "started"


def test_a_handoff_cannot_skip_a_worker_that_never_succeeded(world):
    root = project(world, "t1")
    begin(world, root)
    await_idle(root, "t1")
    refusal = world.json("handoff", "--task", "t1", "--role", "reviewer", "--reason", "It is idle", cwd=root, code=1)
    assert "its worker has not succeeded" in refusal["message"] and world.panes() == ["api worker-t1-1"]


def test_checks_that_passed_on_changed_files_never_prove_the_commit(world):
    root = project(world, "t1", verify=[["sh", "-c", "echo formatted > work.txt"]])
    commit(world, begin(world, root))
    for _ in range(2):
        report(world, root, "t1")
        assert "changed tracked files" in world.json("process-reports", cwd=root, code=1)["reports"][0]["message"]
        world.run("handoff", "--task", "t1", cwd=root)


def test_a_worker_that_reported_and_exited_is_not_taken_for_failed(world):
    root = project(world, "t1")
    commit(world, begin(world, root))
    report(world, root, "t1")
    kill_agent(root, "worker-t1-1")
    again = world.json("work-on", "--task", "t1", cwd=root)
    assert again["progress"] == "reported" and "process-reports" in again["message"]


def test_a_report_that_cannot_be_read_is_named(world):
    root = project(world, "t1")
    begin(world, root)
    report(world, root, "t1", "error")
    path = Path(load_cases(root).items[0].path)
    path.write_text(path.read_text().replace("summary:", "summary: ["))
    (outcome,) = world.json("process-reports", cwd=root, code=1)["reports"]
    assert outcome["assignment"] == "worker-t1-1" and str(path) in outcome["message"]


def test_a_dead_workers_commands_are_ended_before_the_next_attempt(world):
    root = project(world, "t1")
    tree = begin(world, root)
    with subprocess.Popen(["sleep", "600"], cwd=tree, env=world.env | as_seat(root, "worker-t1-1")) as orphan:
        kill_agent(root, "worker-t1-1")
        world.run("handoff", "--task", "t1", "--role", "worker", "--reason", "It died", cwd=root)
        ended = orphan.poll()
        orphan.kill()
    assert ended is not None and world.panes() == ["api worker-t1-2"]


def test_a_killed_work_on_is_not_left_preparing(world):
    root, seen = project(world, max_active=99), {}
    for step in itertools.count(1):
        write_task(root, task := f"t{step}x")
        killed_at(world, step, "work-on", "--task", task, cwd=root)
        if row := rows(root).get(f"assignment:worker-{task}-1"):
            seen[row.facts["progress"]] = row.facts["next"] == f"overseer work-on --task {task}" and row.open
        if "prepared" in seen:
            break
    assert seen == {"interrupted": True, "prepared": True}


def test_a_review_that_rejects_is_not_printed_as_accepted(world):
    root = project(world, "t1")
    worked(world, root, "t1")
    world.run("handoff", "--task", "t1", cwd=root)
    report(world, root, "t1", "error", "It has no test.")
    assert world.run("process-reports", cwd=root).stdout.startswith("reviewer-t1-1: rejected the work\n")
