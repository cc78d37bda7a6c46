"""Reading how many tests passed from the closing lines of the common runners."""

import re
from collections import Counter

from lab.work.flags import Counts

_COLOURS = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_MEANINGS = {
    **dict.fromkeys(("passed", "pass", "passing", "xpassed"), "passed"),
    **dict.fromkeys(("failed", "fail", "failing", "failure", "failures", "error", "errors", "cancelled"), "failed"),
    **dict.fromkeys(("skipped", "skip", "skips", "ignored", "pending", "todo", "xfailed", "deselected"), "skipped"),
    **dict.fromkeys(("excluded", "expected failures"), "skipped"),
    **dict.fromkeys(("examples", "example", "runs", "tests", "test", "doctests", "doctest", "tests run"), "total"),
}
# Each is a line on which numbers come before their words.
_NUMBER_FIRST = re.compile(
    r"[= ]*\d+ [a-z]+(, \d+ [a-z ]+)* in [\d.]+ ?s.*"  # pytest
    r"|\s*Tests:? +\d+ (passed|failed|skipped|todo).*"  # Jest and Vitest
    r"|test result: \w+\. .*| +Summary \[.*"  # Cargo and nextest
    r"|\s*\d+ (passing|failing|pending|pass|fail|skip)( \(\w+\))?"  # Mocha and Bun
    r"|\d+ (examples?|runs|(doc)?tests?), \d+ .*"  # RSpec, Minitest and ExUnit
)
_WORD_FIRST = re.compile(
    r"[#\u2139] (pass|fail|skipped|todo|cancelled) \d+"  # Node
    r"|(\[\w+\] )?Tests run: \d+, Failures: \d+, Errors: \d+, Skipped: \d+"  # Maven's total
    r"|(Passed|Failed)! +- Failed: .*"  # .NET
    r"|(OK|FAILED) \([a-z ]+=\d+.*\)"  # unittest
)
_GO = re.compile(r"\s*--- (PASS|FAIL|SKIP): ")
_UNITTEST = re.compile(r"Ran (\d+) tests? in [\d.]+s")


def counts_in(output: str) -> Counts | None:
    """Add up the runs in a log. Return None if no line says."""
    sums, is_known = Counter[str](), False
    for line in _COLOURS.sub("", output).splitlines():
        if len(line) < 300 and (pairs := _pairs(line.rstrip())):
            found = Counter[str]()
            for word, number in pairs:
                found[_MEANINGS.get(word.strip().lower(), "")] += int(number)
            if "total" in found and "passed" not in found:
                found["passed"] = found["total"] - found["failed"] - found["skipped"]
            elif line.startswith(("OK (", "FAILED (")):  # The line before it has counted them all as passed.
                found["passed"] = -found["failed"] - found["skipped"]
            sums.update(found)
            is_known |= not found.keys() <= {""}
    return Counts(max(sums["passed"], 0), sums["failed"], sums["skipped"]) if is_known else None


def _pairs(line: str) -> list[tuple[str, str]]:
    if _NUMBER_FIRST.fullmatch(line):
        return [(word, number) for number, word in re.findall(r"(\d+) ([a-z]+)", line)]
    if _WORD_FIRST.fullmatch(line):
        return re.findall(r"([A-Za-z][A-Za-z ]*?)[:= ]+(\d+)", line)
    if found := _UNITTEST.fullmatch(line):
        return [("passed", found[1])]
    return [(found[1], "1")] if (found := _GO.match(line)) else []
