import time
from pathlib import Path

import pytest

from lab.errors import OverseerError
from overseer import questions
from overseer.questions.finding import all_cases, find_case
from tests.support.trackers import rows, write_case

PAST = "2020-01-01T00:00:00Z"


@pytest.fixture
def root(world):
    return world.repo("api")


def needs(world, root):
    return [need["kind"] for need in world.json("status", cwd=root, code=None)["needs"]]


def an_hour_passes(monkeypatch):
    later = time.time() + 3600
    monkeypatch.setattr(time, "time", lambda: later)


def test_an_unanswered_case_becomes_an_assumption_with_no_write(root, monkeypatch):
    case = questions.ask(root, "Which store?", default="Redis").case
    assert (case.open, case.assumption) == (True, "") and 1700 < case.default_at - time.time() <= 1800.001
    assert questions.ask(root, "Which store?", default="Redis") == (case, False)
    before = Path(case.path).read_bytes()
    an_hour_passes(monkeypatch)
    case = find_case(root, case.id).case
    assert (case.status, case.closed, case.assumption, case.answer) == ("assumed", True, "Redis", "")
    with pytest.raises(OverseerError, match=r"too late for .* goes on with 'Redis'"):
        questions.answer(root, case.id, "Postgres")
    assert Path(case.path).read_bytes() == before
    revision = rows(root)[f"hitl:{case.id}"].revision
    assert [questions.apply(root, case.id).assumption for _ in range(2)] == ["Redis", "Redis"]
    monkeypatch.undo()  # The clock is set back.
    assert rows(root)[f"hitl:{case.id}"].revision == revision


@pytest.mark.parametrize("typed", [False, True])
def test_an_answer_in_time_wins(root, monkeypatch, typed):
    case = questions.ask(root, "Which store?", default="Redis").case
    if typed:
        Path(case.path).write_text(Path(case.path).read_text() + "Postgres\n")
    else:
        questions.answer(root, case.id, "Postgres")
    an_hour_passes(monkeypatch)
    case = questions.apply(root, case.id)
    assert (case.status, case.answer, case.assumption) == ("applied", "Postgres", "")


def test_an_answer_typed_late_is_shown_as_unused_and_revises_nothing(world, root):
    write_case(root, "c1", default="Redis", default_at=PAST)
    revision = rows(root)["hitl:c1"].revision
    write_case(root, "c1", "Postgres", default="Redis", default_at=PAST)
    assert rows(root)["hitl:c1"].revision == revision and needs(world, root) == []
    shown = world.json("hitl", "show", "c1", cwd=root)
    assert (shown["status"], shown["assumption"], shown["answer"]) == ("assumed", "Redis", None)
    assert "and not used:\n  Postgres" in world.run("hitl", "show", "c1", cwd=root).stdout
    assert "(assumed: Redis)" in world.run("hitl", "list", "--all", cwd=root).stdout


def test_an_approval_or_a_secret_never_has_a_default(world, root):
    for more in (["--kind", "Approval"], ["--secret", "OTP", "--", "env"]):
        assert "no default" in world.run("hitl", "ask", "Go?", "--default", "yes", *more, cwd=root, code=1).stderr
    assert "goes with --default" in world.run("hitl", "ask", "Go?", "--wait", "1m", cwd=root, code=2).stderr
    assert "is empty" in world.run("hitl", "ask", "Go?", "--default", " ", cwd=root, code=1).stderr
    write_case(root, "c1", kind="approval", default="yes", default_at=PAST)
    assert [(each.case.open, each.case.assumption) for each in all_cases(root).items] == [(True, "")]


def test_a_bad_time_is_named(root):
    write_case(root, "c1", default="Redis", default_at="soon")
    with pytest.raises(OverseerError, match="default_at is not a time"):
        find_case(root, "c1")
