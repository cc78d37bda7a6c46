"""The hosts' part in a lab's start: each reconciles its own projects, while this machine does the same."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from lab.errors import OverseerError
from lab.topology import Project
from overseer.starting.reports import Report, blocked

Warn = Callable[[str], object]


@contextmanager
def starting_on_hosts(
    lab: Path, projects: Sequence[Project], dry_run: bool, fresh: bool
) -> Iterator[Callable[[Warn], list[Report]]]:
    """The function waits for a report on each remote project."""
    remote = [project for project in projects if project.host]
    if not remote:
        yield lambda warn: []
        return
    from overseer.hosts import fanning

    argv = ["start", "--reconcile", "--format=json", *["--dry-run"] * dry_run, *["--fresh"] * fresh]

    def reports(warn: Warn) -> list[Report]:
        documents = {}
        for host, outcome in wait().items():
            documents[host] = outcome.document(host)
            for line in outcome.stderr.splitlines():
                warn(f"{host}: {line.removeprefix('warning: ')}")
        return [replace(_report(each, documents[str(each.host)]), id=each.id, host=each.host) for each in remote]

    with fanning.running(lab, {str(project.host): argv for project in remote}, interactive=False) as wait:
        yield reports


def _report(project: Project, document: dict[str, Any]) -> Report:
    from lab.hosts.protocol import checked

    try:
        for report in checked(list[Report], document.get("projects", [])):
            if isinstance(report, Report) and report.id == project.id:
                return report
    except OverseerError as error:
        return blocked(project.root, f"the host '{project.host}' is not understood: {error}")
    return blocked(project.root, str(document.get("message") or f"{project.host} did not report on it."))
