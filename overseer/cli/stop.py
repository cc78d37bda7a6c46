import sys
from collections.abc import Sequence
from pathlib import Path

import click

from lab.errors import OverseerError, describe
from overseer import agents
from overseer.cli._completing import project_ids
from overseer.cli._output import confirm, current_root, dry_run_option, format_option, print_json, say, yes_option
from overseer.permissions import require


@click.command()
@click.argument("project", required=False, shell_complete=project_ids)
@click.option("--all", "everything", is_flag=True, help="Stop every agent of this lab or project, and the eyes.")
@yes_option
@dry_run_option
@format_option()
def command(project: str | None, everything: bool, yes: bool, dry_run: bool, output: str) -> None:
    """End an overseer and all that it started. With no PROJECT, this root's own."""
    if project and everything:
        raise click.UsageError("Give a PROJECT or --all, not both.")
    require("stop")
    root = current_root()
    seats = agents.all_seats(root) if everything else [agents.named_seat(root, project)]
    if not dry_run:
        confirm_ending(seats, yes)
    # First, so that they wake nobody for the deaths. A project's stop leaves its lab's eyes alone.
    eyes, problems = _stop_eyes(root) if everything and not dry_run else (False, [])
    stops = [agents.stop(seat, dry_run) for seat in seats]
    failed = problems or any(stop.status == "blocked" for stop in stops)
    status = "dry_run" if dry_run else "partial" if failed else "stopped"
    if output == "json":
        print_json({"status": status, "agents": stops, "eyes_stopped": eyes, "problems": problems})
    else:
        words = {"stopped": "stopped", "not_running": "was not running", "dry_run": "would be stopped"}
        say("\n".join(f"{stop.name}: {stop.message or words[stop.status]}" for stop in stops))
        if eyes:
            say("The eyes have stopped.")
        for problem in problems:
            say(problem)
    sys.exit(status == "partial")


def _stop_eyes(root: Path) -> tuple[bool, list[str]]:
    """End the eyes of this root, and any that one of its projects has to itself. Return whether any ran, and faults."""
    stopped, problems = False, []
    for each, name in agents.all_roots(root).items():
        try:
            stopped |= agents.stop_eyes(each)
        except (OverseerError, OSError) as error:
            problems.append(f"The eyes of {name} may still run: {describe(error)}")
    return stopped, problems


def confirm_ending(seats: Sequence[agents.Seat], yes: bool) -> None:
    """Ask before ending an agent that is, or may be, in the middle of a turn."""
    busy = [f"{seat.name} is {state}" for seat in seats if (state := agents.state_of(seat)) not in ("idle", "dead")]
    if busy:
        confirm(f"{', '.join(busy)}. End {'it' if len(busy) == 1 else 'them'} anyway?", yes)
