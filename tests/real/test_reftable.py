"""A repository gives the same answers whether git keeps its refs in files or in a reftable."""

import pytest

from lab.repository.worktrees import list_worktrees
from lab.roots import find_root, make_state_dir
from lab.system.files import write_record
from lab.work.moves import current_worktree
from observe.ledger import records
from observe.sources import worktrees
from observe.watch.folders import locate, survey
from overseer.eyes import first_look
from tests.overseer.pruning.test_pruning import BRANCH, Site
from tests.support.world import wait_until, write


@pytest.fixture(autouse=True, params=["files", "reftable"])
def ref_format(request, world, tools):
    (world.bin / "git").unlink()
    (world.bin / "git").symlink_to(tools / "git/bin/git")
    world.call("git", "config", "--global", "init.defaultRefFormat", request.param)
    return request.param


@pytest.fixture
def site(world, ref_format):
    site = Site(world)
    assert site.git("rev-parse", "--show-ref-format") == ref_format
    return site


@pytest.mark.parametrize("deleted", [False, True])
def test_prune_keeps_a_commit_that_was_left_on_a_detached_head(world, site, deleted):
    site.git("switch", "-q", "--detach")
    site.commit(site.tree, {"new.txt": "new"}, "Only here")
    commit = site.git("rev-parse", "--short", "HEAD")
    site.git("switch", "-q", BRANCH)
    if deleted:
        world.call("rm", "-r", site.tree)
    assert site.kept() == {"unlanded": [f"{commit} Only here"]}
    site.main("branch", "saved", commit)
    site.goes()


@pytest.mark.parametrize("operation", ["merge", "cherry-pick", "revert"])
def test_prune_keeps_an_operation_that_has_changed_no_file(site, operation):
    site.commit(site.root, {})
    start = {
        "merge": ("merge", "--no-ff", "--no-commit", "main"),
        "cherry-pick": ("cherry-pick", "main"),
        "revert": ("revert", "--no-commit", "main"),
    }
    site.git(*start[operation], check=False)
    assert site.kept() == {"operation": [operation]}
    site.git(operation, "--abort")
    site.goes()


def test_prune_needs_no_reflog(site):
    site.main("reflog", "drop", "--all")
    site.goes()


def test_a_bare_repository_is_represented_by_its_default_branch_and_never_by_a_task(world):
    bare = world.folder / "api.git"
    world.git(world.folder, "clone", "-q", "--bare", world.repo("origin"), bare)
    for name, branch in (("a", "overseer/t1"), ("b", "feature")):
        world.git(bare, "worktree", "add", "-q", "-b", branch, world.folder / name)
    assert find_root(world.folder / "a") == world.folder / "b"
    world.git(bare, "worktree", "add", "-q", world.folder / "c", "main")
    assert {find_root(world.folder / name) for name in ("a", "b", "c", "api.git")} == {world.folder / "c"}

    make_state_dir(world.folder / "b")
    (world.bin / "git").unlink()
    write(world.bin / "git", "#!/bin/sh\nexit 128\n").chmod(0o755)
    assert find_root(world.folder / "a") == world.folder / "b"  # From now on, git need not be asked.


@pytest.mark.parametrize(("switch", "found"), [(BRANCH, True), ("--detach", True), ("-cother", False)])
def test_a_moved_worktree_is_found_by_its_branch_or_as_detached(world, site, switch, found):
    moved = world.folder / "elsewhere" / site.tree.name
    moved.parent.mkdir()
    site.git("switch", "-q", switch)
    site.main("worktree", "move", site.tree, moved)
    assert current_worktree(site.root, site.tree, BRANCH) == (moved if found else site.tree)


@pytest.mark.parametrize("change", [("commit", "--allow-empty", "-m", "More"), ("switch", "--detach")])
@pytest.mark.parametrize("checkout", ["root", "tree"])
def test_the_eyes_see_a_head_move(world, site, checkout, change):
    folder, mark = getattr(site, checkout), world.folder / "mark"
    [source] = worktrees.sources(site.root, None)
    watched = locate(source.watches())
    before = survey(watched).fingerprint
    began = write(mark, "").stat().st_ctime + 0.02
    wait_until(lambda: write(mark, "").stat().st_ctime > began)
    records.make_eyes_dir(site.root)
    write_record(records.first_look_file(site.root), {"news_from": began})
    rows = [worktrees.worktree_row(tree) for tree in list_worktrees(site.root) if tree.path == folder]
    assert f"worktree:{folder}" not in first_look.news(site.root, rows)

    world.git(folder, *change)
    assert survey(watched).fingerprint != before
    assert f"worktree:{folder}" in first_look.news(site.root, rows)
