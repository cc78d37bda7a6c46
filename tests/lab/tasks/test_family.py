import pytest

from lab.errors import OverseerError
from lab.tasks import load_tasks
from lab.tasks.changes import create_task, update_task
from lab.tasks.lookup import obstacles, ready_tasks
from tests.support.trackers import write_backlog_task, write_task


class Tracker:
    """Either store, with tasks named by number. `1.2` is a subtask of `1`."""

    def __init__(self, root, store):
        self.root, self.store = root, store

    def add(self, number, status="pending", after=(), parent=None, archived=False):
        parent = parent or number.rpartition(".")[0]
        fields = {"status": status, "dependencies": [f"TASK-{each}" for each in after]}
        name, parent = f"TASK-{number}", f"task-{parent}" if parent else None
        if self.store == "ace":
            return write_task(self.root, name, folder="_archive" * archived, parent=parent, **fields)
        folder = "archive/tasks" if archived else "tasks"
        return write_backlog_task(self.root, name, folder=folder, parent_task_id=parent, **fields)

    def ready(self):
        return [task.id.removeprefix("TASK-") for task in ready_tasks(load_tasks(self.root))]

    def rounds(self):
        """Finish whatever is ready until nothing is, and return what each round held."""
        rounds = []
        while ready := self.ready():
            rounds.append(" ".join(ready))
            for number in ready:
                update_task(self.root, f"TASK-{number}", {"status": "done"})
        return rounds

    def why(self, number):
        tasks = load_tasks(self.root)
        return [reason.replace("TASK-", "") for reason in obstacles(tasks, tasks.get(f"TASK-{number}"))]


@pytest.fixture(params=["ace", "backlog"])
def tracker(request, world):
    return Tracker(world.folder, request.param)


@pytest.mark.parametrize(
    ("tasks", "rounds"),
    [
        ({"1": [], "1.1": [], "1.2": []}, ["1.1 1.2", "1"]),
        ({"1": [], "1.1": [], "1.1.1": [], "1.2": []}, ["1.1.1 1.2", "1.1", "1"]),
        ({"1": ["2"], "1.1": [], "1.1.1": [], "2": [], "2.1": []}, ["2.1", "2", "1.1.1", "1.1", "1"]),
        ({"1": ["1.1", "1.2"], "1.1": [], "1.2": []}, ["1.1 1.2", "1"]),
        ({"1": [], "1.1": ["1.2"], "1.1.1": [], "1.2": []}, ["1.2", "1.1.1", "1.1", "1"]),
        ({"1": [], "1.1": ["1"], "1.2": ["1.1"], "1.3": []}, ["1.3", "1", "1.1", "1.2"]),
        ({"1": [], "1.1": ["1"], "1.1.1": []}, ["1", "1.1.1", "1.1"]),
        ({"1": [], "1.1": [], "1.1.1": ["1"], "1.1.2": []}, ["1.1.2", "1", "1.1.1", "1.1"]),
        ({"7.1": []}, ["7.1"]),
    ],
)
def test_the_order_of_a_family(tracker, tasks, rounds):
    for number, after in tasks.items():
        tracker.add(number, after=after)
    assert tracker.rounds() == rounds


def test_a_subtask_that_was_given_up_holds_nothing_up_but_its_own_open_ones_do(tracker):
    tracker.add("1"), tracker.add("1.1", "cancelled"), tracker.add("1.2", "skipped"), tracker.add("1.3", archived=True)
    assert tracker.ready() == ["1"]
    tracker.add("1.1.1", "in-progress"), tracker.add("1.4", "draft")
    assert tracker.why("1") == ["its subtask 1.4 is draft, not done", "its subtask 1.1.1 is in-progress, not done"]


def test_cancelling_a_parent_does_not_free_its_subtasks_from_its_dependencies(tracker):
    tracker.add("1", "cancelled", after=["2"]), tracker.add("1.1"), tracker.add("2")
    assert tracker.why("1.1") == ["its parent 1's dependency 2 is pending, not done"]


def test_a_family_waits_for_a_member_that_cannot_be_read(tracker):
    tracker.add("1"), tracker.add("1.1").write_text("id: TASK-1.1")
    tracker.add("2").write_text("id: TASK-2"), tracker.add("2.1")
    assert tracker.ready() == []
    assert tracker.why("1") == ["its subtask task-1.1 can't be read"]
    assert tracker.why("2.1")[0].replace("task-", "") == "its parent 2 can't be read"


def test_a_cycle_through_a_parent_is_named(tracker):
    tracker.add("1"), tracker.add("1.1", after=["2"]), tracker.add("2", after=["1"])
    tracker.add("3", after=["4"]), tracker.add("3.1"), tracker.add("4", after=["3.1"])
    tracker.add("5", parent="6"), tracker.add("6", parent="5"), tracker.add("7", parent="7")
    assert tracker.ready() == ["7"]
    assert tracker.why("1") == ["its subtask 1.1 is in a cycle: 1.1 -> 2 -> 1 -> 1.1"]
    assert tracker.why("3.1") == ["its parent 3's dependency 4 is in a cycle: 4 -> 3.1 -> 4"]
    assert tracker.why("5") == ["its subtask 6 is in a cycle: 6 -> 5 -> 6"]


def test_an_edit_that_would_make_a_cycle_through_a_parent_is_refused(tracker):
    root = tracker.root
    tracker.add("1"), tracker.add("1.1"), tracker.add("2", after=["1"]), tracker.add("3", after=["2"])
    tracker.add("4", after=["1.1"])
    for edit in (
        lambda: update_task(root, "TASK-1.1", add_dependencies=["TASK-2"]),
        lambda: update_task(root, "TASK-1", add_dependencies=["TASK-4"]),
        lambda: update_task(root, "TASK-3", {"parent": "TASK-1"}),
        lambda: create_task(root, "More", fields={"parent": "TASK-1", "dependencies": ["TASK-2"]}),
    ):
        with pytest.raises(OverseerError, match="would make a cycle"):
            edit()
    assert tracker.rounds() == ["1.1", "1 4", "2", "3"]


def test_a_cycle_through_another_projects_parent_is_named(world):
    lab = world.lab("api", "web")
    write_task(lab, "a", dependencies=["api/epic"])
    write_task(world.folder / "api", "epic")
    write_task(world.folder / "api", "part", parent="epic", dependencies=["web/w"])
    write_task(world.folder / "web", "w", dependencies=["api/epic"])
    tasks = load_tasks(lab)
    cycle = "api/epic -> api/part -> web/w -> api/epic"
    assert obstacles(tasks, tasks.get("a")) == [f"its dependency api/epic is in a cycle: {cycle}"]
