import shutil
from dataclasses import replace

import pytest

from lab.errors import OverseerError
from lab.settings import load_settings
from lab.work import Work, save_work
from lab.work.shipment import Merge, Shipment
from overseer.work.base import RemoteUnreachable, base_branch, starting_point
from tests.support import autopilot
from tests.support.trackers import write_task
from tests.support.work import commit


@pytest.fixture
def upstream(world):
    upstream = world.repo("upstream")
    world.git(upstream, "branch", "-m", "master")
    return upstream


@pytest.fixture
def root(world, upstream):
    world.git(world.folder, "clone", "-q", upstream, "api")
    return world.folder / "api"


def start(root, offline=False):
    settings = load_settings(root)
    base = base_branch(settings, offline)
    return base, starting_point(settings, base, offline)


@pytest.mark.parametrize("fetch", [(), ("fetch",), ("fetch", "--prune"), ("remote", "set-head", "origin", "-d")])
@pytest.mark.parametrize("change", [("branch", "-m", "main"), ("switch", "-qc", "main")])
def test_work_follows_the_remotes_new_default_branch(world, upstream, root, change, fetch):
    world.git(upstream, *change)
    newest = commit(world, upstream)
    if fetch:
        world.git(root, *fetch)
    assert start(root) == ("main", newest)
    shutil.rmtree(upstream)
    assert start(root, offline=True) == ("main", newest)


@pytest.mark.slow
def test_a_renamed_base_that_only_the_remote_has_takes_the_merge(world, upstream, root):
    world.git(upstream, "branch", "-m", "release/trunk")
    newest = commit(world, upstream)
    world.settings(root, autopilot.settings())
    write_task(root, "t1")
    world.run("run", "t1", cwd=root)
    assert autopilot.await_end(root, "t1") == ["done"]
    assert world.git(root, "diff", "--name-only", newest, "release/trunk") == "t1.txt"
    assert world.git(root, "branch", "--show-current") == "master"


def test_a_default_branch_that_was_only_guessed_is_refused_once_the_remote_answers(world, upstream, root):
    world.git(upstream, "switch", "-qc", "main")
    with pytest.raises(OverseerError, match="default branch of origin is main, not master"):
        starting_point(load_settings(root), "master")


def test_a_chosen_base_that_the_remote_renamed_is_refused_and_a_local_one_is_not(world, upstream, root):
    world.git(upstream, "branch", "-m", "main")
    world.settings(root, {"work": {"base": "master"}})
    with pytest.raises(OverseerError, match=r"config.yml:2: work.base is master, which origin no longer has.* main"):
        start(root)
    world.git(root, "switch", "-qc", "mine")
    world.settings(root, {"work": {"base": "mine"}})
    head = commit(world, root)
    assert start(root) == ("mine", head)


def test_tasks_merged_into_the_old_name_are_not_left_behind(world, upstream, root):
    merged = commit(world, root)
    work = Work("t1", "A task", False, world.folder / "t1", "overseer/t1", "master", None, ("worker",))
    save_work(root, replace(work, shipment=Shipment(merge=Merge(merged, (), commit=merged, at=1))))
    world.git(upstream, "branch", "-m", "main")
    with pytest.raises(OverseerError, match="git branch -m master main"):
        start(root)
    world.git(root, "branch", "-m", "master", "main")
    assert start(root) == ("main", merged)


def test_a_remote_whose_head_names_no_branch(world):
    root = world.repo("api")
    world.git(world.folder, "init", "-q", "--bare", "--initial-branch=never-pushed", "remote.git")
    world.git(root, "remote", "add", "origin", world.folder / "remote.git")
    head = world.git(root, "rev-parse", "HEAD")
    assert start(root) == ("main", head)
    world.git(root, "push", "-q", "origin", "main", "main:overseer/t1")
    world.git(root, "switch", "-qc", "feature")
    assert start(root) == ("main", head)
    world.git(root, "push", "-q", "origin", "feature")
    with pytest.raises(OverseerError, match=r"names no default branch.*Set work.base"):
        start(root)


def test_offline_starts_from_the_newest_copy_that_is_here(world, upstream, root):
    fetched = commit(world, upstream)
    world.git(root, "fetch", "-q")
    shutil.rmtree(upstream)
    with pytest.raises(RemoteUnreachable, match=r"git fetch failed.*--offline"):
        start(root)
    assert start(root, offline=True) == ("master", fetched)
    world.git(root, "merge", "-q", "--ff-only")
    local = commit(world, root, "mine.txt")
    assert start(root, offline=True) == ("master", local)


@pytest.mark.slow
def test_each_start_names_its_base_and_offers_to_go_offline(world, upstream, root):
    world.settings(root, autopilot.settings())
    for task in ("t1", "t2"):
        write_task(root, task)
    assert "Base: master" in world.run("run", "t1", "--dry-run", cwd=root).stdout
    shutil.rmtree(upstream)
    for command in (("run", "t1"), ("run", "--ready"), ("work-on", "--task", "t2")):
        assert "pass --offline" in world.run(*command, cwd=root, code=1).stderr
    head = world.git(root, "rev-parse", "HEAD")
    assert f"master at {head[:12]}" in world.run("work-on", "--task", "t2", "--offline", cwd=root).stdout
    assert world.json("run", "t1", "--offline", cwd=root)["tasks"][0]["base"] == "master"
    assert autopilot.await_end(root, "t1") == ["done"]
