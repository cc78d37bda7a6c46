from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lab.cases import read_case
from lab.errors import OverseerError
from lab.formats import frontmatter
from lab.work import Assignment, Work, save_work
from overseer import questions
from overseer.questions import answer, apply, ask, cancel, suggest
from overseer.questions.finding import all_cases, find_case
from overseer.questions.wording import as_text
from tests.support.callers import as_seat, seat_env
from tests.support.trackers import write_case
from tests.support.world import write


@pytest.fixture
def root(world):
    return world.repo("api")


@pytest.fixture
def name(root):
    return ask(root, "Which store?").case.id


def delegate(root, task, *seats):
    assignments = tuple(Assignment(seat, "worker", 1, f"report-{seat}") for seat in seats)
    save_work(root, Work(task, "A task", False, root, "b", "main", None, ("worker",), assignments))


def test_a_coworkers_case_goes_to_its_root_from_any_folder(world, root):
    delegate(root, "t1", "w1")
    case = world.json("hitl", "ask", "Which?", cwd=world.repo("elsewhere"), env=seat_env(root, "w1"))
    assert (case["asked_by"], case["task"], case["assignment"]) == ("w1", "t1", "w1")
    assert Path(case["path"]).parents[1] == root / ".ace-local/hitl"


def test_a_case_outlives_the_worktree_that_it_was_asked_in(world, root):
    world.git(root, "worktree", "add", "-q", "../tree")
    name = world.json("hitl", "ask", "Which?", cwd=world.folder / "tree")["id"]
    world.git(root, "worktree", "remove", "../tree")
    assert find_case(root, name).case.open


def test_a_repeated_ask_is_one_case_until_it_is_closed(root):
    with ThreadPoolExecutor() as pool:
        asked = list(pool.map(lambda _: ask(root, "Merge?", fields={"head": "a1"}), range(5)))
    [name] = {each.case.id for each in asked}
    assert sum(each.new for each in asked) == 1
    assert ask(root, "Merge?", fields={"head": "b2"}).case.page.text("head") == "b2"
    assert ask(root, "Merge?", fields={"head": "a1"}, context="Now with a migration.").new
    with as_seat(root):
        assert ask(root, "Merge?", fields={"head": "a1"}).new
    answer(root, name, "Yes")
    assert ask(root, "Merge?", fields={"head": "a1"}).case.answer == "Yes"
    apply(root, name)
    assert ask(root, "Merge?", fields={"head": "a1"}).new


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        ({"title": " \x1b "}, "title is empty"),
        ({"title": "x" * 301}, "longer than 300"),
        ({"context": "caf\udce9"}, "not UTF-8"),
        ({"questions": ["?"] * 51}, "at most 50"),
        ({"kind": "wish"}, "not a kind"),
        ({"fields": {"answer": "Yes"}}, "sets 'answer' itself"),
        ({"fields": {"asked_by": "w1"}}, "sets 'asked_by' itself"),
        ({"fields": {"a: b": "c"}}, "can't be a key"),
    ],
)
def test_a_bad_request_writes_nothing(root, request_, cause):
    with pytest.raises(OverseerError, match=cause):
        ask(root, **{"title": "Which?"} | request_)
    assert not (root / ".ace-local").exists()


_PIECES = ["## Answer", "# T", "---", "status: applied", "```", "~~~", "\u1fef" * 3, "<!--", "-->", "\\", "é", "yes"]
_texts = st.lists(st.sampled_from([*_PIECES, "\n", "\n", "\r", " ", "\t", "\u2028", "\x85"]), max_size=8).map("".join)


@settings(max_examples=60)
@given(*[_texts.filter(str.strip)] * 4)
@pytest.mark.slow
def test_no_text_forges_a_section_or_a_field(world, title, context, offered, given_):
    (root := world.folder / f"root{len(list(world.folder.iterdir()))}").mkdir()
    case = ask(root, title, questions=[title, context], context=context).case
    suggest(root, case.id, offered)
    case = read_case(case.path)
    assert (case.status, case.answer, case.suggestion) == ("pending", "", as_text(offered, ""))
    answer(root, case.id, given_)
    case = read_case(case.path)
    assert list(frontmatter.sections(case.page.body)) == ["questions", "context", "suggestion", "answer"]
    assert (case.context, case.suggestion, case.answer) == tuple(as_text(x, "") for x in (context, offered, given_))
    apply(root, case.id)
    assert read_case(case.path).answer == as_text(given_, "")


def test_another_tools_file_keeps_the_rest_of_its_bytes(root):
    before = (
        "\ufeff---\nid: q1 # ours\nstatus: Pending\n---\n# Which?\n\n## ANSWER:\n<!-- Here -->\n## Notes\n\nKeep  \n"
    )
    path = write(root / ".ace-local/hitl/q1-a.hitl.s.md", before.replace("\n", "\r\n"))
    answer(root, "q1", "First"), answer(root, "q1", "Second")
    after = before.replace("Pending", "answered\nanswered: true").replace(
        "ANSWER:\n<!-- Here -->", "Answer\n\nSecond\n"
    )
    assert path.read_bytes() == after.replace("\n", "\r\n").encode()


