import pytest

from lab.harnesses import Launch
from lab.harnesses.codex.allow import is_one_of
from lab.harnesses.verifying import verify_commands
from lab.settings.sections import Profile

VERIFY = [["make", "test"], ["pytest", "-k", "a b", "*.py"], ["find", "-exec", "true", ";", "ls"]]


@pytest.mark.parametrize(
    ("command", "allowed"),
    [
        ("make test\n", True),
        ("pytest -k \"a b\" '*.py'", True),
        ("pytest -k 'a b' *.py", False),
        ("find -exec true ; ls", False),
        ("make test install", False),
        ("make\ntest", False),
        ("make test && ls", False),
        ("make 'test", False),
    ],
)
def test_only_the_very_commands_are_allowed(command, allowed):
    assert is_one_of(command, VERIFY) is allowed


def test_only_a_coworker_at_edit_in_the_projects_worktree_gets_them(world):
    root = world.repo("api", {"work": {"verify": VERIFY}})
    world.git(root, "worktree", "add", "-q", tree := world.folder / "tree")

    def commands(permissions="edit", coworker=True, cwd=tree):
        profile = Profile(harness="claude", permissions=permissions)
        return verify_commands(Launch(root, root, cwd, profile, root / "guide", "Go", None, {}, coworker))

    assert commands() == VERIFY
    assert commands("ask") == commands(None) == commands(coworker=False) == commands(cwd=world.repo("other")) == []
