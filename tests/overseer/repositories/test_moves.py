import shutil

import pytest

from lab.work import load_work
from tests.support.prepared import kept_for, prepare, sh
from tests.support.shipping import Job


def moved(world, job, repair):
    (world.folder / "old").rename(world.folder / "new")
    job.root, job.folder = world.folder / "new/api", world.folder / "new/api.worktrees/t1"
    if repair:
        world.git(job.root, "worktree", "repair", job.folder)


@pytest.fixture
def job(world):
    """A reviewed task whose project and worktree are both in the folder `old`."""
    folder, world.folder = world.folder, world.folder / "old"
    try:
        job = Job(world, world.repo("api")).configure(steps=[{"name": "where", "command": sh("pwd > ../ran")}])
    finally:
        world.folder = folder
    job.reviewed()
    return job


@pytest.mark.parametrize("case", ["repaired", "not repaired", "worktree deleted"])
def test_a_task_is_shipped_and_pruned_after_the_folder_above_is_renamed(world, job, case):
    job.approve()
    if case == "worktree deleted":
        job.merge()
        shutil.rmtree(job.folder)
    moved(world, job, repair=case == "repaired")
    assert job.work.worktree == job.folder
    assert (job.merge().status, job.ship().status) == ("merged", "done")
    assert (job.folder.parent / "ran").read_text() == f"{job.folder}\n"
    assert kept_for(job.root) == {} and not job.folder.exists()
    assert not (world.folder / "old").exists()


def test_a_project_that_moved_alone_keeps_its_worktrees_where_they_are(world, job):
    job.root = job.root.rename(world.folder / "elsewhere")
    job.approve()
    assert (job.work.worktree, job.merge().status) == (job.folder, "merged")


def test_setup_runs_again_in_a_worktree_that_has_moved(world):
    setup = [sh("pwd > installed-for")]
    prepare(world, world.repo("old/api"), setup=setup)
    root = (world.folder / "old").rename(world.folder / "new") / "api"
    world.git(root, "worktree", "repair", load_work(root, "t1").worktree)
    tree = prepare(world, root, setup=setup)
    assert (tree / "installed-for").read_text() == f"{world.folder}/new/api.worktrees/t1\n"
