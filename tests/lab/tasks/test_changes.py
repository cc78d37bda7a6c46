import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

import pytest

from lab.errors import OverseerError
from lab.system.files import Busy
from lab.tasks import PRIVATE, STORES, load_tasks
from lab.tasks.ace import id_at
from lab.tasks.backlog_lock import folder_lock
from lab.tasks.changes import create_task, set_status, uncommitted_tasks, update_task
from observe.status.reading import read_status
from tests.support.trackers import write_backlog_task, write_task
from tests.support.world import write


@pytest.fixture
def root(world):
    return world.repo("api")


@pytest.fixture(params=["ace", "backlog"])
def store(request, root):
    if request.param == "backlog":
        write(root / "backlog/config.yml", {"task_prefix": "back"})
    return request.param


def files(root):
    return {path: path.is_file() and path.read_bytes() for path in root.rglob("*")}


def test_what_is_created_is_read_back(root, store):
    first = create_task(
        root, 'Café: ../"a" #1\n😀', "Do it.\r\n\r\n---\r\nWell.", {"source": "pr:1", "files": ["a"]}
    ).task
    child = create_task(root, "子", fields={"parent": first.id, "dependencies": [first.id], "status": "Draft"}).task
    assert list(load_tasks(root).by_id.values()) in ([first, child], [child, first])
    assert (first.title, first.status, first.store, first.files) == ('Café: ../"a" #1 😀', "pending", store, ("a",))
    assert first.page.fields["source"] == "pr:1" and "Do it.\n\n---\nWell." in first.page.body
    assert (child.parent, child.dependencies, child.status) == (first.id, (first.id,), "draft")
    expected = {
        "ace": f".ace-tasks/{first.id}-cafe-a-1/0-task/{first.id}.0-task.s.md",
        "backlog": "backlog/tasks/back-1.1 - task.md",
    }
    assert child.path == str(root / expected[store])
    assert set_status(root, child, "in_progress").status == "in-progress"


def test_ace_ids_tell_the_time():
    assert id_at(datetime(2026, 4, 7, 11, 43, 26, tzinfo=UTC)) == "8r6.t.hl3"


def test_a_backlog_number_is_never_one_that_was_used(root):
    write(root / "backlog/config.yml", {"task_prefix": "back", "zero_padded_ids": 3})
    write_backlog_task(root, "task-7", folder="archive/tasks"), write_backlog_task(root, "DRAFT-50", folder="drafts")
    assert create_task(root, "A").task.id == "BACK-008"
    write_backlog_task(root, "BACK-020").write_text("half writ")
    assert create_task(root, "B").task.id == "BACK-021"


def test_an_update_keeps_every_other_byte(root):
    before = "\ufeff---\r\n# ours\r\nstatus: pending # soon\r\nother: {a: 010}\r\n---\r\n\r\n# Old  \r\ntext\n"
    path = write(root / ".ace-tasks/a-b/a-b.s.md", before)
    update_task(root, "a", {"status": "done"})
    before = before.replace("pending", "done")
    assert path.read_bytes().decode() == before
    update_task(root, "a", {"title": "New"}, note="One\nTwo")
    renamed = before.replace("Old", "New").replace("}\r\n", "}\r\ntitle: New\r\n")
    assert path.read_bytes().decode() == renamed + "\r\nOne\r\nTwo\r\n"


def test_backlog_gets_its_own_words_and_date(root):
    write(root / "backlog/config.yml", {"statuses": ["Inbox", "In Review", "Shipped"]})
    write(root / "backlog/tasks/task-1 - A.md", "---\nid: TASK-1\nstatus: Inbox\nassignee: @me\n---\n")
    assert "updated_date" not in update_task(root, "1", {"status": "pending"}).after
    for given, written in {"done": "Shipped", "in review": "In Review", "cancelled": "Cancelled"}.items():
        assert f"status: {written}\nassignee: @me\nupdated_date: " in update_task(root, "1", {"status": given}).after
    write_backlog_task(root, "DRAFT-1", folder="drafts")
    with pytest.raises(OverseerError, match="backlog draft promote DRAFT-1"):
        update_task(root, "draft-1", {"status": "pending"})


def test_risk_is_set_and_removed_beside_other_labels(root, store):
    task = create_task(root, "A", fields={"risk": "Critical", "labels": ["auth"]}).task
    assert task.risk == "critical"
    assert update_task(root, task.id, {"risk": "low"}).task.risk == "low"
    task = update_task(root, task.id, {"risk": ""}).task
    assert (task.risk, task.page.texts("labels")) == ("", ("auth",))


