import shutil

import anyio
import pytest

from observe.observation import list_sources, read_source
from observe.reading import Watch
from tests.support.trackers import look, rows, write_case
from tests.support.world import write


@pytest.fixture
def root(world):
    return world.repo("api")


@pytest.fixture
def tree(world, root):
    world.git(root, "worktree", "add", "-q", "../tree")
    return world.folder / "tree"


def test_cases_come_from_every_worktree_and_each_is_watched(root, tree):
    write_case(root, "a"), write_case(tree, "b", type="report", result="Success", task="t", assignment="1")
    [source] = (source for source in list_sources(root)[1] if source.name == "hitl")
    assert [(row.key, row.summary, row.open) for row in anyio.run(read_source, source).rows] == [
        ("hitl:a", "pending decision: Which store?", True),
        ("hitl:b", "report, success: Which store?", True),
    ]
    assert {Watch(root / ".ace-local/hitl"), Watch(tree / ".ace-local/hitl")} <= set(source.watches())


@pytest.mark.parametrize(
    ("typed", "answer"),
    [("Redis.", "Redis."), ("<!-- Write here -->", None), ("\n\n## Notes\n\nSoon", None), ("A\n\n## Notes\nB", "A")],
)
def test_an_answer_typed_in_an_editor(root, typed, answer):
    write_case(root, "a", typed)
    row = rows(root)["hitl:a"]
    assert (row.facts["answer"], row.open) == (answer, True)


def test_a_row_says_who_asked(root):
    write_case(root, "a", asked_by="t-worker-1"), write_case(root, "b")
    assert [row.facts["asked_by"] for row in rows(root, "hitl").values()] == ["t-worker-1", None]


def test_a_suggestion_is_no_answer(root):
    write_case(root, "a", body="## Suggestion\n\nRedis")
    facts = rows(root)["hitl:a"].facts
    assert (facts["suggestion"], facts["answer"]) == ("Redis", None)


@pytest.mark.parametrize("text", ["questions:\n- Store: A or B?\n---", "---\n## Questions\n* Store: A\n  or B?"])
def test_questions_as_people_type_them(root, text):
    write(root / ".ace-local/hitl/a-b.hitl.s.md", f"---\n{text}")
    assert rows(root)["hitl:a"].facts["questions"] == ["Store: A or B?"]


def test_copies_of_a_case_are_one_row_until_their_answers_disagree(root, tree):
    write_case(root, "a"), write_case(tree, "a")
    assert rows(root, "hitl").keys() == {"hitl:a"}
    write_case(tree, "a", "Redis")
    assert rows(root)["hitl:a"].facts["answer"] == "Redis"
    write_case(root, "a", "Postgres")
    reading = look(root).readings["hitl"]
    assert [row.key.partition(":")[0] for row in reading.rows] == ["invalid"] * 2
    assert reading.unknown == {"hitl:a"}


def test_an_answer_never_hides_another_question_with_its_id(root, tree):
    write_case(root, "a", "Redis"), write_case(tree, "a", title="May I deploy?")
    assert len(rows(root, "invalid")) == 2


def test_a_locked_worktree_that_is_away_leaves_its_cases_unknown(world, root, tree):
    write_case(tree, "a")
    world.git(root, "worktree", "lock", tree)
    shutil.rmtree(tree)
    assert look(root).health["hitl"]["class"] == "io"
    world.git(root, "worktree", "unlock", tree)
    assert look(root).health["hitl"] == {"status": "ok"}


def test_the_roots_own_cases_need_no_git(root, monkeypatch):
    write_case(root, "a")
    monkeypatch.setenv("PATH", str(root))
    assert rows(root).keys() == {"hitl:a", "queue", "source-health:hitl", "source-health:worktrees"}
