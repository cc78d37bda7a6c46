"""Running a command that covers a whole lab on each of its hosts too, and joining the reports."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from lab.errors import OverseerError, describe
from lab.hosts.calls import in_background
from lab.hosts.protocol import as_text
from overseer.hosts.carrying import Trip

_TROUBLED = ("partial", "blocked")


class Outcome(NamedTuple):
    code: int
    stdout: str = ""
    stderr: str = ""
    problem: str = ""
    """Why the command did not run there, or why its outcome is unknown."""

    def document(self, host: str) -> dict[str, Any]:
        """Return the command's JSON report. A failure to get one reads as a refusal."""
        try:
            document = as_text(json.loads(self.stdout))
        except (ValueError, RecursionError):
            document = None
        if isinstance(document, dict) and not self.problem:
            return document
        return {"status": "blocked", "message": self.problem or self.stderr.strip() or f"{host} sent no report."}


@contextmanager
def running(
    lab: Path, commands: Mapping[str, Sequence[str]], patience: float | None = None, interactive: bool = True
) -> Iterator[Callable[[], dict[str, Outcome]]]:
    """Start each host's command, and let the caller do this machine's part. The function waits for the outcomes."""

    def run(host: str) -> Outcome:
        trip = Trip(lab, host, commands[host], capture=True, interactive=interactive, patience=patience)
        try:
            return Outcome(trip.run(), *map("".join, trip.printed))
        except (OverseerError, OSError) as error:
            return Outcome(1, problem=describe(error))

    futures = {host: in_background(run, host) for host in commands}
    yield lambda: {host: future.result() for host, future in futures.items()}


def joined(here: dict[str, Any] | None, hosts: Mapping[str, dict[str, Any]]) -> dict[str, Any]:
    """Merge the reports of this machine and its hosts: lists are chained, counts added and messages joined."""
    reports = {"": here} if here is not None else {}
    reports |= hosts
    whole: dict[str, Any] = {}
    for host, report in reports.items():
        for key, value in report.items():
            before = whole.get(key)
            if key not in whole:
                whole[key] = value
            elif isinstance(before, list) and isinstance(value, list):
                whole[key] = [*before, *value]
            elif key == "count" and isinstance(before, int) and isinstance(value, int):
                whole[key] = before + value
        if host and report.get("status") == "blocked":
            whole["problems"] = [*whole.get("problems", ()), f"{host}: {report.get('message', '')}"]
    said = {host: report["message"] for host, report in reports.items() if report.get("message")}
    if said:
        whole["message"] = "\n".join(f"{host}: {text}" if host else str(text) for host, text in said.items())
    statuses = [report.get("status") for report in reports.values()]
    if any(status in _TROUBLED for status in statuses):
        whole["status"] = "blocked" if all(status == "blocked" for status in statuses) else "partial"
    return whole