def test_dependencies_are_added_and_dropped_even_if_missing(root):
    write_task(root, "aa", dependencies=["gone", "bb"]), write_task(root, "bb"), write_task(root, "cc")
    change = update_task(root, "aa", add_dependencies=["c", "BB"], drop_dependencies=["gon"])
    assert change.task.dependencies == ("bb", "cc")


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"status": "finished"}, "not a status. Choose from: draft"),
        ({"priority": "soon"}, "not a priority"),
        ({"title": " "}, "needs a title"),
        ({"title": "caf\udce9"}, "not UTF-8"),
        ({"ID": "z"}, "id can't be set"),
        ({"a: b\nc": "d"}, "can't be a key"),
        ({"dependencies": ["absent"]}, "no task has 'absent'"),
        ({"parent": "absent"}, "no task has 'absent'"),
    ],
)
def test_bad_input_makes_nothing(root, store, fields, message):
    write_task(root, "BACK-1") if store == "ace" else write_backlog_task(root, "BACK-1")
    before = files(root)
    with pytest.raises(OverseerError, match=message):
        create_task(root, "A", fields=fields)
    with pytest.raises(OverseerError, match=message):
        update_task(root, "1", fields)
    assert files(root) == before


def test_loops_and_outsize_text_are_refused(root):
    write_task(root, "a"), write_task(root, "b", dependencies=["a"], parent="a")
    with pytest.raises(OverseerError, match="cycle: a -> b -> a"):
        update_task(root, "a", add_dependencies=["b"])
    with pytest.raises(OverseerError, match="cycle: a -> a"):
        update_task(root, "a", add_dependencies=["a"])
    with pytest.raises(OverseerError, match="subtask of itself"):
        update_task(root, "a", {"parent": "b"})
    with pytest.raises(OverseerError, match="4 MiB"):
        update_task(root, "a", note="x" * 2**22)


def test_a_dry_run_writes_nothing(root, store):
    task = create_task(root, "A").task
    before = files(root)
    assert update_task(root, task.id, {"status": "done"}, dry_run=True).task.status == "done"
    assert create_task(root, "B", store=PRIVATE, dry_run=True).task.title == "B"
    assert files(root) == before


def test_writers_at_once_lose_nothing(root, store):
    shared = create_task(root, "Shared").task

    def work(number):
        made = create_task(root, "Same title").task
        update_task(root, shared.id, {f"key{number}": "x"}, add_dependencies=[made.id], note=f"Note {number}.")
        return made.id

    with ThreadPoolExecutor(10) as pool:
        ids = set(pool.map(work, range(10)))
    tasks = load_tasks(root)
    shared = tasks.get(shared.id)
    assert (len(tasks.by_id), set(shared.dependencies), tasks.invalid) == (11, ids, [])
    assert all(f"key{n}" in shared.page.fields and f"Note {n}." in shared.page.body for n in range(10))


def test_backlogs_lock_does_not_make_a_moved_project_again(root):
    write_backlog_task(root, "task-1")
    writing = STORES["backlog"].writing(root, None)
    root.rename(root.with_name("moved"))
    with pytest.raises(FileNotFoundError), writing:
        pass
    assert not root.exists()


def test_backlogs_lock_is_respected_until_it_is_stale(root):
    lock = root / "lock"
    lock.mkdir()
    os.utime(lock, (0, 2**32 - 1))
    with pytest.raises(Busy), folder_lock(lock, timeout=0):
        pass
    os.utime(lock, (0, 0))
    with folder_lock(lock):
        assert lock.is_dir()
    assert not lock.exists()


def test_the_private_tree_is_ignored_by_git_and_may_wait_for_the_project(world, root):
    write_backlog_task(root, "TASK-1")
    mine = create_task(root, "Mine", fields={"dependencies": ["task-1"]}, store=PRIVATE).task
    assert set_status(root, mine, "blocked").dependencies == ("TASK-1",)
    assert world.git(root, "status", "--porcelain") == "?? backlog/"
    assert create_task(root, "Theirs").task.store == "backlog"


def test_uncommitted_task_files_are_counted(world, root):
    edited, deleted = write_task(root, "a"), write_backlog_task(root, "TASK-1")
    world.git(root, "add", "."), world.git(root, "commit", "-qm", "Plan")
    assert uncommitted_tasks(root) == 0
    update_task(root, "a", {"status": "done"}), deleted.unlink(), write_task(root, "é b")
    write(edited.with_name("notes.md"), ""), write(root / "backlog/docs/a.md", "")
    write_task(root, "mine", folder="_overseer")
    assert uncommitted_tasks(root) == 3
    assert read_status(root).projects[0].tasks.uncommitted == 3
    assert uncommitted_tasks(Path(world.lab())) == 0


def test_a_moved_task_counts_once_and_a_deleted_tracker_counts_too(world, root):
    task = write_backlog_task(root, "TASK-1")
    world.git(root, "add", "."), world.git(root, "commit", "-qm", "Plan")
    write(root / "backlog/completed" / task.name, task.read_text()), task.unlink()
    assert read_status(root).projects[0].tasks.uncommitted == 1
    shutil.rmtree(root / "backlog")
    assert read_status(root).projects[0].tasks.uncommitted == 1
