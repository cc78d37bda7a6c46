"""What is remembered of git never differs from what git says."""

import time

import pytest

from lab.repository import remembered
from lab.system import git
from tests.support.work import commit
from tests.support.world import write


@pytest.mark.parametrize(("name", "state"), [("README.md", " M"), ("deep/er/new.txt", "??"), ("deep/er/old.txt", " M")])
def test_a_change_after_a_remembered_answer_is_seen(world, monkeypatch, name, state):
    root = world.repo("api")
    head = commit(world, root, "deep/er/old.txt")
    monkeypatch.setattr(remembered.time, "time", lambda now=time.time: now() + 60)
    assert remembered.changes(root, head) == []
    with monkeypatch.context() as without_git:
        without_git.setattr(remembered, "standing", None)
        assert remembered.changes(root, head) == []
    write(root / name, "Other words.\n")
    assert [(found.strip(". "), path) for found, path in remembered.changes(root, head)] == [(state.strip(), name)]


def test_one_git_process_sees_refs_that_move_while_it_runs(world):
    root = world.repo("api")
    with git.session(root):
        assert git.commit_of(root, "refs/heads/new") is None
        for name in ("a", "b"):
            head = commit(world, root, name)
            world.git(root, "branch", "-f", "new")
            world.git(root, "gc", "-q")
            assert git.commit_of(root, "refs/heads/new") == git.commit_of(root, "HEAD") == head
