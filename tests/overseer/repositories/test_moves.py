import shutil

import pytest

from lab import runs
from lab.agents.run_folders import new_folder
from lab.errors import OverseerError
from lab.repair import repair as repair_root
from lab.roots import own_git_dir
from lab.work import hold_work, load_work, save_work
from tests.support.prepared import kept_for, prepare, sh
from tests.support.shipping import Job
from tests.support.store import lose_store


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
    assert (job.folder.parent / "ran").read_text() == f"{job.folder}+ship\n"
    assert kept_for(job.root) == {} and not job.folder.exists()
    assert not (world.folder / "old").exists()


def test_a_project_that_moved_alone_keeps_its_worktrees_where_they_are(world, job):
    job.root = job.root.rename(world.folder / "elsewhere")
    job.approve()
    assert (job.work.worktree, job.merge().status) == (job.folder, "merged")


@pytest.mark.parametrize("case", ["folder above renamed", "away and back", "away and back, record lost"])
def test_a_start_reconnects_worktrees_whose_task_no_command_opens(world, job, case):
    if case == "folder above renamed":
        moved(world, job, repair=False)
    else:
        away = job.root.rename(world.folder / "trash")
        with hold_work(away, "t1"):
            assert own_git_dir(job.folder).is_relative_to(away)
        away.rename(job.root)
    if case.endswith("lost"):
        lose_store(job.root)
    assert list(repair_root(job.root)) == []
    assert world.git(job.folder, "rev-parse", "--git-common-dir") == f"{job.root}/.git"


def test_a_start_in_a_copy_leaves_the_worktrees_to_the_original(world, job):
    copy = shutil.copytree(job.root, world.folder / "copy", symlinks=True)
    with pytest.raises(OverseerError, match="copy"):
        list(repair_root(copy))
    assert own_git_dir(job.folder).is_relative_to(job.root)


def test_a_launch_or_a_write_that_is_under_way_does_not_make_a_moved_project_again(world, job):
    work = job.work
    with runs.hold_seat(job.root, "worker-t1-2"):
        job.root.rename(world.folder / "trash")
        with pytest.raises(FileNotFoundError):
            new_folder(job.root, "worker-t1-2")
        with pytest.raises(FileNotFoundError):
            save_work(job.root, work)
    assert not job.root.exists()


def test_setup_runs_again_in_a_worktree_that_has_moved(world):
    setup = [sh("pwd > installed-for")]
    prepare(world, world.repo("old/api"), setup=setup)
    root = (world.folder / "old").rename(world.folder / "new") / "api"
    world.git(root, "worktree", "repair", load_work(root, "t1").worktree)
    tree = prepare(world, root, setup=setup)
    assert (tree / "installed-for").read_text() == f"{world.folder}/new/api.worktrees/t1\n"
