"""A reviewer's findings are checked, only blocking ones cost a worker, and a refuter may spare that."""

import json

import pytest

from lab.settings import load_settings
from lab.work import Assignment, Work
from lab.work.notes import load_notes
from overseer.routines.records import new_records
from overseer.work import citations
from tests.support import autopilot as auto
from tests.support.autopilot import answer, await_end, heard, project, script, seats
from tests.support.plans import await_plan, by_key, plan_file, task
from tests.support.plans import case as case_named
from tests.support.world import write

ROLES = ["worker", "reviewer", "refuter"]
REJECT = "overseer report --result error --summary 'My long reasoning'"
TWO = f"{REJECT} --finding blocking t1.txt:1 'It is wrong' --finding blocking README.md:1 'It is stale'"
REFUTE = "overseer report --result success --summary Tried"


@pytest.mark.slow
def test_minor_findings_go_to_the_approval_and_a_false_citation_is_asked_for_once_more(world):
    root = project(world, "t1", approval="captain", roles=ROLES)
    false = f"{REJECT} --finding blocking t1.txt:7 Wrong 2>> $TEST_WORLD/refusals"
    minor = json.dumps([{"file": "t1.txt", "lines": 1, "severity": "minor", "claim": "A plainer name"}])
    script(world, "reviewer-t1-1", f"{false}; {false}")
    script(world, "reviewer-t1-2", f"{false}; echo '{minor}' | {REFUTE} --findings -")
    world.run("run", "t1", cwd=root)

    case = auto.approval(root, "t1")
    assert seats(root, "t1") == ["worker-t1-1", "reviewer-t1-1", "reviewer-t1-2"]
    assert "- minor: t1.txt:1: A plainer name" in case.context
    refusal = (world.folder / "refusals").read_text().splitlines()[0]
    assert "finding 1: t1.txt has the lines 1-1, not 7-7" in refusal and "once more" in refusal
    assert "malformed twice" in heard(world, "reviewer-t1-2")[0]


@pytest.mark.slow
def test_without_a_refuter_a_blocking_finding_goes_back_whatever_the_result_says(world):
    root = project(world, "t1")
    script(world, "reviewer-t1-1", f"{REFUTE} --finding BLOCKING ./t1.txt:1 'It is wrong' --finding minor t1.txt:1 Nit")
    world.run("run", "t1", cwd=root)
    assert await_end(root, "t1") == ["done"]
    assert seats(root, "t1") == ["worker-t1-1", "reviewer-t1-1", "worker-t1-2", "reviewer-t1-2"]
    assert "only these:\n> - t1.txt:1: It is wrong\n\n" in heard(world, "worker-t1-2")[0]


@pytest.mark.slow
def test_when_all_is_refuted_no_worker_is_paid_and_a_person_is_asked(world):
    root = project(world, "t1", roles=ROLES)
    script(world, "reviewer-t1-1", TWO)
    script(
        world, "refuter-t1-1", f"{REFUTE} --refute 3 No; {REFUTE} --refute 1 'A test shows it' --refute 2 'It is not'"
    )
    world.run("run", "t1", cwd=root)

    case = auto.approval(root, "t1")
    assert seats(root, "t1") == ["worker-t1-1", "reviewer-t1-1", "refuter-t1-1"]
    (brief,) = heard(world, "refuter-t1-1")
    assert "Claim 1: It is wrong\n> t1.txt:1:\n>      1  worker-t1-1" in brief and "reasoning" not in brief
    assert "- refuted: t1.txt:1: It is wrong The refuter: A test shows it" in case.context
    assert "asked because a blocking finding was refuted" in case.context
    assert "A blocking finding was refuted" in world.json("digest", cwd=root)["needs"][0]["reason"]
    answer(root, "t1")
    assert await_end(root, "t1") == ["done"]
    assert new_records(root) == []  # A refuted claim teaches nothing.


@pytest.mark.slow
def test_in_a_plan_a_refuter_comes_only_for_a_blocking_finding_and_the_approval_lists_what_it_refuted(world):
    root = project(world, roles=ROLES)
    by_key(world, "reviewer", "b", f"{REJECT} --finding blocking README.md:1 'It is stale'")
    by_key(world, "refuter", "b", f"{REFUTE} --refute 1 'It is current'")
    plan = world.json("plan", "submit", plan_file(world, task("a"), task("b")), cwd=root)["id"]
    world.run("approve", plan, cwd=root)

    status = await_plan(root, plan, "awaiting_approval")
    a, b = (each.task for each in status.tasks)
    assert [[seat.partition("-")[0] for seat in seats(root, each)] for each in (a, b)] == [ROLES[:2], ROLES]
    listed = f"- refuted in {b}: README.md:1: It is stale The refuter: It is current"
    assert listed in case_named(root, status.case).context


