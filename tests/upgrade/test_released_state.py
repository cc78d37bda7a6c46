"""Tasks that the released version left midway are carried to their end. Each task is named after its stage."""

import pytest

from lab.tasks import load_tasks
from lab.work import load_work
from tests.support.agents import launches
from tests.support.work import report
from tests.upgrade.fixture import restore, revive

RELEASED = "df3b5e3"
TASKS = ("done", "merged", "approval", "reported", "working")


def assert_all_shipped_once(world, root):
    assert {task: load_tasks(root).get(task).status for task in TASKS} == dict.fromkeys(TASKS, "done")
    assert all((root / f"{task}.txt").exists() for task in TASKS)
    steps = (world.folder / "steps.log").read_text().splitlines()
    assert sorted(steps) == sorted(f"{task} {step}" for task in TASKS for step in ("first", "second"))
    for task in TASKS:
        assignments = [(each.id, each.state) for each in load_work(root, task).assignments]
        assert assignments == [(f"worker-{task}-1", "succeeded"), (f"reviewer-{task}-1", "succeeded")]


@pytest.mark.slow
def test_the_released_verbs_finish_each_task(world):
    lab, root = restore(world, RELEASED)
    logs = [*root.glob(".ace-local/overseer/jobs/*/*/log"), *root.glob(".ace-local/overseer/runs/*/*/signals.jsonl")]
    revive(world, root, "worker-working-1", world.folder / "api.worktrees/working")

    def overseer(*args, **options):
        return world.json(*args, cwd=root, **options)

    status = world.json("status", cwd=lab)
    work = {each["task"]: each for each in status["projects"][0]["work"]}
    assert [work[task]["shipping"]["stage"] for task in TASKS[:3]] == ["done", "merged", "awaiting_approval"]
    assert [work[task]["current"]["progress"] for task in TASKS[3:]] == ["reported", "confirmed"]
    assert not [need for need in status["needs"] if need["severity"] == "missing_data"]
    (stored_case,) = [need["subject"] for need in status["needs"] if need["kind"] == "approval"]
    assert overseer("record", "--task", "done")["approval"]

    assert world.json("start", "--scope", "lab", cwd=lab)["status"] == "ready"
    assert overseer("work-on", "--task", "working")["status"] == "reused"
    overseer("ship", "--task", "merged")
    overseer("hitl", "answer", stored_case, "yes")
    assert overseer("merge", "--task", "approval")["status"] == "merged"
    overseer("ship", "--task", "approval")
    report(world, root, "working")
    overseer("process-reports")
    for task in ("reported", "working"):
        overseer("handoff", "--task", task)
        report(world, root, task, summary="Looks right.")
        overseer("process-reports")
        overseer("hitl", "answer", overseer("merge", "--task", task, code=None)["case"], "yes")
        assert overseer("merge", "--task", task)["status"] == "merged"
        overseer("ship", "--task", task)

    assert_all_shipped_once(world, root)
    assert sorted(each["name"] for each in launches(world)) == ["api", "lab", "reported", "working", "working"]
    overseer("prune", "--yes")
    assert list(world.folder.glob("api.worktrees/*")) == []
    assert world.json("status", cwd=lab)["needs"] == []
    assert not list(world.folder.glob("*/.ace-local/**/*damaged*"))
    assert len(logs) > 10 and all(log.exists() for log in logs)
