import os
from dataclasses import fields

import pytest

from lab import runs
from lab.system.processes import identify
from tests.support.trackers import write_task


@pytest.fixture
def root(world):
    return world.repo("api")


def test_from_a_plan_to_the_next_ready_task(world, root):
    first = world.json("task", "create", "[red]One", "--text-file", "-", "--set", "size=3", input="Dó it", cwd=root)
    second = world.json("task", "create", "Two", "--parent", first["id"], "--depends-on", first["id"], cwd=root)
    table = world.run("task", "list", "--ready", cwd=root).stdout
    assert "[red]One" in table and "Two" not in table
    assert f"Can't start: its dependency {first['id']} is pending" in world.run("task", "show", ".0", cwd=root).stdout
    plan = world.run("task", "update", first["id"][-3:], "--status", "done", "--dry-run", cwd=root).stdout
    assert "-status: pending\n+status: done" in plan
    assert world.json("task", "update", first["id"][-3:], "--status", "Done", cwd=root)["changed"] is True
    assert [task["id"] for task in world.json("task", "list", "--ready", cwd=root)["tasks"]] == [second["id"]]
    shown = world.json("task", "show", first["id"], cwd=root)
    assert (shown["subtasks"], shown["fields"]["size"], shown["text"]) == ([second["id"]], "3", "# [red]One\n\nDó it")
    assert world.git(root, "rev-list", "--count", "HEAD") == "1"


def test_a_list_says_what_it_could_not_read(world, root):
    write_task(root, "a"), write_task(root, "old", folder="_archive"), write_task(root, "b").write_text("")
    listing = world.json("task", "list", "--status", "pending", cwd=root)
    assert listing["count"] == 1 and "b-a-task.s.md:1: no front matter" in listing["problems"][0]
    (root / "backlog").symlink_to("unplugged")
    assert "backlog" in world.run("task", "list", cwd=root, code=1).stderr


def test_only_coworkers_are_kept_out_of_the_private_tree(world, root):
    def as_agent(seat):
        (folder := runs.seat_dir(root, seat) / "1").mkdir(parents=True)
        blank = dict.fromkeys(field.name for field in fields(runs.Run))
        runs.save(runs.Run(**blank | {"folder": folder, "process": identify(os.getpid())}))
        return {"cwd": root, "env": {"OVERSEER_RUN": str(folder)}}

    mine, coworker = world.json("task", "create", "Mine", "--private", **as_agent(runs.OVERSEER)), as_agent("worker")
    for command in (["create", "More"], ["update", mine["id"], "--status", "done"]):
        assert "may not write" in world.json("task", *command, "--private", code=1, **coworker)["message"]
    assert [task["status"] for task in world.json("task", "list", "--private", **coworker)["tasks"]] == ["pending"]
