"""Which requests each level allows."""

import pytest

from overseer.acp.rules import Request, allows

LEVELS = (None, "ask", "edit", "full")
VERIFY = [["make", "test"], ["sh", "-c", "lint && check"], ["pytest", "tests/*.py"]]


@pytest.fixture
def home(tmp_path):
    (tmp_path / "tree").mkdir()
    (tmp_path / "tree/link").symlink_to(tmp_path)
    return tmp_path / "tree"


def least_level(request, home):
    allowing = [level for level in LEVELS if allows(level, request, home, VERIFY)]
    assert allowing == list(LEVELS[LEVELS.index(allowing[0]) :])
    return allowing[0]


@pytest.mark.parametrize(
    ("level", "command"),
    [
        (None, "overseer report --result success --summary 'a; b > c\nand && more'"),
        (None, "overseer observe 2>&1; overseer ack --wake w\n"),
        ("ask", "git diff HEAD~1 HEAD^"),
        ("ask", "cat /anywhere/task.md"),
        ("edit", 'cd . && git add -A && git commit -m "Add it"'),
        ("edit", "make test 2>&1 | tail -20"),
        ("edit", "sh -c 'lint && check'"),
        ("edit", "pytest 'tests/*.py'"),
        ("edit", "mkdir -p src && echo done >> src/a.txt"),
        ("full", ""),
        ("full", "make test deploy"),
        ("full", "make test; make deploy"),
        ("full", "make test & make deploy"),
        ("full", "git push"),
        ("full", "git -c alias.x=y commit"),
        ("full", "git diff --output=../a"),
        ("full", 'overseer report --summary "$(id)"'),
        ("full", "overseer observe\nrm x"),
        ("full", "overseer observe 'unclosed"),
        ("full", "cd .. && git commit -m x"),
        ("full", "echo x > ../a"),
        ("full", "echo x > ~/a"),
        ("full", "echo x > link/a"),
        ("full", "touch .git/index.lock"),
        ("full", "PATH=. overseer observe"),
    ],
)
def test_a_command_needs_this_level(home, level, command):
    assert least_level(Request("execute", "A title", command), home) == level


@pytest.mark.parametrize(
    ("level", "asked"),
    [
        ("ask", Request("read", "Read", paths=["/anywhere"])),
        ("edit", Request("edit", "Write", paths=["src/new.py"])),
        ("full", Request("move", "Move", paths=["a.py", "../a.py"])),
        ("full", Request("edit", "Write", paths=["link/a.py"])),
        ("full", Request("edit", "Write", paths=[".ace-local/hitl/case.md"])),
        ("full", Request("edit", "Write something unnamed")),
        ("full", Request("execute", "overseer observe")),  # A title may be a mere description.
        ("full", Request("execute", "Commit", "git commit -m x", folder="..")),
        ("full", Request("fetch", "Fetch")),
    ],
)
def test_a_tool_needs_this_level(home, level, asked):
    assert least_level(asked, home) == level
