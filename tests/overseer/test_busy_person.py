"""A person uses git while the autopilot works. Each outcome is judged by git and the file system."""

import shutil
from pathlib import Path

import pytest

from lab.tasks import load_tasks
from lab.work import load_work
from overseer.autopilot.advancing import advance
from overseer.work.handing import hand_over
from tests.support import autopilot
from tests.support.plans import await_plan, by_key, plan_file, task
from tests.support.shipping import Job
from tests.support.work import commit
from tests.support.world import wait_until, write

HOLD = 'touch "$TEST_WORLD/began"; await go-on; usual'


def on_main(world, root):
    return set(world.git(root, "ls-tree", "--name-only", "main").split())


def at_work(world, **settings):
    """A project in which a task that was made with `task create`, and never committed, has a worker."""
    root = autopilot.project(world, **settings)
    made = world.json("task", "create", "Add a file", cwd=root)
    autopilot.script(world, f"worker-{made['id']}-1", HOLD)
    world.run("run", made["id"], cwd=root)
    wait_until((world.folder / "began").exists)
    return root, made["id"]


def listed(world, root):
    return {each["id"]: (each["status"], each["no_file"]) for each in world.json("task", "list", cwd=root)["tasks"]}


@pytest.mark.slow
def test_a_stashed_task_goes_on_and_its_file_is_not_written_back(world):
    root, name = at_work(world)
    (root / ".ace-tasks/.gitignore").unlink()  # As someone does who commits their tasks.
    world.git(root, "stash", "-u")
    world.run("advance", cwd=root)
    assert listed(world, root) == {name: ("in-progress", True)}
    assert "no file" in world.json("why", name, cwd=root)["reason"]

    write(world.folder / "go-on", "")
    assert autopilot.await_end(root, name) == ["done"]
    assert autopilot.seats(root, name) == [f"worker-{name}-1", f"reviewer-{name}-1"]
    assert f"{name}.txt" in on_main(world, root) and not list(root.glob(".ace-tasks/*/*.s.md"))

    world.git(root, "stash", "pop")
    assert listed(world, root) == {name: ("done", False)}
    world.run("run", world.json("task", "create", "Another", cwd=root)["id"], cwd=root)
    (file,) = root.glob(f".ace-tasks/{name}*/*.s.md")
    wait_until(lambda: "status: done" in file.read_text())


@pytest.mark.parametrize("options", ["-xdf", "-xdff"])
@pytest.mark.slow
def test_what_overseer_was_told_survives_git_clean(world, options):
    root, name = at_work(world)
    later = world.json("task", "create", "Later", "--depends-on", name, cwd=root)["id"]
    question = world.json("hitl", "ask", "Which port?", cwd=root)["id"]
    world.run("pause", "--reason", "Lunch.", cwd=root)
    world.git(root, "clean", options, "-q", check=False)  # It fails on a folder that is being filled.
    assert not (root / ".ace-tasks").exists()

    assert [each["id"] for each in world.json("hitl", "list", cwd=root)["cases"]] == [question]
    assert listed(world, root) == {name: ("in-progress", True), later: ("pending", True)}
    assert "Lunch." in world.run("status", cwd=root).stdout
    world.run("resume", cwd=root)
    world.run("run", later, cwd=root)
    write(world.folder / "go-on", "")
    assert autopilot.await_end(root, name, later) == ["done", "done"]
    assert autopilot.seats(root, name) == [f"worker-{name}-1", f"reviewer-{name}-1"]
    assert {f"{name}.txt", f"{later}.txt"} <= on_main(world, root)
    assert world.git(root, "status", "--porcelain") == ""


def test_a_task_whose_file_was_deleted_starts_only_when_it_is_named(world):
    root = autopilot.project(world)
    world.run("task", "create", "Second thoughts", cwd=root)
    shutil.rmtree(root / ".ace-tasks")
    assert world.json("task", "list", "--ready", cwd=root)["tasks"] == []
    (name,) = listed(world, root)
    world.run("task", "update", name, "--status", "cancelled", cwd=root)
    assert listed(world, root) == {name: ("cancelled", True)} and not (root / ".ace-tasks").exists()


@pytest.mark.parametrize("tracker", ["ace", "backlog"])
def test_a_file_that_was_edited_and_stashed_gets_the_status_and_the_note_when_it_returns(world, tracker):
    root = world.repo("api")
    if tracker == "backlog":  # Its settings are stashed too.
        write(root / "backlog/config.yml", {"task_prefix": "job", "statuses": ["New", "Shipped"]})
    made = world.json("task", "create", "Add a file", cwd=root)
    file = Path(made["path"])
    write(file, file.read_text() + "\nTyped by hand.\n")
    world.git(root, "stash", *(["-u"] if tracker == "backlog" else ["--all", "--", ".ace-tasks"]))
    world.run("task", "update", made["id"], "--status", "done", "--note", "Done elsewhere.", cwd=root)
    assert listed(world, root) == {made["id"]: ("done", True)} and world.git(root, "status", "--porcelain") == ""

    world.git(root, "stash", "pop")
    assert listed(world, root) == {made["id"]: ("done", False)}
    world.run("eyes", "start", cwd=root)
    wait_until(lambda: "Done elsewhere." in file.read_text())
    assert "Typed by hand." in file.read_text() and ("Shipped" if tracker == "backlog" else "done") in file.read_text()


