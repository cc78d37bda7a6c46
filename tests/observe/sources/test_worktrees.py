import shutil

import pytest

from observe.observation import list_sources
from tests.support.trackers import look, rows
from tests.support.world import write


@pytest.fixture
def root(world):
    return world.repo("api")


def watched(root, name, path):
    [source] = (source for source in list_sources(root)[1] if source.name == name)
    return any(path.is_relative_to(w.folder) if w.recursive else path.parent == w.folder for w in source.watches())


def test_each_move_revises_the_row_and_touches_a_watched_file(world, root):
    tree = world.folder / "a é #;'\ntree"
    key, revisions = f"worktree:{tree}", []

    def files():
        return {path: path.read_bytes() for path in (root / ".git").rglob("*") if path.is_file()}

    for folder, *command in [
        (root, "worktree", "add", "-q", "-b", "fix", tree),
        (tree, "commit", "--allow-empty", "-qm", "One"),
        (tree, "switch", "-qc", "deep/name"),
        (tree, "commit", "--allow-empty", "-qm", "Two"),
        (tree, "switch", "-q", "--detach"),
        (root, "worktree", "lock", tree),
    ]:
        before = files()
        world.git(folder, *command)
        changed = [path for path, content in files().items() if before.get(path) != content]
        assert any(watched(root, "worktrees", path) for path in changed), command
        revisions.append(rows(root)[key].revision)
    write(tree / "README.md", "An unsaved edit")
    assert rows(root)[key].revision == revisions[-1]
    shutil.rmtree(tree)
    last = rows(root)[key]
    assert (last.facts["branch"], last.facts["locked"], last.facts["missing"]) == (None, True, True)
    assert len({*revisions, last.revision}) == 7
    for path in (root / "README.md", root / ".git/objects/ab/cd", root / ".git/worktrees/a/modules/m/objects/ab"):
        assert not any(watched(root, name, path) for name in ("worktrees", "hitl", "tasks"))


def test_a_repository_with_no_commit(world):
    world.git(world.folder, "init", "-q", "new")
    assert [row.summary for row in rows(world.folder / "new", "worktree:").values()] == ["main with no commit"]


def test_a_lab_inside_someone_elses_repository_has_no_worktrees(world, root):
    seen = look(world.lab(name="api/lab"))
    assert seen.health["worktrees"] == {"status": "ok"}
    assert [row.key for row in seen.rows] == ["queue"]


def test_a_damaged_repository_is_degraded(root):
    (root / ".git/HEAD").unlink()
    assert rows(root).keys() == {"queue", "source-health:worktrees", "source-health:hitl"}


def test_a_checkout_whose_git_folder_is_elsewhere(world, root):
    world.git(world.folder, "clone", "-q", "--separate-git-dir", "kept", root, "copy")
    assert rows(world.folder / "copy").keys() == {"queue", f"worktree:{world.folder}/copy"}


def test_the_worktrees_of_a_bare_repository(world, root):
    world.git(world.folder, "clone", "-q", "--bare", root, "bare.git")
    world.git(world.folder / "bare.git", "worktree", "add", "-q", "../tree")
    assert rows(world.folder / "tree").keys() == {"queue", f"worktree:{world.folder}/tree"}


def test_a_git_too_old_for_nul_separators(world, root):
    expected, real = rows(root), (world.bin / "git").resolve()
    (world.bin / "git").unlink()
    write(world.bin / "git", f'#!/bin/sh\ncase "$*" in *" -z") exit 129;; esac\nexec {real} "$@"\n').chmod(0o755)
    assert rows(root) == expected
