"""What `verify` has given, by tree and commands, and the evidence on a task that follows from it."""

import hashlib
import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from lab import state
from lab.work import flags
from lab.work.flags import Counts, Evidence

if TYPE_CHECKING:
    from lab.settings.sections import Work as WorkSettings
    from lab.work.notes import Notes

_RESULTS = state.fact("verified", dict)


class Result(NamedTuple):
    passed: bool
    tests: Counts | None
    log: str


def check_name(config: "WorkSettings", tree: str) -> str:
    commands = json.dumps([config.copy_, config.setup, config.verify])
    return f"{tree}-{hashlib.sha256(commands.encode()).hexdigest()[:8]}" if config.verify else ""


def load_result(root: Path, check: str) -> Result | None:
    found = _RESULTS.load(root, check) if check else None
    return Result(found["passed"], found["tests"] and Counts(**found["tests"]), found["log"]) if found else None


def save_result(root: Path, check: str, result: Result) -> None:
    _RESULTS.save(root, check, result._asdict() | {"tests": result.tests and asdict(result.tests)})


def evidence_of(root: Path, notes: "Notes", head: str | None = None) -> Evidence:
    """Gather a task's flags and test counts. With a `head`, an inspection of any other is left out."""
    found = notes.inspection
    if not found or head not in (None, found.head):
        return Evidence(notes.flags)
    tests, base = (
        each and each.tests for each in (load_result(root, found.check), load_result(root, found.base_check))
    )
    return Evidence(flags.in_order([*found.flags, *flags.of_counts(tests, base), *notes.flags]), tests, base)
