import errno
import os
import shutil

import pytest

from tests.support.trackers import look, rows, write_backlog_task, write_task
from tests.support.world import write


@pytest.fixture
def root(world):
    (root := world.folder / "a é #;'project").mkdir()
    return root


def test_the_ace_layout(root):
    write_task(root, "8r6.t.hl3", "Intro\n\n# Add login", id=None, status="In_Progress")
    write(root / ".ace-tasks/8r6.t.hl3-a-task/0-x/8r6.t.hl3.0-x.s.md", "---\nstatus: done\nparent: 8r6.t.hl3\n---")
    write(root / ".ace-tasks/8r6.t.hl3-a-task/ux/usage.md", "Not a task")
    (root / ".ace-tasks/.#editor-lock.s.md").symlink_to("nowhere")
    write_task(root, "later", folder="_maybe")
    write_task(root, "old", folder="_archive/8q/w")
    write_task(root, "mine", folder="_overseer")
    write_task(root, "was-mine", folder="_overseer/_archive")
    assert {key: (row.summary, row.open) for key, row in rows(root).items()} == {
        "task:8r6.t.hl3": ("in-progress: Add login", True),
        "task:8r6.t.hl3.0": ("done: 8r6.t.hl3.0", False),
        "task:later": ("pending: A task", False),
        "overseer-task:mine": ("pending: A task", True),
        "queue": ("0 tasks can start", False),
    }


@pytest.mark.parametrize("folder", ["", "_overseer"])
@pytest.mark.parametrize(
    ("needs", "met"),
    [([], True), (["DONE"], True), ("done, done", True), (["done", "cancelled"], False), (["absent"], False)],
)
def test_only_done_meets_a_dependency(root, folder, needs, met):
    write_task(root, "done", folder="_archive", status="done")
    write_task(root, "cancelled", folder="_archive", status="cancelled")
    write_task(root, "a", folder=folder, dependencies=needs)
    assert [row.facts["dependencies_met"] for row in rows(root, ("task", "overseer-task")).values()] == [met]


def test_a_bad_file_is_one_row_and_its_task_is_unknown(root):
    write_task(root, "b", dependencies=["a"])
    write(write_task(root, "a"), "---\nid: a\nstatus: [\n---\n")
    seen = look(root)
    invalid, _queue, other = seen.rows
    assert (invalid.key, invalid.open) == ("invalid:.ace-tasks/a-a-task/a-a-task.s.md", True)
    assert invalid.summary.startswith("line 4: not valid YAML")
    assert other.facts["dependencies_met"] is None
    assert seen.health["tasks"] == {"status": "ok", "unknown": ["task:a"]}


def test_a_bad_file_is_also_known_by_the_id_inside_it(root):
    write(root / ".ace-tasks/renamed.s.md", "---\nid: 'a.1'\n")
    assert "task:a.1" in look(root).readings["tasks"].unknown


def test_two_tasks_with_one_id_are_both_in_doubt(root):
    write_task(root, "a"), write_task(root, "b", id="a", status="done")
    seen = look(root)
    assert [row.facts["cause"] for row in seen.rows if row.key != "queue"] == ["another file also has the id 'a'"] * 2
    assert "b-a-task.s.md" in seen.rows[0].summary
    assert seen.readings["tasks"].unknown == {"task:a"}


def test_an_archived_id_may_be_used_again(root):
    write_task(root, "a", folder="_archive", status="done")
    current = write_task(root, "a")
    write_task(root, "b", dependencies=["a"])
    assert rows(root).keys() == {"queue", "task:a", "task:b"}
    assert rows(root)["task:b"].facts["dependencies_met"] is False
    current.write_text("")
    assert rows(root)["task:b"].facts["dependencies_met"] is None


