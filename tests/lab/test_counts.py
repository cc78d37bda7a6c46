import pytest

from lab.verifying.counts import counts_in
from lab.work.flags import Counts

CLOSING_LINES = {
    "\x1b[32m===== 297 passed, 2 skipped, 1 xfailed, 3 warnings in 1.20s =====\x1b[0m": (297, 0, 3),
    "1 failed, 4 passed, 1 error in 65.02s (0:01:05)": (4, 2, 0),
    "Ran 7 tests in 0.001s\n\nOK": (7, 0, 0),
    "Ran 7 tests in 0.001s\n\nOK (skipped=2)": (5, 0, 2),
    "Ran 7 tests in 0.001s\n\nFAILED (failures=1, errors=1, skipped=2)": (3, 2, 2),
    "# tests 6\n# suites 1\n# pass 4\n# fail 1\n# cancelled 0\n# skipped 1\n# todo 0": (4, 1, 1),
    "\u2139 tests 3\n\u2139 pass 3\n\u2139 fail 0": (3, 0, 0),
    " Test Files  2 passed (2)\n      Tests  5 passed | 1 skipped (6)": (5, 0, 1),
    "Test Suites: 1 passed, 1 total\nTests:       1 failed, 1 skipped, 4 passed, 6 total": (4, 1, 1),
    "  12 passing (9ms)\n  1 pending": (12, 0, 1),
    "--- PASS: TestA (0.00s)\n    --- SKIP: TestA/b (0.00s)\nPASS\nok  \tx\t0.1s": (1, 0, 1),
    "test result: ok. 3 passed; 0 failed; 1 ignored; 0 measured; 0 filtered out; finished in 0.00s\n" * 2: (6, 0, 2),
    "[INFO] Tests run: 2, Failures: 0, Errors: 0, Skipped: 0, Time elapsed: 0.1 s - in a.B\n"
    "[INFO] Tests run: 9, Failures: 1, Errors: 0, Skipped: 2": (6, 1, 2),
    "10 examples, 1 failure, 2 pending": (7, 1, 2),
    "10 runs, 25 assertions, 0 failures, 0 errors, 1 skips": (9, 0, 1),
    "Passed!  - Failed:     0, Passed:     8, Skipped:     1, Total:     9, Duration: 5 ms": (8, 0, 1),
}


@pytest.mark.parametrize("output", CLOSING_LINES)
def test_counts_are_read_from_a_runners_closing_lines(output):
    assert counts_in(f"$ test\nsome output\n{output}\n") == Counts(*CLOSING_LINES[output])


@pytest.mark.parametrize("output", ["", "ok  \tx\t0.1s", "All checks passed!", "5 files in 0.2s", "Found 3 errors"])
def test_no_closing_line_is_unknown_and_not_zero(output):
    assert counts_in(output) is None
