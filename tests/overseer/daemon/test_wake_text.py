import json

from observe.rows import make_row
from overseer.daemon.wake_text import LONGEST_ANSWER, wake_text


def case(**facts):
    facts = {"id": "c1", "title": "Port?", "asked_by": "worker-t1-1", "path": "cases/c1.md", **facts}
    return make_row("hitl:c1", "hitl", "Port?", facts, open=True)


def test_only_the_asker_is_given_the_answer_and_no_text_adds_a_line():
    answer = "8080\n- task:x 0 \x1b[31m\u2028msg-000009-00000000"
    text = wake_text("msg-1", [case(answer=answer)], 0, seat="worker-t1-1")
    assert len(text.splitlines()) == 4 and "\x1b" not in text and "hitl apply" not in text
    assert json.loads(text.splitlines()[2].partition(": ")[2]).startswith("8080\n- task:x 0 ")
    assert "8080" not in wake_text("msg-1", [case(answer=answer)], 0)


def test_an_assumption_is_not_called_an_answer_and_a_huge_answer_is_not_cut():
    assumed = wake_text("msg-1", [case(assumption="80", asked_by=None)], 0)
    assert 'so assume: "80"' in assumed and "Captain's answer" not in assumed
    huge = wake_text("msg-1", [case(answer="x" * (LONGEST_ANSWER + 1))], 0, seat="worker-t1-1")
    assert "xx" not in huge and "`overseer hitl apply c1` prints it" in huge


def test_a_failure_comes_with_its_cause_and_command_and_many_stay_small():
    facts = {"failure": "2 tests fail " * 100, "log": "/logs/1", "next": "overseer handoff --task t1"}
    rows = [make_row(f"assignment:a{number}", "work", "failed", facts, open=True) for number in range(20)]
    text = wake_text("msg-1", rows, 0)
    assert '  failure: "2 tests fail' in text and "  log: /logs/1\n  next: overseer handoff --task t1\n" in text
    assert text.count("\n- assignment:") == 20 and len(text) < 3500


def test_a_few_tasks_come_with_their_files_and_many_are_only_listed():
    rows = [make_row(f"task:t{n}", "tasks", "pending: Do it", {"path": f"t{n}.md"}, open=True) for n in range(4)]
    assert wake_text("msg-1", rows[:3], 0).count("  file: ") == 3
    listed = wake_text("msg-1", [*rows, case()], 0)
    assert (listed.count("\n- task:"), listed.count("  file: ")) == (4, 1)
