"""Bare repositories with worktrees, and folders inside a repository."""

from pathlib import Path

import pytest

from lab.repository.worktrees import list_worktrees
from lab.roots import find_root
from lab.topology import load_topology
from overseer.setup.initializing import entries, find_place
from tests.support.agents import scripted
from tests.support.trackers import write_task
from tests.support.work import reviewed
from tests.support.world import write

LAYOUTS = {
    "beside": ("api.git", "api-main"),
    "inside": ("api.git", "api.git/main"),
    "dot-bare": ("api/.bare", "api/main"),
    "dot-git": ("api/.git", "api/main"),
}


def bare(world, layout):
    """The bare folder as a person would name it, and the checkout of the default branch."""
    git_dir, main = (world.folder / "code" / name for name in LAYOUTS[layout])
    world.git(world.folder, "clone", "-q", "--bare", world.repo("upstream"), git_dir)
    if layout == "dot-bare":
        write(git_dir.with_name(".git"), "gitdir: ./.bare\n")
    world.git(git_dir, "worktree", "add", "-q", main.with_name("a-feature"))
    world.git(git_dir, "worktree", "add", "-q", main, "main")
    return git_dir.parent if layout.startswith("dot") else git_dir, main


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_folder_of_a_bare_repository_names_one_project(world, layout):
    named, main = bare(world, layout)
    feature, code = main.with_name("a-feature"), world.folder / "code"
    assert {find_root(folder) for folder in (named, main, feature)} == {main}
    assert [(tree.path, tree.main) for tree in list_worktrees(main)] == [(main, True), (feature, False)]
    for paths in ([], [named], [feature]):
        assert entries(find_place(code, paths, print)) == [{"id": "api", "path": str(main.relative_to(code))}]
    write(code / ".ace/lab/config.yml", {"topology": {"projects": [{"id": "api", "path": str(named)}]}})
    assert [(each.root, each.problem) for each in load_topology(code)] == [(main, None)]


@pytest.mark.parametrize("layout", ["beside", "dot-git"])
def test_a_task_in_a_bare_repository_goes_to_done_and_is_pruned(world, layout):
    named, main = bare(world, layout)
    world.settings(main, scripted())
    write_task(main, "t1")
    head = reviewed(world, main, "t1")
    world.git(main, "switch", "-qc", "elsewhere")
    tree = Path(f"{main}.worktrees/t1")
    assert find_root(tree) == main
    case = world.json("merge", "--task", "t1", cwd=named, code=1)["case"]
    world.run("hitl", "answer", case, "yes", cwd=main)
    world.run("merge", "--task", "t1", cwd=main), world.run("ship", "--task", "t1", cwd=main)
    world.run("prune", "--yes", cwd=main)
    assert world.git(main, "rev-parse", "main") == head and not tree.exists()


def test_a_bare_repository_with_no_checkout_is_told_to_make_one(world):
    world.git(world.folder, "clone", "-q", "--bare", world.repo("upstream"), "code/api.git")
    assert find_place(world.folder / "code", [], print).repositories == []
    assert "git worktree add" in world.run("projects", "add", "../code/api.git", cwd=world.lab(), code=1).stderr


def test_a_folder_inside_a_repository_is_told_its_top(world):
    top = world.repo("mono")
    inner = write(top / "services/api/main.py", "").parent
    lab = world.lab()
    said = [world.run(*command, inner, cwd=lab, code=1).stderr for command in (["projects", "add"], ["init"])]
    write(lab / ".ace/lab/config.yml", {"topology": {"projects": [{"id": "api", "path": str(inner)}]}})
    for message in (*said, load_topology(lab)[0].problem):
        assert f"use {top}." in message and "git init" not in message
