import pytest

from lab.errors import OverseerError
from lab.tasks import load_tasks
from lab.tasks.lookup import find_task, obstacles, ready_tasks
from tests.support.trackers import write_backlog_task, write_task


@pytest.fixture
def root(world):
    return world.folder


def test_a_unique_part_names_a_task(root):
    for name in ("8r6.t.hl3", "8r6.t.hl3.0", "8r7.t.abc"):
        write_task(root, name)
    for name in ("BACK-1", "BACK-11", "BACK-2.1"):
        write_backlog_task(root, name)
    write_task(root, "8r7.t.abd").write_text("")
    tasks = load_tasks(root)
    named = {"hl3": "8r6.t.hl3", "L3.0": "8r6.t.hl3.0", "1": "BACK-1", "back-1": "BACK-1", "bc": "8r7.t.abc"}
    assert {part: find_task(tasks, part).id for part in named} == named
    for part, message in {"ab": "fits 2 tasks", "abd": "no front matter", "zz": "no task", "": "no task"}.items():
        with pytest.raises(OverseerError, match=message):
            find_task(tasks, part)


def test_a_part_is_not_trusted_while_some_tasks_are_unseen(root):
    write_task(root, "abc")
    (root / "backlog").symlink_to("unplugged")
    assert find_task(load_tasks(root), "abc").id == "abc"
    with pytest.raises(OverseerError, match="can't tell"):
        find_task(load_tasks(root), "ab")


def test_every_reason_is_given(root):
    write_task(root, "a", status="draft", dependencies=["done", "open", "dropped", "absent", "bad", "x"])
    write_task(root, "done", status="done", folder="_archive", dependencies=["a"])
    write_task(root, "open"), write_task(root, "dropped", status="cancelled"), write_task(root, "bad").write_text("")
    write_task(root, "x", dependencies=["y"]), write_task(root, "y", dependencies=["x"])
    write_task(root, "self", dependencies=["self"]), write_task(root, "later", folder="_maybe")
    write_task(root, "busy", status="in-progress", dependencies=["done"])
    tasks = load_tasks(root)
    reasons = {name: obstacles(tasks, task) for name, task in tasks.by_id.items()}
    assert reasons["a"] == [
        "a is a draft",
        "its dependency open is pending, not done",
        "its dependency dropped is cancelled, not done",
        "its dependency absent is missing",
        "its dependency bad can't be read",
        "its dependency x is in a cycle: x -> y -> x",
    ]
    assert reasons["self"] == ["its dependency self is in a cycle: self -> self"]
    assert reasons["later"] == ["later is parked"]
    assert reasons["done"][:2] == ["done is done", "done is archived"]
    assert reasons["open"] == reasons["busy"] == []
    assert [task.id for task in ready_tasks(tasks)] == ["open"]


def test_ready_tasks_come_by_priority_and_then_by_number(root):
    for number, priority in {10: None, 9: "Medium", 1: "low", 20: "high"}.items():
        write_backlog_task(root, f"TASK-{number}", priority=priority)
    assert [task.id for task in ready_tasks(load_tasks(root))] == ["TASK-20", "TASK-9", "TASK-10", "TASK-1"]


def test_files_risk_and_text(root):
    path = write_task(root, "a", files="auth/a.py", risk="Critical")
    write_backlog_task(root, "TASK-1", modified_files=["b.sql"])
    ace, backlog = (find_task(load_tasks(root), name) for name in ("a", "1"))
    assert (ace.files, ace.risk, ace.whole_text()) == (("auth/a.py",), "critical", path.read_text())
    assert (backlog.files, backlog.risk) == (("b.sql",), "")
