"""What CI's results add up to, on any forge."""

import re
from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from lab.forges.model import Check, Checks, ForgeError, MergeState
from lab.text import one_line, printable

LOG_LINES, LOG_CHARACTERS = 80, 6000
# Colour codes, GitLab's section marks, and the time with which Actions begins each line.
_NOISE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|section_(?:start|end):\d+:\S+\r|^\ufeff?\d{4}-\d\d-\d\dT[\d:.]+Z ", re.M)
# GitLab's runner begins each line with the time, its stream, and `+` if it continues that stream's last line.
_RUNNER_LINE = re.compile(r"\d{4}-\d\d-\d\dT[\d:]{8}\.\d{6}Z (?P<stream>[0-9a-f]{2}[OE])(?P<mark>[ +]|$)")


def overall(runs: Sequence[Check]) -> Checks | ForgeError:
    """Roll up each check's newest run. A cancelled one has no result yet: someone must run it again."""
    states = {run.state for run in runs}
    if "failure" in states:
        return "failure"
    if states & {"pending", "cancelled"}:
        return "pending"
    if "unknown" in states:
        return ForgeError("auth", "the token may not see some check runs", "Let it read Actions, or use another token")
    return "success" if runs else "none"


def names(runs: Sequence[Check], *states: str) -> list[str]:
    return sorted({run.name for run in runs if run.state in states})


def also_failed(runs: Sequence[Check], failed: Sequence[str]) -> tuple[str, ...]:
    """Return those of the `failed` checks that fail among `runs` too."""
    return tuple(name for name in names(runs, "failure") if name in failed)


def with_required(runs: Sequence[Check], required: Sequence[str], *, globs: bool = False) -> list[Check]:
    """Mark the runs that a rule names. A name with no run is added as pending, or as unknown if runs are hidden."""

    def matches(run: Check, name: str) -> bool:
        return run.name == name or (globs and fnmatchcase(run.name, name))

    marked = [replace(run, required=run.required or any(matches(run, name) for name in required)) for run in runs]
    absent = sorted({name for name in required if not any(matches(run, name) for run in runs)})
    hidden = any(run.state == "unknown" for run in runs)
    return marked + [Check(name, "unknown" if hidden else "pending", required=True) for name in absent]


def required_state(runs: Sequence[Check]) -> MergeState | None:
    """What the required checks call for, or None if they do not stand in the way as far as can be seen."""
    required = [run for run in runs if run.required]
    if failed := names(required, "failure"):
        return MergeState("rework", f"a required check failed: {listed(failed)}")
    if pending := names(required, "pending"):
        return MergeState("wait", f"a required check has not finished: {listed(pending)}")
    if cancelled := names(required, "cancelled"):
        return MergeState("hold", f"a required check was cancelled, and must be run again: {listed(cancelled)}")
    return None


def listed(words: Sequence[str]) -> str:
    return one_line(", ".join(words), 300)


def log_tail(log: str) -> str:
    """The end of a job's log as plain text. On Actions, it ends at the last error: clean-up follows that."""
    lines = [
        line.rstrip("\r").rpartition("\r")[2]
        for line in _NOISE.sub("", _without_stream_marks(log)).rstrip().split("\n")
    ]
    errors = [number for number, line in enumerate(lines) if line.startswith("##[error]")]
    lines = lines[: errors[-1] + 1] if errors else lines
    return printable("\n".join(lines[-LOG_LINES:]))[-LOG_CHARACTERS:]


def _without_stream_marks(log: str) -> str:
    lines: list[str] = []
    last_of_stream: dict[str, int] = {}
    for line in log.split("\n"):
        header = _RUNNER_LINE.match(line)
        if not header:
            lines.append(line)
        elif header["mark"] == "+" and header["stream"] in last_of_stream:
            lines[last_of_stream[header["stream"]]] += line[header.end() :]
        else:
            last_of_stream[header["stream"]] = len(lines)
            lines.append(line[header.end() :])
    return "\n".join(lines)
