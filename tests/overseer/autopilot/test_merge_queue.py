"""The tree that lands has passed `verify`, whoever merges."""

import pytest

from lab import jobs
from lab.work import load_work
from lab.work.half_checkouts import clear_half_checkout
from tests.support import autopilot as auto
from tests.support.autopilot import answer, await_end, await_phase, heard, project, script, seats
from tests.support.shipping import Job
from tests.support.trackers import write_task
from tests.support.work import commit
from tests.support.world import wait_until, write

CALLS_EXIST = [["sh", "-c", 'test ! -e calls.txt || grep -qxf calls.txt names.txt || { echo "no such name"; exit 1; }']]


@pytest.mark.slow
def test_two_green_tasks_that_break_each_other_never_make_the_base_red(world):
    root = project(world, "t1", "t2", verify=CALLS_EXIST, max_attempts=1)
    commit(world, root, "names.txt", "old\n")
    script(world, "worker-t1-1", "await begun; save names.txt new; report")
    script(world, "worker-t2-1", 'touch "$TEST_WORLD/begun"; save calls.txt old; await renamed; report')
    script(world, "worker-t2-2", "git merge -q --no-edit main; save calls.txt new; report")
    world.run("run", "t1", "t2", cwd=root)
    await_end(root, "t1")
    renamed = world.git(root, "rev-parse", "main")
    write(world.folder / "renamed", "")
    await_end(root, "t2")
    assert "no such name" in heard(world, "worker-t2-2")[0]
    assert f"has merged main up to {renamed}" in heard(world, "reviewer-t2-1")[0]
    assert world.git(root, "log", "--first-parent", "-1", "--format=%s", "main", "--", "calls.txt") == "Write calls.txt"
    assert ((root / "calls.txt").read_text(), load_work(root, "t2").pruned) == ("new\n", True)


def test_the_merge_command_verifies_the_merged_result_and_keeps_the_approval_only_if_it_is_green(world):
    root = world.repo("api")
    commit(world, root, "names.txt", "old\n")
    renames, calls, other = (Job(world, root, task).configure(verify=CALLS_EXIST) for task in ("t1", "t2", "t3"))
    for job, change in ((renames, ("names.txt", "new\n")), (calls, ("calls.txt", "old\n")), (other, ())):
        job.reviewed(*change)
        job.approve()
    base = renames.merge().commit
    assert (calls.merge().status, world.git(root, "rev-parse", "main")) == ("rework", base)
    assert "no such name" in calls.work.upcoming.reason
    merged = other.merge()
    trial, tree = jobs.all_jobs(root, "t3")[-2], world.git(root, "rev-parse", f"{merged.commit}^{{tree}}")
    assert (merged.status, trial.status) == ("merged", "passed") and tree in trial.folder.name
    assert [world.git(job.folder, "branch", "--show-current") for job in (calls, other)] == [calls.branch, other.branch]


@pytest.mark.slow
def test_merges_at_once_take_turns_and_delete_nothing(world):
    root = world.repo("api")
    for name in "abc":
        commit(world, root, f"{name}.txt", "keep\ndrop\n")
    tasks = [Job(world, root, name).configure() for name in "abc"]
    for job in tasks:
        job.reviewed(f"{job.task}.txt", "keep\n")
        job.approve()
    merges = [world.spawn("merge", "--task", job.task, cwd=root) for job in tasks]
    assert [(merge.communicate()[1], merge.returncode) for merge in merges] == [("", 0)] * 3
    assert [(root / f"{name}.txt").read_text() for name in "abc"] == ["keep\n"] * 3


def test_a_persons_edit_that_looks_like_half_a_checkout_is_kept(world):
    root = world.repo("api")
    commit(world, root, "theirs.txt", "one\ntwo\n")
    job = Job(world, root)
    head = job.commit("README.md", "First line.\nSecond line.\n")
    edit = "printf 'First line.\\n' > README.md; printf 'one\\n' > theirs.txt; exit 1"
    failed = jobs.wait(jobs.start(root, "t1", "merge", [["sh", "-c", edit, head]], root, 60))
    clear_half_checkout(root, failed)
    assert ((root / "theirs.txt").read_text(), (root / "README.md").read_text()) == ("one\n", "A project.\n")
    assert (failed.folder / "set-aside/README.md").read_text() == "First line.\n"


def test_a_squashed_branch_that_ends_in_an_empty_commit_is_pruned(world):
    root = world.repo("api")
    job = Job(world, root).configure(method="squash")
    job.commit()
    world.git(job.folder, "commit", "-q", "--allow-empty", "-m", "Nothing to mend")
    job.accept()
    job.approve()
    assert (job.merge().status, job.ship().status) == ("merged", "done")
    world.run("prune", "--yes", cwd=root)
    assert job.work.pruned


@pytest.mark.slow
def test_a_waiting_task_is_reworked_as_soon_as_the_base_conflicts(world):
    root = project(world, "t1", approval="captain", max_attempts=1)
    script(world, "worker-t1-2", "git merge -q --no-edit -X ours main; report")
    world.run("run", "t1", cwd=root)
    first = auto.approval(root, "t1")
    commit(world, root, "t1.txt", "Mine.\n")
    assert "conflicts with main: t1.txt" in wait_until(lambda: heard(world, "worker-t1-2"))[0]
    assert answer(root, "t1").id != first.id
    assert await_end(root, "t1") == ["done"]


@pytest.mark.parametrize("files", [["src/api.py"], ["./src"]])
@pytest.mark.slow
def test_tasks_whose_files_overlap_run_one_after_the_other(world, files):
    root = project(world, "t3")
    write_task(root, "t1", files=["src/api.py"])
    write_task(root, "t2", files=files)
    script(world, "worker-t1-1", "await go; usual")
    script(world, "worker-t2-1", "test -e t1.txt && usual")
    world.run("run", "t1", "t2", "t3", cwd=root)
    await_end(root, "t3")
    assert "also touches" in await_phase(root, "t2", "queued", "dependency").reason
    write(world.folder / "go", "")
    await_end(root, "t1", "t2")
    assert len(seats(root, "t2")) == 2
