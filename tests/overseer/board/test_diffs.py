"""Reading a diff into numbered lines, and wording the comments on them."""

import os

import pytest

from lab.repository.diffs import Line, patches
from overseer.board import diffs
from overseer.board.comments import Anchor, rejection
from overseer.board.diffs import File
from overseer.changes import Change, since
from tests.support.world import write


@pytest.fixture
def root(world):
    return world.repo("api")


def commit(world, root, files):
    for name, content in files.items():
        (root / name).unlink() if content is None else write(root / name, content)
    world.git(root, "add", "-A")
    world.git(root, "commit", "-qm", "Change")
    return world.git(root, "rev-parse", "HEAD")


def read_diff(root, old, new):
    return diffs.read_diff(patches(root, old, new))


def code(diff):
    return [(line.kind, line.path, line.number, line.text) for line in diff.lines if line.number]


def test_lines_have_their_numbers_whatever_they_hold_and_whatever_git_is_set_to(world, root):
    old = commit(world, root, {"a.sql": "one\n\n-- two\nthree\r\n"})
    new = commit(world, root, {"a.sql": "one\n\n++ b\ndiff --git x x\n@@ -9 +9 @@\x0c\nthree\r\n"})
    for setting in ("external false", "context 0", "suppressBlankEmpty true", "mnemonicPrefix true"):
        world.git(root, "config", *f"diff.{setting}".split())
    world.git(root, "config", "color.ui", "always")

    assert code(read_diff(root, old, new)) == [
        ("context", "a.sql", 1, "one"),
        ("context", "a.sql", 2, ""),
        ("removed", "a.sql", 3, "-- two"),
        ("added", "a.sql", 3, "++ b"),
        ("added", "a.sql", 4, "diff --git x x"),
        ("added", "a.sql", 5, "@@ -9 +9 @@\x0c"),
        ("context", "a.sql", 6, "three"),
    ]


@pytest.mark.parametrize("quoted", ["true", "false"])
def test_every_kind_of_file_is_listed_under_its_real_name(world, root, quoted):
    world.git(root, "config", "core.quotePath", quoted)
    old = commit(world, root, {"old name": "kept\n" * 20, "gone": "bye\n", "tool": "x\n", "link": "text\n"})
    (root / "tool").chmod(0o755)
    (root / "link").unlink()
    (root / "link").symlink_to("tool")
    odd = ["a b/c d", 'é "q"\t\n', "店", os.fsdecode(b"latin\xe9")]
    files = {"old name": None, "nouveau é": "kept\n" * 20, "gone": None, "logo.png": b"\x89PNG\0\1", "empty": ""}
    diff = read_diff(root, old, commit(world, root, files | {name: f"{at}\n" for at, name in enumerate(odd)}))

    names = {"nouveau é", "gone", "logo.png", "empty", "tool", "link", *odd}
    assert {file.path for file in diff.files} == {line.path for line in diff.lines} == names
    assert File("logo.png", None, None) in diff.files
    notes = {(line.path, line.text) for line in diff.lines if line.kind == "note"}
    assert {("tool", "new mode 100755"), ("nouveau é", "rename from old name")} <= notes
    assert ("logo.png", "binary file, not shown") in notes


@pytest.mark.parametrize("limit", ["MAX_LINES", "MAX_BYTES"])
def test_a_diff_past_a_limit_says_so_and_still_counts_every_file(world, root, monkeypatch, limit):
    old = world.git(root, "rev-parse", "HEAD")
    new = commit(world, root, {"a": "line\n" * 500, "z": "last\n"})
    assert not read_diff(root, old, new).truncated

    monkeypatch.setattr(diffs, limit, 200)
    diff = read_diff(root, old, new)

    assert diff.truncated and diff.files == [File("a", 500, 0), File("z", 1, 0)]
    assert {line.text for line in diff.lines if line.number} == {"line"}


def test_the_changes_since_an_earlier_commit_leave_out_what_came_from_the_base(world, root):
    world.git(root, "switch", "-qc", "work")
    earlier = commit(world, root, {"work": "first\n"})
    world.git(root, "switch", "-q", "main")
    base = commit(world, root, {"theirs": "another task\n"})
    world.git(root, "switch", "-q", "work")
    world.git(root, "merge", "-q", "--no-edit", "main")
    head = commit(world, root, {"work": "first\nsecond\n"})

    news = since(root, Change("", "", "", "", base, head, head), earlier)
    assert diffs.read_diff(news.patches(root)).files == [File("work", 1, 0)]


def test_a_rejection_names_the_file_and_line_of_each_comment():
    comments = {
        Anchor.at("b" * 40, Line("added", "  x = 1", "b.py", 12)): "Why 1?",
        Anchor.at("b" * 40, Line("removed", "check()", "a.py", 3)): "Keep this.",
        Anchor.at("a" * 40, Line("hunk", "@@", "c.py")): "Split it.",
    }

    assert rejection(" Not yet. ", comments, "b" * 40).split("\n\n") == [
        "Not yet.",
        "a.py:3 (a removed line): Keep this.\n    > check()",
        "b.py:12: Why 1?\n    > x = 1",
        "c.py (as of aaaaaaa): Split it.",
    ]
