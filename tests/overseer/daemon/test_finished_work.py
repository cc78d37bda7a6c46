"""Finished work stays off the eyes' and the status's path, and is still there for whoever asks."""

import os
import shutil
import sys
import time
from dataclasses import replace

import pytest

from lab import work
from lab.capacity import slots
from lab.cases import load_cases
from lab.formats import file_index, frontmatter
from lab.settings import load_settings
from lab.tasks import load_tasks
from lab.work import finished
from lab.work.finished import load_open_cases, load_open_tasks, open_seats
from observe.ledger.pending import pending_rows
from observe.ledger.snapshot import latest
from observe.status.eyes import read_status
from observe.status.project import read_project
from observe.status.reading import place_of
from tests.support import autopilot
from tests.support.desk import Desk
from tests.support.eyes import named
from tests.support.history import FIRST, copy_finished, finish_one, watched_folders
from tests.support.trackers import rows, write_backlog_task, write_case, write_task
from tests.support.world import wait_until, write


@pytest.fixture
def opened(monkeypatch):
    """The task and case files that this process opens, and the work that it decodes."""
    paths, read_page, read_work = [], frontmatter.read, work._select
    monkeypatch.setattr(frontmatter, "read", lambda path, *rest: paths.append(path) or read_page(path, *rest))

    def select(*args):
        found = read_work(*args)
        paths.extend(f"work/{each.key}" for each in found)
        return found

    monkeypatch.setattr(work, "_select", select)
    return paths


def let_stamps_age(root):
    """A file is indexed only once a further write would be sure to change its stamp."""
    stamp = file_index.stamp_of(str(write(root / ".git/now", "")))
    wait_until(lambda: file_index.is_older(stamp, time.time()))


def summaries(tasks):
    return {name: (*task[:8], task.path, task.issue, task.unapproved) for name, task in tasks.by_id.items()}


@pytest.mark.slow
def test_a_long_past_is_neither_read_nor_watched_and_what_is_reopened_comes_back(world, opened):
    root = autopilot.project(world, approval="captain", eyes={"interval": 0.2})
    finish_one(world, root)
    copy_finished(root, 60)
    write_task(root, "next", dependencies=["old7"])
    observed = [row for row in world.json("observe", cwd=root)["rows"] if row["key"] != "queue"]
    record = world.json("record", "--task", "old3", cwd=root)
    cases = world.json("hitl", "list", "--all", cwd=root)

    let_stamps_age(root)
    read_project(place_of(root))
    file_index._indexes.clear()  # As in a new process.
    opened.clear()
    status = read_project(place_of(root))
    assert (status.tasks.by_status, status.tasks.ready, status.needs) == ({"done": 61, "pending": 1}, 1, ())
    assert {os.path.basename(path) for path in opened} == {"next-a-task.s.md"}
    assert open_seats(root) == []
    world.settings(root, autopilot.settings(max_launches_per_day=20, eyes={"interval": 0.2}))
    assert "has spent its budget" in slots.refusals(load_settings(root))[0]  # Finished work's launches count.

    desk = Desk(root).launch()
    pid = world.json("eyes", "start", cwd=root)["pid"]
    # The ledger is older than the copies, so they are news, and are described although they are finished.
    wait_until(lambda: "done: Task old59" in [row.summary for row in pending_rows(root)])
    assert not any(row.facts.get("unknown") or row.facts.get("gone") for row in pending_rows(root) if "old" in row.key)
    world.run("ack", *(part for row in pending_rows(root) for part in (row.key, row.revision)), cwd=root)
    wait_until(lambda: not desk.take() and not read_status(root).waiting)
    if sys.platform == "linux":
        wait_until(lambda: watched_folders(pid) < 40)
    assert world.json("record", "--task", "old3", cwd=root) == record
    assert world.json("hitl", "list", "--all", cwd=root) == cases
    assert [row for row in world.json("observe", cwd=root)["rows"] if row["key"] != "queue"] == observed

    def told_of(key):
        wait_until(lambda: key in named(desk.take() or ""))
        return {row.key: row.revision for row in pending_rows(root)}[key] == rows(root)[key].revision

    write_task(root, "old5", status="blocked")
    assert told_of("task:old5")
    wait_until(lambda: "task:old6" not in [row.key for row in latest(root).rows])
    write_task(root, "old6.0", folder="old6-a-task")
    assert told_of("task:old6.0")
    shutil.rmtree(root / ".ace-tasks/old8-a-task")
    wait_until(lambda: "task:old8" in named(desk.take() or ""))
    case = next(case for case in load_cases(root).items if (case.task, case.kind) == ("old9", "approval"))
    write(root / case.path, (root / case.path).read_text().replace("status: applied", "status: pending"))
    assert told_of(f"hitl:{case.id}")
    assert FIRST not in str(pending_rows(root))


