"""An archived task never hides a completed or live one that has its id."""

import pytest

from lab.tasks import load_tasks
from lab.tasks.changes import create_task
from tests.support.trackers import write_backlog_task, write_task
from tests.support.world import write


@pytest.mark.parametrize("scrapped", ["To Do", "Done", "Cancelled", None])
@pytest.mark.parametrize("spelling", ["TASK-1", "TASK-001"])
@pytest.mark.parametrize(("folder", "status"), [("completed", "Done"), ("tasks", "Done"), ("tasks", "To Do")])
def test_in_backlog(world, scrapped, spelling, folder, status):
    write_backlog_task(world.folder, spelling, folder="archive/tasks", status=scrapped)
    path = write_backlog_task(world.folder, "TASK-1", folder=folder, status=status)
    write_backlog_task(world.folder, "TASK-2", dependencies=[spelling])
    tasks = load_tasks(world.folder)
    assert (tasks.get("TASK-1").path, tasks.invalid) == (str(path), [])
    assert tasks.dependencies_met(tasks.get("TASK-2")) is (status == "Done")


@pytest.mark.parametrize("scrapped", ["pending", "cancelled", None])
@pytest.mark.parametrize(("folder", "status"), [("_archive/a", "done"), ("_archive/z", "done"), ("", "pending")])
def test_in_ace(world, scrapped, folder, status):
    write_task(world.folder, "t1", folder="_archive/m", status=scrapped)
    path = write_task(world.folder, "t1", folder=folder, status=status)
    assert load_tasks(world.folder).get("t1").path == str(path)


def test_a_completed_task_does_not_stand_in_for_a_live_one_that_cannot_be_read(world):
    write_backlog_task(world.folder, "TASK-1", folder="completed", status="Done")
    write_backlog_task(world.folder, "TASK-1", status=None)
    assert load_tasks(world.folder).is_done("TASK-1") is None


def test_a_new_task_does_not_take_the_number_of_one_that_was_moved_to_a_subfolder(world):
    write(world.folder / "backlog/config.yml", {"project_name": "api"})
    write_backlog_task(world.folder, "TASK-4", folder="tasks/epics")
    assert create_task(world.folder, "New").task.id == "TASK-5"