def test_a_closed_folder_degrades_the_source_and_keeps_the_rest(root, monkeypatch):
    closed, scandir = str(write_task(root, "a").parent), os.scandir
    write_task(root, "b")

    def refuse(path):  # Permissions don't stop root, which tests may run as.
        if path == closed:
            raise PermissionError(errno.EACCES, "Permission denied", path)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refuse)
    seen = look(root)
    assert [row.key for row in seen.rows] == ["source-health:tasks", "task:b"]
    assert seen.health["tasks"] == {"status": "degraded", "class": "io", "error": f"{closed}: Permission denied."}


def test_a_task_that_moves_during_a_read_is_not_lost(root, monkeypatch):
    folder, scandir = write_task(root, "a").parent, os.scandir

    def move_first(path):
        if path == str(folder):
            folder.rename(folder.with_name("moved"))
        return scandir(path)

    monkeypatch.setattr(os, "scandir", move_first)
    assert rows(root).keys() == {"queue", "task:a"}
    assert not folder.exists()


def test_links_are_followed_once_and_odd_files_never_hang(world, root):
    top = write_task(root, "a").parents[1]
    outside = write_task(world.folder / "other", "b").parent
    links = {"up": "..", "here": ".", "same": "a-a-task", "self": "self", "x": outside, "y": outside}
    for name, target in (links | {"c.s.md": "c.s.md", "d.s.md": "nowhere"}).items():
        (top / name).symlink_to(target)
    (outside / "back").symlink_to(top)
    os.mkfifo(top / "e.s.md")
    assert rows(root).keys() == {"queue", "task:a", "task:b", *(f"invalid:.ace-tasks/{name}.s.md" for name in "cde")}


@pytest.mark.parametrize("target", ["unplugged", ".ace-tasks"])
def test_a_broken_link_for_the_folder_is_not_an_empty_folder(root, target):
    (root / ".ace-tasks").symlink_to(target)
    assert rows(root).keys() == {"source-health:tasks", "source-health:overseer-tasks"}


def test_a_root_that_has_gone_is_unknown(root):
    shutil.rmtree(root)
    readings = look(root).readings
    assert "tasks" in readings and all(reading.fault for reading in readings.values())


def test_a_backlog_tracker_as_it_grows_over_the_years(root):
    write(root / "backlog/config.yml", 'statuses: ["To Do", "In Progress", "Done"]\ntask_prefix: "back"\n')
    write(root / "backlog/tasks/readme.md", "Tasks live here.")
    write_backlog_task(root, "BACK-208", folder="completed", status="Done")
    write_backlog_task(root, "BACK-1", folder="archive/tasks")
    write_backlog_task(root, "DRAFT-1", folder="drafts")
    header = "id: back-1\ntitle: Log in\nstatus: In Progress\nassignee: [@a, '@b']\nreporter: @c d\n"
    write(root / "backlog/tasks/back-1 - Log-in.md", f"---\n{header}dependencies:\n  - task-208\n---\n")
    found = rows(root, "task:")
    assert {key: row.summary for key, row in found.items()} == {
        "task:BACK-1": "in-progress: Log in",
        "task:DRAFT-1": "draft: A task",
    }
    assert found["task:BACK-1"].facts["dependencies"] == ["BACK-208"]
    assert found["task:BACK-1"].facts["dependencies_met"] is True


def test_a_backlog_trackers_own_columns(root):
    write(root / "backlog/config.yml", {"statuses": ["Inbox", "In Review", "Shipped"]})
    for number, status in enumerate(["Inbox", "In Review", "Shipped"]):
        write_backlog_task(root, f"TASK-{number}", status=status)
    assert [row.facts["status"] for row in rows(root, "task:").values()] == ["pending", "in-review", "done"]


def test_a_broken_backlog_config_leaves_the_other_store(root):
    write(root / "backlog/config.yml", "statuses: [")
    write_backlog_task(root, "TASK-1"), write_task(root, "a")
    assert rows(root).keys() == {"source-health:tasks", "task:a"}