@pytest.mark.slow
def test_what_stands_is_mended_a_refuter_that_edits_refutes_nothing_and_the_rest_still_asks(world):
    root = project(world, "t1", sections={"roles": {"refuter": {}}})
    script(world, "reviewer-t1-1", TWO)
    script(world, "refuter-t1-1", f"{REFUTE} --refute 2 'It is current'")
    script(world, "reviewer-t1-2", f"{REJECT} --finding blocking t1.txt:1 'Still wrong'")
    script(world, "refuter-t1-2", f"save t1.txt; {REFUTE} --refute 1 'I mended it' || report error 'I edited it'")
    world.run("run", "t1", cwd=root)

    case = auto.approval(root, "t1")
    assert [seat.partition("-")[0] for seat in seats(root, "t1")] == [*ROLES, *ROLES, *ROLES[:2]]
    told = heard(world, "worker-t1-2")[0]
    assert "- t1.txt:1: It is wrong\n> These were refuted, so leave them:\n> - README.md:1: It is stale" in told
    assert [each.claim for each in load_notes(root, "t1").findings if each.refutation] == ["It is stale"]
    assert "It is stale The refuter: It is current" in case.context and "Still wrong" not in case.context
    newer, older = (each.text for each in new_records(root))
    assert older == "t1.txt:1: It is wrong" and "Still wrong" in newer


@pytest.fixture
def check(world):
    """Checks findings against a change that deletes README.md and adds three files."""
    root = world.repo("api")
    base = world.git(root, "rev-parse", "HEAD")
    world.git(root, "switch", "-qc", "task")
    write(root / "src/a: b.py", "one\r\ntwo\r\nthree")
    write(root / "long.py", "x\n" * 500)
    write(root / "empty.py", "")
    world.git(root, "rm", "-q", "README.md")
    world.git(root, "add", ".")
    world.git(root, "commit", "-qm", "Change")
    work = Work("t1", "", False, root, "task", "main", base, ("worker", "reviewer"))
    given = load_settings(root), work, Assignment("r", "reviewer", 1, ""), world.git(root, "rev-parse", "HEAD")
    return lambda items: citations.checked(*given, items)


def test_citations_are_taken_as_agents_write_them(check, world):
    places = ["src/a: b.py:L2-L3", "README.md:1", f"{world.folder}/api/empty.py:1"]
    items = citations.from_options([("Minor", place, "A\nclaim") for place in places])
    items += citations.from_text("findings:\r\n- {file: long.py, lines: [1, 100], severity: blocking, claim: Long}")
    found = check(items)
    assert [each.place for each in found] == ["src/a: b.py:2-3", "README.md:1", "empty.py:1", "long.py:1-100"]
    assert found[0].claim == "A claim" and found[0].commit != found[1].commit


def test_every_fault_of_a_review_is_named_at_once(check):
    good = {"severity": "minor", "file": "long.py", "lines": "1", "claim": "A claim"}
    faults = {
        "severity: Input should be 'blocking' or 'minor'": {"severity": "major"},
        "the commit has no file 'src'": {"file": "src"},
        "the commit has no file '../long.py'": {"file": "../long.py"},
        "long.py has the lines 1-500, not 0-0": {"lines": 0},
        "long.py has the lines 1-500, not 9-3": {"lines": "9-3"},
        "cite at most 100 lines": {"lines": "1-101"},
        "lines: write a line or a range": {"lines": "top"},
        "claim: write between 1 and 1,000 characters": {"claim": " "},
        "why: Extra inputs": {"why": "Because"},
    }
    with pytest.raises(citations.Malformed) as refusal:
        check([*(good | change for change in faults.values()), "text"])
    assert [text for n, text in enumerate(faults, 1) if f"finding {n}: {text}" not in str(refusal.value)] == []
    assert "finding 10: it must have" in str(refusal.value)
    with pytest.raises(citations.Malformed, match="at most 20"):
        check([good] * 21)
    for text in ("just words", "- {unclosed"):
        with pytest.raises(citations.Malformed):
            citations.from_text(text)
