"""`work.keep_logs_days`: old logs go only when it is set, and what was recorded and spent stays."""

import time

import pytest

from lab import jobs, runs, state
from lab.usage import store
from lab.usage.expiry import expire_logs
from lab.work import hold_work
from tests.support import autopilot
from tests.support.history import FIRST, copy_finished, finish_one
from tests.support.usage import append, call
from tests.support.world import wait_until


def pruned_days_ago(root, task, days):
    then = time.time() - days * 86400
    with state.transaction(root) as db:
        db.execute("UPDATE tasks SET pruned_at = ? WHERE key = ?", [then, task])


def has_logs(root, task):
    return runs.seat_dir(root, f"worker-{task}-1").exists(), jobs.jobs_dir(root, task).exists()


@pytest.mark.slow
def test_only_the_logs_of_old_work_go_and_only_when_asked(world):
    root = autopilot.project(world, approval="captain")
    finish_one(world, root)
    copy_finished(root, 3)
    append(runs.latest(root, f"worker-{FIRST}-1"), call(model="any", input=1000, output=10, usd=0.25))
    for task, days in ((FIRST, 31), ("old0", 29), ("old1", 20), ("old2", 10)):
        pruned_days_ago(root, task, days)

    def answers():
        commands = (["record", "--task", FIRST], ["hitl", "list", "--all"], ["observe"])
        record, cases, observed = (world.json(*command, cwd=root) for command in commands)
        return record, cases, observed["rows"], store.read(root, seats=[f"worker-{FIRST}-1"]).spends

    before = answers()
    assert before[-1] and world.json("prune", "--yes", cwd=root)["expired"] == []

    world.settings(root, autopilot.settings(approval="captain", keep_logs_days=30))
    assert "Would delete the old logs of 1 task." in world.run("prune", "--dry-run", cwd=root).stdout
    assert has_logs(root, FIRST) == (True, True)
    assert world.json("prune", "--yes", cwd=root)["expired"] == [FIRST]
    assert (has_logs(root, FIRST), has_logs(root, "old0")) == ((False, False), (True, True))
    assert answers() == before
    assert world.json("why", FIRST, cwd=root)["phase"] == "done"
    assert world.json("status", cwd=root)["needs"] == []
    assert world.json("prune", "--yes", cwd=root)["expired"] == []

    with hold_work(root, "old0"):
        assert expire_logs(root, 25) == []
    (record,) = root.glob(".ace-local/overseer/records/old1-*")
    record.unlink()
    world.settings(root, autopilot.settings(approval="captain", keep_logs_days=15))
    world.run("eyes", "start", cwd=root)
    wait_until(lambda: "Deleted the logs of 2 finished tasks" in world.run("eyes", "log", cwd=root).stdout)
    assert [has_logs(root, f"old{number}") for number in range(3)] == [(False, False), (False, True), (True, True)]
    assert {(job.status, job.log.exists()) for job in jobs.all_jobs(root, "old1")} == {("passed", False)}
