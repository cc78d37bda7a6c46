"""Backlog.md's habits: tasks are committed, workers edit their own, and a deleted task's number is given again."""

from dataclasses import replace

import pytest

from lab.cases import load_cases
from lab.tasks import load_tasks
from lab.usage import store
from lab.work import Work, all_work, load_work, save_work
from lab.work.identity import earlier_work, identity_of
from tests.support import autopilot
from tests.support.trackers import page, write_backlog_task, write_case
from tests.support.world import write

DAY, LATER = "2030-01-01 10:00", "2030-01-01 10:01"


def put(root, title="Old", created=DAY, status="To Do", file=None):
    """Make this the project's only task."""
    for path in root.glob("backlog/tasks/*"):
        path.unlink()
    fields = {"id": "TASK-1", "title": title, "status": status, "created_date": created}
    write(root / f"backlog/tasks/task-1 - {file or title}.md", page(fields))
    return load_tasks(root).get("TASK-1")


@pytest.mark.parametrize(
    ("now", "reused"),
    [
        ({}, False),
        ({"title": "New", "file": "Old"}, False),
        ({"file": "Renamed"}, False),
        ({"created": "2030-01-01T10:00:00Z"}, False),
        ({"title": "New", "status": "In Progress"}, False),
        ({"title": "New"}, True),
        ({"created": LATER}, True),
    ],
)
def test_which_task_is_another_one(world, now, reused):
    root = world.repo("api")
    work = Work("TASK-1", "Old", False, world.folder / "tree", "overseer/task-1", "main", None, ("worker",))
    save_work(root, replace(work, identity=identity_of(put(root))))
    assert bool(earlier_work(root, put(root, **now))) is reused


def test_a_record_from_before_identities_were_kept_is_judged_by_its_title_once_it_is_closed(world):
    root = world.repo("api")
    work = save_work(root, Work("TASK-1", "Old", False, world.folder / "tree", "overseer/task-1", "main", None, ()))
    assert not earlier_work(root, put(root, "New"))
    save_work(root, replace(work, pruned=True))
    assert earlier_work(root, put(root, "New")) and not earlier_work(root, put(root))


@pytest.mark.slow
def test_a_workers_tick_merges_beside_our_status_and_the_number_then_starts_clean(world):
    root = autopilot.project(world, approval="captain")
    file = write_backlog_task(root, "TASK-1", "- [ ] #1 It works", created_date=DAY)
    world.git(root, "add", "."), world.git(root, "commit", "-qm", "Add a task")
    tick = """for f in backlog/tasks/*; do sed 's/\\[ \\]/[x]/' "$f" > new && mv new "$f"; done; git add -A; usual"""
    autopilot.script(world, "worker-task-1-1", tick + """\nsignal '{"event":"usage","id":"a","usd":2}'""")
    world.run("run", "TASK-1", cwd=root)
    autopilot.answer(root, "TASK-1")
    assert autopilot.await_end(root, "TASK-1") == ["done"]
    assert "[x]" in file.read_text() and "status: Done" in file.read_text()

    put(root, "New", LATER)
    world.git(root, "add", "."), world.git(root, "commit", "-qm", "Give the number to another task")
    write_case(root, "q1", answer="The old answer", task="TASK-1", status="applied")
    autopilot.script(world, "worker-task-1-1", "save second.txt; report")
    assert world.json("why", "TASK-1", cwd=root)["phase"] == "queued"
    assert [each["task"] for each in world.json("run", "--ready", cwd=root)["tasks"]] == ["TASK-1"]
    autopilot.approval(root, "TASK-1")
    assert autopilot.seats(root, "TASK-1") == ["worker-task-1-1", "reviewer-task-1-1"]
    brief = autopilot.heard(world, "worker-task-1-1")[1]
    assert not any(old in brief for old in ("Earlier reports", "The old answer", "again"))
    (old,) = (work for work in all_work(root) if work.task != "TASK-1")
    assert world.json("record", "--task", old.task, cwd=root)["task"]["title"] == "A task"
    assert {case.id: case.task for case in load_cases(root).items}["q1"] == old.task
    assert [(spend.task, spend.usd) for spend in store.read(root).spends] == [(old.task, 2)]


def test_an_earlier_tasks_worktree_is_kept_and_can_still_be_pruned(world):
    root = autopilot.project(world, eyes={"enabled": False})
    put(root)
    autopilot.script(world, "worker-task-1-1", ":")
    first = world.json("work-on", "--task", "TASK-1", cwd=root)
    unsaved = write(world.folder / "api.worktrees/task-1/unsaved.txt", "An hour's work.\n")
    put(root, "New")
    assert world.json("work-on", "--task", "TASK-1", "--dry-run", cwd=root)["assignment"] == first["assignment"]
    second = world.json("work-on", "--task", "TASK-1", cwd=root)
    assert (second["status"], second["assignment"]) == ("started", first["assignment"])
    assert (second["branch"], load_work(root, "TASK-1").title) == ("overseer/task-1-2", "New")
    assert len(world.panes()) == 1 and unsaved.exists()
    unsaved.unlink()
    world.run("prune", "--yes", cwd=root)
    assert [path.name for path in (world.folder / "api.worktrees").iterdir()] == ["task-1-2"]
