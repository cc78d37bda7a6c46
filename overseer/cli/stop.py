import sys
from collections.abc import Sequence
from pathlib import Path

import click

from lab import runs
from lab.callers import calling_run
from lab.text import count
from overseer import agents
from overseer.autopilot.halting import Halt, halt
from overseer.cli._completing import project_ids
from overseer.cli._output import (
    acting,
    confirm,
    current_root,
    print_json,
    say,
    yes_option,
)
from overseer.landing.withdrawing import Withdrawal, withdraw_all
from overseer.permissions import require
from overseer.problems import noting


@click.command()
@click.argument("project", required=False, metavar="[TASK|PROJECT]", shell_complete=project_ids)
@click.option("--all", "everything", is_flag=True, help="Stop every agent of this lab or project, and the autopilot.")
@yes_option
@acting()
def command(project: str | None, everything: bool, yes: bool, dry_run: bool, output: str) -> None:
    """End a task's agent, a project's overseer, or with --all everything.

    With no PROJECT, it ends this root's own overseer.
    """
    if project and everything:
        raise click.UsageError("Give a PROJECT or --all, not both.")
    require("stop")
    root = current_root()
    seats = agents.all_seats(root) if everything else [agents.named_seat(root, project)]
    if not dry_run:
        confirm_ending(seats, yes)
    eyes, halts, problems = False, list[Halt](), list[str]()
    ended: dict[agents.Seat, agents.Stop] = {}
    if everything and not dry_run:
        # First, so that the deaths wake nobody and launch nothing. A project's stop leaves its lab's eyes alone.
        eyes = _stop_eyes(root, problems=[])
        ended = _stop_overseers(seats)
        eyes |= _stop_eyes(root, problems)  # An overseer's last command may have armed them again.
        halts = _halt_autopilot(root, problems)
        seats = agents.all_seats(root)  # One may have been launched since they were listed.
    # No agent waits for a forge to answer, except one that runs this command and might take it along.
    results = {seat: agents.stop(seat, dry_run) for seat in seats if not _is_caller(seat)}
    withdrawals = _leave_merge_queues(root, dry_run, problems) if everything else []
    stops = [results.get(seat) or agents.stop(seat, dry_run) for seat in seats]
    stops = [ended.get(seat, stop) if stop.was == "dead" else stop for seat, stop in zip(seats, stops, strict=True)]
    problems += [each.message for each in withdrawals if each.status == "blocked"]
    failed = problems or any(stop.status == "blocked" for stop in stops)
    status = "dry_run" if dry_run else "partial" if failed else "stopped"
    if output == "json":
        report = {"status": status, "agents": stops, "eyes_stopped": eyes, "autopilot": halts}
        print_json(report | {"merge_queues": withdrawals, "problems": problems})
    else:
        words = {"stopped": "stopped", "not_running": "was not running", "dry_run": "would be stopped"}
        shown = [stop for stop in stops if stop.status != "not_running" or not everything]
        lines = [f"{stop.name}: {stop.message or words[stop.status]}" for stop in shown] or ["No agent was running."]
        lines += ["The background process has stopped."] * eyes + [
            each.message for each in withdrawals if each.status != "blocked"
        ]
        say("\n".join([*lines, *_about_halts(halts), *problems]))
    sys.exit(status == "partial")


def _stop_overseers(seats: Sequence[agents.Seat]) -> dict[agents.Seat, agents.Stop]:
    """End the overseers, the lab's first, or one would start again what has just been stopped.

    Return those that were ended. One that is running this command is spared for now.
    """
    overseers = (seat for seat in reversed(seats) if seat.seat == runs.OVERSEER and not _is_caller(seat))
    return {seat: stop for seat in overseers if (stop := agents.stop(seat, dry_run=False)).status == "stopped"}


def _is_caller(seat: agents.Seat) -> bool:
    caller = calling_run()
    return caller is not None and (caller.root, caller.seat) == (seat.root, seat.seat)


def _leave_merge_queues(root: Path, dry_run: bool, problems: list[str]) -> list[Withdrawal]:
    withdrawals = []
    for each, name in agents.all_roots(root).items():
        with noting(problems, f"A pull request of {name} may still be in a merge queue: "):
            withdrawals += withdraw_all(each, dry_run)
    return withdrawals


def _halt_autopilot(root: Path, problems: list[str]) -> list[Halt]:
    """Halt it in each project, and return the halts that found anything to end or to name."""
    halts = []
    for each, name in agents.all_roots(root).items():
        with noting(problems, f"The autopilot of {name} may not have been halted: "):
            halts.append(halt(each))
    return [each for each in halts if each.tasks or each.ended_jobs or each.running_steps]


def _about_halts(halts: Sequence[Halt]) -> list[str]:
    tasks = sum(len(each.tasks) for each in halts)
    lines = [f"{each.root.name}: ended the {job}." for each in halts for job in each.ended_jobs]
    lines += [f"{each.root.name}: the step {step} is left to finish." for each in halts for step in each.running_steps]
    if tasks:
        lines.append(f"The autopilot is halted with {count(tasks, 'open task')}. `overseer run` resumes it.")
    return lines


def _stop_eyes(root: Path, problems: list[str]) -> bool:
    """End the eyes of this root, and any that one of its projects has to itself. Return whether any ran."""
    stopped = False
    for each, name in agents.all_roots(root).items():
        with noting(problems, f"The background process of {name} may still run: "):
            stopped |= agents.stop_eyes(each)
    return stopped


def confirm_ending(seats: Sequence[agents.Seat], yes: bool) -> None:
    """Ask before ending an agent that is, or may be, in the middle of a turn."""
    busy = [f"{seat.name} is {state}" for seat in seats if (state := agents.state_of(seat)) not in ("idle", "dead")]
    if busy:
        confirm(f"{', '.join(busy)}. End {'it' if len(busy) == 1 else 'them'} anyway?", yes)
