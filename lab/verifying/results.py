"""What `verify` has given, by tree and commands, and the evidence on a task that follows from it."""

import hashlib
import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from lab import state
from lab.system.files import read_record, write_record
from lab.work import flags
from lab.work.flags import Counts, Evidence, Inspection

if TYPE_CHECKING:
    from lab.settings.sections import Work as WorkSettings
    from lab.work.notes import Notes

_RESULTS = state.fact("verified", dict)
_RED_BASE = "red-base.json"


class Result(NamedTuple):
    passed: bool
    tests: Counts | None
    log: str
    """Empty if `verify` could not run."""

    @property
    def is_red(self) -> bool:
        return bool(self.log) and not self.passed


def check_name(config: "WorkSettings", tree: str) -> str:
    commands = json.dumps([config.copy_, config.setup, config.verify])
    return f"{tree}-{hashlib.sha256(commands.encode()).hexdigest()[:8]}" if config.verify else ""


def load_result(root: Path, check: str) -> Result | None:
    found = _RESULTS.load(root, check) if check else None
    return Result(found["passed"], found["tests"] and Counts(**found["tests"]), found["log"]) if found else None


def save_result(root: Path, check: str, result: Result) -> None:
    _RESULTS.save(root, check, result._asdict() | {"tests": result.tests and asdict(result.tests)})


def note_red_base(job: Path, commit: str, result: Result) -> None:
    write_record(job / _RED_BASE, {"commit": commit, "log": result.log})


def red_base_of(job: Path) -> tuple[str, str] | None:
    """For the folder of a job that is red: its base's commit and log, if that is red too."""
    record = read_record(job / _RED_BASE)
    return (record["commit"], record["log"]) if record else None


def counted_checks(root: Path, found: Inspection) -> tuple[str, str]:
    """The checks of the newest candidate of this head that `verify` has run on, and of its base."""
    return (found.check, found.base_check) if load_result(root, found.check) else found.earlier_checks


def evidence_of(root: Path, notes: "Notes", head: str | None = None) -> Evidence:
    """Gather a task's flags and test counts. With a `head`, an inspection of any other is left out."""
    found = notes.inspection
    if not found or head not in (None, found.head):
        return Evidence(notes.flags)
    tests, base = (each and each.tests for each in (load_result(root, name) for name in counted_checks(root, found)))
    return Evidence(flags.in_order([*found.flags, *flags.of_counts(tests, base), *notes.flags]), tests, base)
