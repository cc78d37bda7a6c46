"""Families of tasks and their needs, as the commands show them."""

import shlex

import pytest

from tests.support.agents import scripted
from tests.support.trackers import write_backlog_task, write_task
from tests.support.world import write


@pytest.fixture
def root(world):
    return world.repo("api", scripted(eyes={"enabled": False}))


def needs(world, root, kind):
    return [need for need in world.json("status", cwd=root, code=None)["needs"] if need["kind"] == kind]


def test_every_command_holds_a_parent_back(world, root):
    write_task(root, "epic"), write_task(root, "one", parent="epic"), write_task(root, "two", parent="epic")
    write_task(root, "later", dependencies=["epic"]), write_task(root, "three", parent="later")
    queue = next(row for row in world.json("observe", cwd=root)["rows"] if row["key"] == "queue")
    assert queue["facts"]["ready"] == ["one", "two"]
    assert "one, two" in world.run("task", "list", cwd=root).stdout
    assert "its subtask one is pending" in world.run("work-on", "--task", "epic", cwd=root, code=1).stderr
    assert [each["task"] for each in world.json("run", "--ready", cwd=root)["tasks"]] == ["one", "two"]
    world.run("run", "epic", "three", cwd=root)
    assert "Its subtask one is pending" in world.run("why", "epic", cwd=root).stdout
    assert "Its parent later's dependency epic is pending" in world.run("why", "three", cwd=root).stdout
    assert needs(world, root, "dependency") == []


@pytest.mark.parametrize(
    ("tasks", "handed_over", "command"),
    [
        ({"x": {"status": "cancelled"}, "epic": {"status": "in-progress"}}, [], "epic --drop-dependency x"),
        ({"x": {"status": "cancelled"}}, ["epic", "one", "two"], "epic --drop-dependency x"),
        ({"x": {"dependencies": ["one"]}}, ["one", "two"], "epic --drop-dependency x"),
        ({"x": {"status": "done"}, "epic": {"parent": "one"}}, ["epic"], "one --set parent="),
    ],
)
def test_a_family_that_can_never_start_is_one_need_whose_command_frees_it(world, root, tasks, handed_over, command):
    family = {"epic": {"dependencies": ["x"]}, "one": {"parent": "epic"}, "two": {"parent": "epic"}, "x": {}}
    for name, fields in family.items():
        write_task(root, name, **fields | tasks.get(name, {}))
    if handed_over:
        world.run("run", *handed_over, cwd=root)
    [need] = needs(world, root, "dependency")
    assert need["command"] == f"overseer task update {command}"
    world.run(*shlex.split(need["command"])[1:], cwd=root)
    assert not any("task update" in need["command"] for need in needs(world, root, "dependency"))


def test_one_cause_is_one_need(world, root):
    write_task(root, "dropped", status="cancelled")
    for number in range(30):
        write(root / f"backlog/tasks/epics/old/task-{number} - Note.md", "A note.")
        write_backlog_task(root, f"TASK-{number}", status=None)
        write_task(root, f"t{number}"), write_task(root, f"t{number}", folder="copy")
        write_task(root, f"w{number}", dependencies=["dropped"])
    copies, no_status = sorted(need["summary"] for need in needs(world, root, "invalid"))
    assert "also has the id" in copies and "59 more files" in copies
    assert "no status" in no_status and "29 more files" in no_status
    [waiting] = needs(world, root, "dependency")
    assert "dropped is cancelled" in waiting["summary"] and "29 other tasks" in waiting["summary"]
