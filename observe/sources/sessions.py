"""`session:` rows: a lab's view of its projects' overseers. It reads their run folders and never asks tmux."""

from contextlib import suppress
from functools import partial
from pathlib import Path

from lab import runs
from lab.agents.lab_reports import read_reports
from lab.errors import OverseerError, describe
from lab.remote_roots import hosts_dir
from lab.roots import TOPOLOGY_FILE, is_lab
from lab.runs.state import read_state
from lab.settings import Settings
from lab.topology import Project, load_topology, whole_topology
from observe.reading import Fault, Reading, Source, Watch
from observe.rows import Row, make_row
from observe.sources._local import SESSIONS, LocalSource

NAME = SESSIONS
TROUBLED = ("dead", "blocked", "first_turn_failed", "invalid")


def sources(root: Path, settings: Settings) -> list[Source]:
    return [LocalSource(NAME, partial(_look, root), partial(_watches, root))] if is_lab(root) else []


def session_row(project: Project, lab: Path | None = None) -> Row:
    """Make a project's row. One on a host is taken from the mirror of its `lab`."""
    if project.host and lab:
        from observe.sources.remote_sessions import remote_rows

        return remote_rows(lab, [project])[0]
    run = runs.latest(project.root) if project.root and not project.problem else None
    status, detail = _status(run) if run else ("invalid", project.problem) if project.problem else ("not_started", "")
    facts: dict[str, object] = {
        "project": project.id,
        "root": project.root and str(project.root),
        "status": status,
        "detail": detail,
    }
    facts["reports"] = reports = read_reports(project.root) if project.root and not project.problem else []
    # Each death is news, also when nobody looked while its successor lived.
    meaning = [status, run.id if run and status == "dead" else None, [report["id"] for report in reports]]
    summary = f"{project.id}: {status.replace('_', ' ')}" + (f": {detail}" if detail else "")
    summary += f". Its last report: {reports[-1]['summary']}" if reports else ""
    return make_row(
        f"session:{project.id}", NAME, summary, facts, meaning=meaning, open=status in TROUBLED or bool(reports)
    )


def _status(run: runs.Run) -> tuple[str, str]:
    if run.process.alive() is None:
        raise OverseerError(f"the overseer of {run.root} cannot be seen from here")
    state = read_state(run)
    if run.stopped:
        return "stopped", ""
    if state.agent in ("dead", "blocked"):
        return state.agent, state.detail
    if state.first_prompt and state.first_turn == "failed":
        return "first_turn_failed", state.first_prompt.reason
    return "alive", ""


def _look(lab: Path) -> Reading:
    try:
        projects = whole_topology(lab)
    except OverseerError as error:
        return Reading(fault=Fault("config", str(error)))
    rows: list[Row] = []
    fault = None
    if any(project.host for project in projects):
        from observe.sources.remote_sessions import remote_rows

        rows += remote_rows(lab, [project for project in projects if project.host])
    for project in (project for project in projects if not project.host):
        try:
            rows.append(session_row(project))
        except (OverseerError, OSError) as error:
            fault = Fault("io", describe(error))
    return Reading(rows, fault)


def _watches(lab: Path) -> list[Watch]:
    watches = [Watch((lab / TOPOLOGY_FILE).parent, recursive=False), Watch(hosts_dir(lab) / "mirrors", recursive=False)]
    with suppress(OverseerError):
        watches += [Watch(runs.seat_dir(project.root)) for project in load_topology(lab) if project.root]
    return watches
