import pytest

from lab.forges.checks import log_tail


def stamped(*lines):
    return "".join(f"2026-05-30T14:30:00.123456Z {line}\n" for line in lines)


@pytest.mark.parametrize(
    ("log", "text"),
    [
        (stamped("01O one", "01O ", "01E 02O two"), "one\n\n02O two"),
        (stamped("01O Assertion", "01E warning", "01O+Error", "01O+: 1 != 2"), "AssertionError: 1 != 2\nwarning"),
        (stamped("01O 10%\r", "01O+100%"), "100%"),
        (stamped("0aO+end of a line that was cut off"), "end of a line that was cut off"),
        (stamped("00O section_start:1:script\r", "00O+\x1b[0K\x1b[36;1mExecuting\x1b[0;m"), "Executing"),
        ("2026-05-30T14:30:00.1234567Z 01E is Actions' own text\n", "01E is Actions' own text"),
    ],
)
def test_a_log_loses_the_runners_marks_and_gets_its_split_lines_back(log, text):
    assert log_tail(log) == text
