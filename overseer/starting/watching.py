"""The eyes' part in a start."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from lab import runs
from lab.agents.lab_reports import read_reports
from lab.callers import calling_run
from lab.errors import OverseerError
from lab.roots import is_lab
from lab.system.files import locked
from lab.topology import Project
from observe.ledger.database import ledger_file
from observe.ledger.records import hush_file, make_eyes_dir
from overseer.eyes.arming import DISABLED, Arming, Attempt
from overseer.starting.reports import Report
from overseer.starting.targets import Target

_FIRST_LOOK_SECONDS = 2
"""How long a lone project's start waits for the eyes' first look. A lab's start does not wait."""


def with_eyes(
    attempt: Attempt | None, targets: Sequence[Target], reports: Sequence[Report]
) -> tuple[Arming, list[Report]]:
    """How the arming went for the eyes' home, and each report with its own root's outcome."""
    if not attempt:
        return DISABLED, [replace(report, eyes=DISABLED) for report in reports]
    off = {target.root for target in targets if not target.settings.config.eyes.enabled}
    roots = {report.root for report in reports if report.root and report.status != "blocked"} - off
    patience = 0 if is_lab(attempt.home) else _FIRST_LOOK_SECONDS
    outcomes = attempt.outcome({attempt.home, *roots}, patience) | dict.fromkeys(off, DISABLED)
    with_outcomes = []
    for report in reports:
        eyes = outcomes.get(report.root) if report.root else None
        message = f"{report.message} {eyes.message}".strip() if eyes and eyes.failed else report.message
        with_outcomes.append(replace(report, eyes=eyes, message=message))
    return outcomes[attempt.home], with_outcomes


@contextmanager
def pausing_wakes(lab: Path) -> Iterator[None]:
    """Keep wakes from the lab's agent while its projects start."""
    with ExitStack() as held:
        with suppress(OverseerError, OSError):  # Another start holds it, or the arming will say what is wrong.
            make_eyes_dir(lab)
            held.enter_context(locked(hush_file(lab), timeout=0.05))
        yield


def reports_known(lab: Path, projects: Sequence[Project]) -> dict[str, object]:
    """Return each project's reports to the lab, if the lab's agent knows of them all.

    A reconcile does not show them.
    """
    known: dict[str, object] = {}
    if not ledger_file(lab).exists():
        return known
    from observe.ledger.pending import is_known  # A lab's first start does without these.
    from observe.sources.sessions import session_row

    with suppress(OverseerError, OSError):
        run = runs.latest(lab)
        run_id = run.id if run and run.process.alive() is not False else ""
        for project in projects:
            if project.root and not project.problem and (project.host or read_reports(project.root)):
                row = session_row(project, lab)
                if is_known(lab, run_id, row):
                    known[project.id] = row.facts["reports"]
    return known


def note_reported(
    lab: Path, projects: Sequence[Project], reports: Sequence[Report], own: Report | None, told: Mapping[str, object]
) -> None:
    """Spare the lab's agent a wake for what its own reconcile told it, or for starts from before its own.

    `told` is what `reports_known` gave before the start.
    """
    if not ledger_file(lab).exists():
        return
    from observe.ledger.pending import note_known, pending_changes
    from observe.sources.sessions import TROUBLED, session_row

    with suppress(OverseerError, OSError):
        caller, run = calling_run(), runs.latest(lab)
        itself = bool(caller and (caller.root, caller.seat) == (lab, runs.OVERSEER))
        if not itself and run and run.process.alive() is not False and not (own and own.status == "started"):
            return
        pending = {change.key for change in pending_changes(lab)}
        known = []
        for project, report in zip(projects, reports, strict=True):
            if report.status != "reused" or f"session:{project.id}" in pending:
                row = session_row(project, lab)
                # Trouble that began after the report is news, and so is any that only the Captain was shown.
                shown = row.facts["status"] not in TROUBLED or (itself and not report.ready)
                if shown and row.facts["reports"] == told.get(project.id, []):
                    known.append(row)
        if known:
            note_known(lab, known)