def test_an_answer_that_an_open_fence_would_swallow_is_refused(root):
    before = (path := write_case(root, "q1", body="```")).read_bytes()
    with pytest.raises(OverseerError, match="open code fence"):
        answer(root, "q1", "Yes")
    assert path.read_bytes() == before


def test_a_suggestion_is_marked_and_releases_nothing(root, name):
    with as_seat(root):
        case = suggest(root, name, "Redis")
    assert (case.open, case.answer, case.page.text("suggested_by")) == (True, "", "overseer")
    with pytest.raises(OverseerError, match="only a suggestion"):
        apply(root, name)


@pytest.mark.parametrize("variable", ["OVERSEER_RUN", "OVERSEER_JOB"])
def test_only_the_captain_answers(root, name, monkeypatch, variable):
    monkeypatch.setenv(variable, str(root / "gone"))
    with pytest.raises(OverseerError, match="only the Captain"):
        answer(root, name, "Yes")


def test_an_answer_typed_in_an_editor_is_applied_once_whatever_is_saved_later(root, name):
    path = Path(find_case(root, name).case.path)
    path.write_text(typed := path.read_text() + "Redis\n")
    assert apply(root, name).answer == "Redis"
    path.write_text(path.read_text() + "No, Postgres\n")
    assert read_case(str(path)).answer == "Redis"
    path.write_text(typed + "No, Postgres\n")
    for refused in (lambda: answer(root, name, "Postgres"), lambda: cancel(root, name), lambda: apply(root, name)):
        with pytest.raises(OverseerError, match="already applied"):
            refused()
    case = read_case(str(path))
    assert (case.status, case.answer) == ("applied", "Redis")


def test_a_cancelled_case_takes_nothing_more(root, name):
    assert cancel(root, name, "Found it").page.text("cancel_reason") == "Found it"
    assert cancel(root, name).page.text("cancel_reason") == "Found it"
    with pytest.raises(OverseerError, match="is cancelled"):
        answer(root, name, "Yes")


@pytest.mark.parametrize(("verb", "text"), [("answer", ["A"]), ("suggest", ["A"]), ("apply", []), ("cancel", [])])
def test_a_report_is_no_question(root, verb, text):
    write_case(root, "r1", "Done", type="Report")
    with pytest.raises(OverseerError, match="is a report"):
        getattr(questions, verb)(root, "r1", *text)


@pytest.mark.parametrize(
    ("seat", "asker_alive", "allowed"),
    [("overseer", True, False), ("overseer", False, True), ("w2", False, True), ("other", False, False)],
)
def test_an_answer_is_left_to_its_asker_while_it_lives(root, seat, asker_alive, allowed):
    delegate(root, "t1", "w1", "w2"), delegate(root, "t2", "other")
    with as_seat(root, "w1", asker_alive):
        name = ask(root, "Which?").case.id
    answer(root, name, "Redis")
    with as_seat(root, seat):
        if allowed:
            assert apply(root, name).answer == "Redis"
        else:
            with pytest.raises(OverseerError, match="asked by w1"):
                apply(root, name)


def test_the_labs_agent_suggests_in_a_project_but_applies_nothing(world, root, name):
    with as_seat(world.lab("api")):
        assert suggest(root, name, "Redis").page.text("suggested_by") == "overseer of lab"
        with pytest.raises(OverseerError, match="a case of api"):
            apply(root, name)


def test_dry_runs_write_nothing(root):
    write_case(root, "q1"), write_case(root, "q2", "Redis")

    def files():
        return {path: path.is_file() and path.read_bytes() for path in (root / ".ace-local").rglob("*")}

    before = files()
    assert ask(root, "Which?", dry_run=True).new
    assert suggest(root, "q1", "A", dry_run=True).suggestion == answer(root, "q1", "A", dry_run=True).answer == "A"
    assert (apply(root, "q2", dry_run=True).status, cancel(root, "q1", dry_run=True).status) == ("applied", "cancelled")
    assert files() == before


def test_naming_a_case(root):
    write_case(root, "ab1"), write_case(root, "ab12"), write(root / ".ace-local/hitl/cd3-x.hitl.s.md", "Broken")
    assert [find_case(root, part).case.id for part in ("AB1", "12")] == ["ab1", "ab12"]
    for part, cause in {"ab": "fits 2 cases: ab1, ab12", "": "no case has", "cd": "no front matter"}.items():
        with pytest.raises(OverseerError, match=cause):
            find_case(root, part)


def test_a_project_that_cannot_be_read_is_not_one_without_cases(world, root):
    lab = world.lab("api", "web")
    write_case(root, "ab1"), (world.folder / "web").rename(world.folder / "away")
    assert "there is no folder" in all_cases(lab, projects=True).unseen[0]
    assert find_case(lab, "ab1", projects=True).root == root
    with pytest.raises(OverseerError, match="can't tell"):
        find_case(lab, "ab", projects=True)