def test_observe_opens_only_the_tasks_that_changed_since_it_last_ran(world, opened):
    root = world.repo("api")
    for number in range(120):
        write_task(root, f"t{number}", dependencies=[f"t{number - 1}"] * (number % 2), plan="abcde/one")
    let_stamps_age(root)
    cold = rows(root)
    file_index._indexes.clear()  # As in a new process.
    opened.clear()
    assert (rows(root), opened) == (cold, [])
    assert cold["task:t7"].facts["plan"] == "abcde"
    changed = write_task(root, "t6", status="done")
    assert (rows(root)["task:t7"].facts["dependencies_met"], opened) == (True, [str(changed)])


@pytest.mark.parametrize("write_one, done", [(write_task, "done"), (write_backlog_task, "Done")])
def test_the_index_agrees_with_the_files_through_every_kind_of_change(world, opened, monkeypatch, write_one, done):
    monkeypatch.setattr(finished, "STILL_READ", 1)
    root = world.repo("api")
    write(root / "backlog/config.yml", {"project_name": "api"})
    paths = [write_one(root, f"TASK-{number}", "Intake: https://forge.test/1", status=done) for number in range(8)]

    def agrees():
        let_stamps_age(root)
        for _ in range(2):
            assert summaries(load_open_tasks(root)) == summaries(load_tasks(root))
            assert len(load_open_tasks(root).invalid) == len(load_tasks(root).invalid)
            file_index._indexes.clear()
        opened.clear()
        load_open_tasks(root)
        return len(opened)

    assert agrees() == 1
    assert load_open_tasks(root).get("task-0").page.body == "Intake: https://forge.test/1"
    was = paths[0].stat()
    paths[0].write_text(paths[0].read_text().replace(done, "todo"))
    os.utime(paths[0], ns=(was.st_atime_ns, was.st_mtime_ns))
    assert agrees() == 2
    paths[1].unlink()
    write(paths[2], "broken")
    write(paths[3].with_name(f"copy-{paths[3].name}"), paths[3].read_bytes())
    write(paths[4].parent / "notes/more" / paths[4].name, paths[4].read_text().replace("TASK-4", "TASK-40"))
    agrees()
    for cached in (world.home / ".cache/overseer/indexes").iterdir():
        cached.write_bytes(cached.read_bytes()[:50])
    agrees()


def test_a_finished_case_is_still_judged_with_its_copies_and_returns_with_its_work(world):
    root, tree = world.repo("api"), world.folder / "tree"
    world.git(root, "worktree", "add", "-q", tree)
    record = work.save_work(root, work.Work("t1", "One", False, root / "gone", "b", "main", None, (), pruned=True))
    for name in ("q1", "q2"):
        write_case(root, name, "A", status="applied", task="t1")
    write_case(root, "q3", task="t1")
    let_stamps_age(root)

    def statuses():
        return {case.id: case.status for case in load_open_cases(root).items}

    assert statuses() == {"q3": "pending"}
    write_case(tree, "q1", task="t1")
    assert statuses() == {"q1": "applied", "q3": "pending"}
    work.save_work(root, replace(record, pruned=False))
    assert statuses().keys() == {"q1", "q2", "q3"}
    assert [each.task for each in work.open_work(root)] == ["t1"]
