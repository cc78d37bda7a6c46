import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import click

from lab import runs
from lab.errors import OverseerError, describe
from lab.hosts.calls import anywhere, on_hosts
from lab.remote_roots import path_on_host
from lab.roots import label
from lab.runs.state import read_state
from lab.topology import Project, whole_topology
from overseer.addressing import lab_around
from overseer.cli._completing import project_ids
from overseer.cli._output import (
    acting,
    current_root,
    format_option,
    print_json,
    print_result,
    print_table,
    say,
)
from overseer.permissions import require
from overseer.setup import listing


@click.group(invoke_without_command=True)
@format_option()
@click.pass_context
def command(ctx: click.Context, output: str) -> None:
    """List the lab's projects, or add or remove some."""
    if ctx.invoked_subcommand:
        return
    lab = lab_around(current_root())
    listed = whole_topology(lab)
    theirs = on_hosts(lab, {each.host for each in listed if each.host}, _entries)
    projects = [_remote_entry(each, theirs[each.host]) if each.host else _entry(each) for each in listed]
    if output == "json":
        print_json({"root": lab, "projects": projects, "count": len(projects)})
        return
    print_table(("Project", "Overseer", "Path"), ((each["id"], each["state"], _shown_root(each)) for each in projects))
    for problem in dict.fromkeys(each["problem"] for each in projects if each["problem"]):
        say(f"\n{problem}")


@command.command()
@click.argument("paths", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--id", "project_id", metavar="ID", help="Its name in the lab. The default is its folder's.")
@acting()
def add(paths: tuple[Path, ...], project_id: str | None, dry_run: bool, output: str) -> None:
    """Put the repositories at PATHS on the lab's list. One on another host is written HOST:PATH."""
    if project_id is not None and len(paths) > 1:
        raise click.UsageError("--id names one project: give one path.")
    require("projects")
    lab = lab_around(current_root())
    changes = listing.add(lab, paths, project_id, dry_run)
    verb = "Would add" if dry_run else "Added"
    lines = [f"{verb} {each.id}: {each.root}" if each.changed else f"{each.id} is already listed." for each in changes]
    if not dry_run and any(each.changed for each in changes):
        lines.append("`overseer start --reconcile` starts what is new.")
    _report(lab, "dry_run" if dry_run else "added", changes, lines, output)


@command.command()
@click.argument("ids", nargs=-1, required=True, shell_complete=project_ids)
@acting("projects")
def remove(ids: tuple[str, ...], dry_run: bool, output: str) -> None:
    """Take projects off the lab's list. Their files stay, and their agents go on running."""
    lab = lab_around(current_root())
    changes = listing.remove(lab, ids, dry_run)
    lines = []
    for each in changes:
        lines.append(f"{'Would remove' if dry_run else 'Removed'} {each.id}.")
        if each.host:
            stop = shlex.join(["overseer", "hosts", "run", each.host, "stop", each.id])
            lines.append(f"Whatever runs for it on {each.host} is left running: `{stop}` ends its overseer.")
        elif _entry(Project(each.id, each.root))["state"] in ("idle", "working", "blocked", "unknown"):
            lines.append(f"Its overseer is left running: `overseer stop {shlex.quote(each.id)}` ends it.")
        lines += [] if each.host or not each.root else _work_left(each.id, each.root)
    _report(lab, "dry_run" if dry_run else "removed", changes, lines, output)


def _work_left(project: str, root: Path) -> list[str]:
    from lab.work import open_work
    from lab.work.handovers import open_handovers

    lines = []
    with suppress(OverseerError, OSError):  # A broken project may be why it is removed.
        works = {work.task: work for work in open_work(root) if not work.shipment.cancelled}
        for task in dict.fromkeys([*works, *(each.task for each in open_handovers(root))]):
            current, name = works[task].reserved if task in works else None, shlex.quote(f"{project}/{task}")
            run = runs.latest(root, current.id) if current else None
            agent = f", and its agent {run.seat} is left running" if run and run.process.alive() else ""
            lines.append(f"Its task {task} is still open{agent}: `overseer cancel {name}` gives it up.")
    return lines


def _report(lab: Path, status: str, changes: Sequence[listing.Change], lines: Sequence[str], output: str) -> None:
    document = {"status": status, "root": lab, "projects": changes, "message": " ".join(lines)}
    print_result(document, "\n".join(lines), output)


@anywhere
def _entries(lab: Path) -> dict[str, dict[str, str | None]]:
    entries = {project.id: _entry(project) for project in whole_topology(lab)}
    return {name: {key: str(value) if value else None for key, value in each.items()} for name, each in entries.items()}


def _remote_entry(project: Project, theirs: dict[str, dict[str, str | None]] | OverseerError) -> dict[str, object]:
    unknown = _entry(replace(project, problem=str(theirs) if isinstance(theirs, OverseerError) else "It is not known."))
    if isinstance(theirs, OverseerError) or project.id not in theirs:
        return unknown | {"state": "unknown"}
    return unknown | {key: theirs[project.id].get(key) for key in ("root", "label", "state", "problem")}


def _shown_root(entry: dict[str, object]) -> object:
    return f"{entry['host']}:{path_on_host(Path(str(entry['root'])))}" if entry["host"] else entry["root"]


def _entry(project: Project) -> dict[str, object]:
    state, problem = None, project.problem
    if project.root and not problem:
        try:
            run = runs.latest(project.root)
            state = "not started" if not run else "stopped" if run.stopped else read_state(run).agent
        except (OverseerError, OSError) as error:
            state, problem = "unknown", describe(error)
    return {
        "id": project.id,
        "root": project.root,
        "label": project.root and label(project.root),
        "workspace": project.workspace,
        "state": state,
        "problem": problem,
        "host": project.host,
    }
