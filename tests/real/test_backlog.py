import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from lab.tasks import load_tasks
from lab.tasks.changes import create_task, update_task
from lab.tasks.lookup import ready_tasks
from tests.support.backlog import backlog_in
from tests.support.trackers import rows, write_backlog_task
from tests.support.world import write


@pytest.fixture
def root(world):
    return world.repo("api")


@pytest.fixture
def backlog(world, tools, root):
    return backlog_in(world, tools, root)


def test_we_read_what_it_wrote(root, backlog):
    title = "Café: it's a title so long that the tool has to fold it over more than one line of its front matter"
    backlog("task", "create", title, "-a", "@me", "--priority", "high", "--modified-file", "a.py", "-d", "Do it")
    backlog("task", "create", "Child", "-p", "1", "--dep", "1", "-s", "In Progress")
    backlog("task", "create", "Idea", "--draft")
    backlog("task", "create", "Dropped")
    backlog("task", "archive", "2")
    found = rows(root, "task")
    assert {key: row.summary for key, row in found.items()} == {
        "task:BACK-1": f"pending: {title}",
        "task:BACK-1.1": "in-progress: Child",
        "task:DRAFT-1": "draft: Idea",
    }
    assert (found["task:BACK-1.1"].facts["parent"], load_tasks(root).get("BACK-1").files) == ("BACK-1", ("a.py",))
    backlog("task", "edit", "1", "--ordinal", "5")
    assert rows(root, "task") == found
    backlog("task", "edit", "1", "-s", "Done")
    backlog("task", "complete", "1")
    assert "task:BACK-1" not in rows(root) and rows(root)["task:BACK-1.1"].facts["dependencies_met"] is True


def test_it_reads_what_we_wrote(world, root, backlog):
    backlog("task", "create", "Theirs", "-a", "@me", "--ac", "It works")
    title = 'Café: "8e5" #1 😀'
    options = ("--text", "Do it.", "--depends-on", "1", "--priority", "high", "--file", "a.py", "--risk", "critical")
    world.run("task", "create", title, *options, cwd=root)
    create_task(root, "Child", fields={"parent": "2", "status": "draft"})
    update_task(root, "1", {"status": "in-progress", "title": "Renamed"}, note="A note.")
    create_task(root, "Dropped", fields={"status": "cancelled"})
    listing = backlog("task", "list", "--plain")
    for text in ("In Progress:\n  BACK-1 - Renamed", f"[HIGH] BACK-2 - {title}", "BACK-2.1 - Child", "Cancelled:"):
        assert text in listing
    shown = backlog("task", "2", "--plain")
    assert all(text in shown for text in ("To Do", "Do it.", "BACK-1", "BACK-2.1", "a.py"))
    assert "It works" in backlog("task", "1", "--plain")

    backlog("task", "edit", "1", "-s", "Done"), backlog("task", "edit", "2", "--add-label", "later")
    tasks = load_tasks(root)
    assert "A note." in tasks.get("BACK-1").page.body
    ours = tasks.get("BACK-2")
    assert (ours.title, ours.files) == (title, ("a.py",))
    assert [(name, tasks.is_done(name)) for name, *_ in tasks.prerequisites(ours)] == [
        ("BACK-1", True),
        ("BACK-2.1", False),
    ]
    assert ours.risk == "critical"


def test_it_and_we_never_take_the_same_number(root, backlog):
    with ThreadPoolExecutor(3) as pool:
        theirs = [pool.submit(backlog, "task", "create", f"Theirs {number}") for number in range(3)]
        ours = 0
        while ours < 200 and not all(future.done() for future in theirs):
            create_task(root, "Ours")
            ours += 1
        assert all("Created" in future.result() for future in theirs)
    tasks = load_tasks(root)
    assert (len(tasks.by_id), tasks.invalid) == (ours + 3, [])


def test_we_read_the_files_that_it_reads_and_find_the_same_tasks_ready(root, backlog):
    write_backlog_task(root, "BACK-1", folder="completed", status="Shipped")
    write_backlog_task(root, "BACK-1", folder="archive/tasks")
    write_backlog_task(root, "BACK-2", dependencies=["BACK-1"])
    write_backlog_task(root, "BACK-3", dependencies=["BACK-4"])
    write_backlog_task(root, "BACK-4", folder="completed/old", status="Done")
    write_backlog_task(root, "BACK-5", folder="tasks/epics/old")
    write_backlog_task(root, "TASK-6")
    for number, name in enumerate(("BACK-7 - A.md", "back-8 - A.MD", "plan.md", "back-unnumbered.md"), 7):
        write_backlog_task(root, f"BACK-{number}").rename(root / "backlog/tasks" / name)
    write(root / "backlog/tasks/epics/old/back-notes.md", "No front matter.")

    def listed(*options):
        return re.findall(r"^ +(\S+) - ", backlog("task", "list", "--plain", *options), re.MULTILINE)

    tasks = load_tasks(root)
    assert tasks.invalid == []
    assert {task.id for task in tasks.by_id.values() if task.place == "current"} == set(listed())
    assert [task.id for task in ready_tasks(tasks)] == listed("--ready") == ["BACK-2", "BACK-10"]
