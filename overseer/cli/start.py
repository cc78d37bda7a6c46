import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import click

from lab.agents.launch import find_program
from lab.errors import OverseerError, describe
from lab.roots import is_lab, label
from lab.runs import refuse_sandbox
from lab.settings import Settings, load_settings
from lab.work.handovers import set_halted
from overseer import starting
from overseer.addressing import lab_roots
from overseer.cli._completing import project_ids
from overseer.cli._output import acting, current_root, print_json, print_table, say, warn
from overseer.permissions import require
from overseer.starting.reports import LabReport, Report, blocked
from overseer.starting.targets import Target, lab_target, listed_target, lone_target


@click.command()
@click.option("--reconcile", is_flag=True, help="Start or reuse every listed project's overseer.")
@click.option("--scope", type=click.Choice(["project", "lab"], case_sensitive=False), help="What to start in tmux.")
@click.option(
    "--restart",
    metavar="PROJECT",
    shell_complete=project_ids,
    help="Stop this project's overseer and start it again; . is this root.",
)
@click.option("--fresh", is_flag=True, help="Begin new conversations rather than resume earlier ones.")
@click.option("--yes", is_flag=True, help="With --restart, end a working agent without asking.")
@acting()
def command(
    reconcile: bool, scope: str | None, restart: str | None, fresh: bool, yes: bool, dry_run: bool, output: str
) -> None:
    """Start overseers, and prove that their first turns began.

    With no option, this terminal becomes the lab's agent, which starts the projects; where the settings say
    `scope: project`, this project alone is started in tmux. `--scope lab` starts the lab's agent in tmux,
    and the projects with it. Running it again repairs what is missing and repeats nothing.
    """
    if reconcile and scope == "project":
        raise click.UsageError("--reconcile starts a lab's projects, and cannot go with --scope project.")
    root = current_root()
    report: Report | LabReport
    alone = scope == "project"
    try:
        settings = load_settings(root)
        alone = not reconcile and (scope or settings.config.start.scope) == "project"
        with _progress() as progress:
            options = starting.Options(dry_run, fresh, warn, progress)
            warn(*settings.warnings)
            if not dry_run:  # A bootstrap worker checks its settings with a dry run.
                require("start")
                refuse_sandbox()
                _end_halt(root)
            if restart:
                report = _restart(settings, restart, yes, options)
            elif alone:
                report = starting.start_project(settings, options)
            elif reconcile or scope:
                report = starting.start_lab(settings, options, None if reconcile else lab_target(settings))
            else:
                report = starting.become_lab_agent(settings, options)
    except (OverseerError, OSError) as error:
        if output == "table":
            raise
        if alone or restart:
            report = blocked(root, describe(error))
        else:
            report = LabReport(status="blocked", root=root, label=label(root), message=describe(error))
    if output == "json":
        print_json(report)
    else:
        _print(report)
    sys.exit(not report.ready)


def _end_halt(root: Path) -> None:
    """Let the autopilot go on after `stop --all`. The eyes, which a start arms, then advance it."""
    for each in lab_roots(root):
        with suppress(OSError):
            set_halted(each, False)


def _restart(settings: Settings, name: str, yes: bool, options: starting.Options) -> Report:
    from lab.capacity.budgets import refuse_if_spent
    from lab.runs import OVERSEER
    from overseer import agents
    from overseer.cli.stop import confirm_ending

    if name != agents.HERE:
        target = listed_target(
            agents.listed_project(settings.root, name), load_settings(agents.lab_around(settings.root))
        )
    elif is_lab(settings.root) and settings.config.start.scope != "project":
        target = lab_target(settings)
    else:
        target = lone_target(settings)
    if not options.dry_run:
        find_program(target.agent)  # Nothing is stopped unless its successor can start.
        refuse_if_spent(target.root, OVERSEER)
        seat = agents.Seat(target.id or target.root.name, target.root)
        confirm_ending([seat], yes)
        if (stop := agents.stop(seat, dry_run=False)).status == "blocked":
            raise OverseerError(stop.message)
    return starting.start_one(target, options)


@contextmanager
def _progress() -> Iterator[Callable[[Sequence[Target], Sequence[Report]], None]]:
    """Show a line on the terminal that names who is still awaited."""
    if not sys.stderr.isatty():
        yield lambda targets, finished: None
        return
    from rich.console import Console
    from rich.text import Text

    from lab.text import one_line

    status = Console(stderr=True).status("")

    def show(targets: Sequence[Target], finished: Sequence[Report]) -> None:
        done = {report.root for report in finished}
        left = ", ".join(target.id or target.root.name for target in targets if target.root not in done)
        status.update(Text(f"{len(done)} of {len(targets)} answered. Awaiting the first turn of {one_line(left, 200)}"))
        status.start()

    try:
        yield show
    finally:
        status.stop()


def _print(report: Report | LabReport) -> None:
    overseers = [report] if isinstance(report, Report) else [*filter(None, [report.overseer]), *report.projects]
    names = [each.id or ("(lab)" if each.scope == "lab" else each.root and each.root.name) for each in overseers]
    rows = []
    for name, each in zip(names, overseers, strict=True):
        style = "green" if each.ready else "red"
        turn = None if each.status in ("dry_run", "blocked") else each.first_turn
        rows.append((name, (each.status, style), (turn, style), each.agent, each.workspace, each.pane))
    if rows:
        print_table(("Project", "Status", "First turn", "Agent", "Session", "Pane"), rows)
    if notes := [f"{name}: {each.message}" for name, each in zip(names, overseers, strict=True) if each.message]:
        say("\n" + "\n".join(notes))
    if isinstance(report, LabReport):
        say(f"\n{report.status}: {report.message}")
