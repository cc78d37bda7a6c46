"""A task never hides or replaces another that has its id, be it in the archive or on another branch."""

from pathlib import Path

import pytest

from lab.lifecycle.scene import Scene
from lab.settings import load_settings
from lab.tasks import kept, load_tasks
from lab.tasks.changes import create_task, keep_tasks, set_status, update_task
from lab.work import Identity, Work, save_work
from overseer.work import task_of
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


def with_a_twin(world):
    """A project whose TASK-1 was created and stashed, and whose branch `other` has another TASK-1."""
    root = world.repo("api")
    write(root / "backlog/config.yml", {"project_name": "api"})
    world.git(root, "add", ".")
    world.git(root, "commit", "-qm", "Add a tracker")
    world.git(root, "switch", "-qc", "other")
    write_backlog_task(root, "TASK-1", title="Theirs")
    world.git(root, "add", ".")
    world.git(root, "commit", "-qm", "Plan something else")
    world.git(root, "switch", "-q", "main")
    assert create_task(root, "Ours").task.id == "TASK-1"
    world.git(root, "stash", "-u")
    return root


def refresh_copies(root):
    keep_tasks(root, kept.outdated(root, load_tasks(root).by_id))


@pytest.mark.parametrize("status", ["pending", "done"])
@pytest.mark.parametrize("theirs_changes", [False, True])
def test_a_task_with_the_same_id_on_another_branch_leaves_the_copy_alone(world, status, theirs_changes):
    root = with_a_twin(world)
    update_task(root, "TASK-1", {"status": status})
    world.git(root, "switch", "-q", "other")
    refresh_copies(root)
    if theirs_changes:
        update_task(root, "TASK-1", {"priority": "high"})
    tasks = load_tasks(root)
    assert (tasks.get("TASK-1").title, tasks.get("TASK-1").status) == ("Theirs", "pending")
    assert kept.outdated(root, tasks.by_id) == []

    world.git(root, "switch", "-qf", "main")
    ours = load_tasks(root).get("TASK-1")
    assert (ours.title, ours.status, ours.no_file) == ("Ours", status, True)
    world.git(root, "stash", "pop")
    refresh_copies(root)
    assert f"status: {'Done' if status == 'done' else 'To Do'}" in Path(ours.path).read_text()


@pytest.mark.parametrize(("under_way", "title"), [(False, "Theirs"), (True, "Ours")])
def test_a_task_that_is_handed_over_takes_the_copy_unless_the_other_is_under_way(world, under_way, title):
    root = with_a_twin(world)
    if under_way:
        save_work(root, Work("TASK-1", "Ours", False, world.folder / "tree", None, None, None, ()))
    world.git(root, "switch", "-q", "other")
    keep_tasks(root, [load_tasks(root).get("TASK-1")])
    world.git(root, "switch", "-q", "main")
    assert load_tasks(root).get("TASK-1").title == title


def test_the_copy_follows_a_task_whose_file_is_renamed_with_its_title(world):
    write(world.folder / "backlog/config.yml", {"project_name": "api"})
    path = Path(create_task(world.folder, "Old", "What to do.").task.path)
    renamed = write(path.with_name("task-1 - New.md"), path.read_text().replace("title: Old", "title: New"))
    path.unlink()
    refresh_copies(world.folder)
    renamed.unlink()
    assert load_tasks(world.folder).get("TASK-1").title == "New"


def test_work_goes_on_with_its_own_task_while_another_branch_has_its_id(world):
    root = with_a_twin(world)
    identity = Identity("202001010000", "task-1 - Ours.md")
    work = save_work(root, Work("TASK-1", "Ours", False, world.folder / "t", None, None, None, (), identity=identity))
    asked = Scene(load_settings(root)).task_facts("TASK-1", False, True).spec_hash
    world.git(root, "switch", "-q", "other")
    update_task(root, "TASK-1", {"created_date": "2021-02-03 04:05"})
    assert Scene(load_settings(root)).task_facts("TASK-1", False, True).spec_hash == asked
    set_status(root, task_of(root, work), "done")
    assert (load_tasks(root).get("TASK-1").title, load_tasks(root).get("TASK-1").status) == ("Theirs", "pending")
    world.git(root, "switch", "-qf", "main")
    assert (load_tasks(root).get("TASK-1").title, load_tasks(root).get("TASK-1").status) == ("Ours", "done")
