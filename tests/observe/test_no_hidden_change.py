"""Changes that a cache keyed by size and time would miss, as `observe` and the running eyes see them."""

import os

import pytest

from tests.support.eyes import await_wake, let_the_eyes_look, named, watched_project
from tests.support.trackers import write_task


def same_size_at_once(world, root, path):
    for word in ("Six", "Two"):
        path.write_text(path.read_text()[:-4] + f"{word}\n")


def restored_mtime(world, root, path):
    was = path.stat()
    path.write_text(path.read_text().replace("One", "Two"))
    os.utime(path, ns=(was.st_atime_ns, was.st_mtime_ns))


def renamed_over(world, root, path):
    was, other = path.stat(), write_task(world.folder / "other", "t1", "# Two")
    os.utime(other, ns=(was.st_atime_ns, was.st_mtime_ns))
    other.replace(path)


def folder_swapped(world, root, path):
    was = path.stat()
    os.utime(write_task(world.folder / "other", "t1", "# Two"), ns=(was.st_atime_ns, was.st_mtime_ns))
    (root / ".ace-tasks").rename(world.folder / "old")
    (world.folder / "other/.ace-tasks").rename(root / ".ace-tasks")


def branch_switch(world, root, path):
    world.git(root, "switch", "-q", "other")


@pytest.mark.parametrize("change", [same_size_at_once, restored_mtime, renamed_over, folder_swapped, branch_switch])
@pytest.mark.slow
def test_a_change_is_seen(world, change):
    root = watched_project(world, settle=1)
    for title, switch in (("Two", ["-c", "other"]), ("One", ["main"])):
        world.git(root, "switch", "-q", *switch)
        path = write_task(root, "t1", f"# {title}")
        world.git(root, "add", ".")
        world.git(root, "commit", "-qm", title)
    world.run("start", cwd=root)
    world.run("ack", "task:t1", named(await_wake(world, 1))["task:t1"], cwd=root)
    let_the_eyes_look(root)

    change(world, root, path)
    (row,) = (row for row in world.json("observe", cwd=root)["rows"] if row["key"] == "task:t1")
    assert row["facts"]["title"] == "Two"
    assert named(await_wake(world, 2))["task:t1"] == row["revision"]