@pytest.mark.slow
def test_an_approved_task_merges_after_its_worktree_is_deleted_and_the_base_moves(world):
    root = autopilot.project(world, "t1", approval="captain", setup=[["touch", "ready"]], disposable=["ready"])
    world.run("run", "t1", cwd=root)
    autopilot.approval(root, "t1")
    shutil.rmtree(world.folder / "api.worktrees")
    commit(world, root, "other.txt")
    world.run("approve", "t1", cwd=root)
    assert autopilot.await_end(root, "t1") == ["done"]
    assert {"t1.txt", "other.txt"} <= on_main(world, root)


@pytest.mark.slow
def test_a_merge_that_is_dropped_from_the_base_is_not_done(world):
    wait = {"name": "wait", "command": ["sh", "-c", 'until [ -e "$TEST_WORLD/go-on" ]; do sleep 0.05; done']}
    root = autopilot.project(world, "t1", ship={"steps": [wait]})
    before = world.git(root, "rev-parse", "main")
    world.run("run", "t1", cwd=root)
    autopilot.await_phase(root, "t1", "step_running")
    world.git(root, "reset", "-q", "--hard", before)
    write(world.folder / "go-on", "")
    held = autopilot.await_phase(root, "t1", "held")
    assert (held.next, load_tasks(root).get("t1").status) == ("overseer run t1", "in-progress")

    world.run("run", "t1", cwd=root)
    assert autopilot.await_end(root, "t1") == ["done"]
    assert "t1.txt" in on_main(world, root)


def test_a_branch_that_is_reset_to_a_moved_base_is_not_merged(world):
    root = world.repo("api")
    job = Job(world, root)
    job.configure()
    job.reviewed()
    commit(world, root, "other.txt")
    world.git(job.folder, "reset", "-q", "--hard", "main")
    assert job.merge().status != "merged"
    assert "work.txt" not in on_main(world, root) and not load_work(root, "t1").shipment.merged


def test_a_reset_of_the_base_is_undone_only_when_someone_says_so_afterwards(world):
    root = world.repo("api")
    job, before = Job(world, root), world.git(root, "rev-parse", "main")
    job.configure(steps=[{"name": "release", "command": ["false"]}])
    job.merged()
    hand_over(root, [load_tasks(root).get("t1")])
    advance(root)
    world.git(root, "reset", "-q", "--keep", before)
    advance(root)
    assert (job.gate().status, "work.txt" in on_main(world, root)) == ("blocked", False)
    assert (job.merge().status, "work.txt" in on_main(world, root)) == ("merged", True)


def test_a_merge_that_was_reworded_stands_once_its_task_is_set_to_done(world):
    root = world.repo("api")
    job = Job(world, root)
    job.configure(steps=[{"name": "release", "command": ["touch", str(world.folder / "released")]}])
    job.merged()
    write(root / "work.txt", "reworded\n")
    world.git(root, "commit", "-q", "--amend", "--no-edit", "work.txt")
    assert job.ship().status == "blocked"
    world.run("task", "update", "t1", "--status", "done", cwd=root)
    job.ship()
    assert (world.folder / "released").exists()


def running_plan(world, **settings):
    """A plan whose task `a` has landed, and whose task `b` has a worker. Returns the root, the plan and both ids."""
    root = autopilot.project(world, approval="captain", **settings)
    by_key(world, "worker", "b", HOLD)
    plan = world.json("plan", "submit", plan_file(world, task("a"), task("b", after="a")), cwd=root)["id"]
    world.run("approve", plan, cwd=root)
    wait_until((world.folder / "began").exists, 60)
    return root, plan, *(each["task"] for each in world.json("plan", "show", plan, cwd=root)["tasks"])


@pytest.mark.slow
def test_a_plans_task_that_is_cancelled_and_opened_again_is_part_of_what_merges(world):
    root, plan, first, second = running_plan(world)
    world.run("cancel", "--task", second, cwd=root)
    without = await_plan(root, plan, "awaiting_approval").case
    world.run("task", "update", second, "--status", "pending", cwd=root)
    world.run("run", second, cwd=root)
    await_plan(root, plan, "awaiting_approval", other_than=without)
    world.run("approve", plan, cwd=root)
    assert autopilot.await_end(root, first, second) == ["done", "done"]
    assert {f"{first}.txt", f"{second}.txt"} <= on_main(world, root)


@pytest.mark.slow
def test_a_plans_task_that_is_opened_again_after_the_merge_goes_through_the_gate_by_itself(world):
    root, plan, _, second = running_plan(world)
    world.run("cancel", "--task", second, cwd=root)
    await_plan(root, plan, "awaiting_approval")
    world.run("approve", plan, cwd=root)
    await_plan(root, plan, "done")
    world.run("task", "update", second, "--status", "pending", cwd=root)
    world.run("run", second, cwd=root)
    autopilot.answer(root, second)
    assert autopilot.await_end(root, second) == ["done"]
    assert f"{second}.txt" in on_main(world, root)


@pytest.mark.slow
def test_a_plan_whose_branch_is_deleted_lands_its_tasks_again(world):
    root, plan, first, second = running_plan(world)
    world.run("eyes", "stop", cwd=root)
    whole = load_work(root, f"plan-{plan}")
    world.git(root, "worktree", "remove", "--force", whole.worktree)
    world.git(root, "branch", "-D", whole.branch)
    world.git(load_work(root, second).worktree, "reset", "-q", "--hard", "main")  # So that it does not bring `a` back.
    write(world.folder / "go-on", "")
    world.run("advance", cwd=root)
    await_plan(root, plan, "awaiting_approval")
    world.run("approve", plan, cwd=root)
    assert autopilot.await_end(root, first, second) == ["done", "done"]
    assert {f"{first}.txt", f"{second}.txt"} <= on_main(world, root)
