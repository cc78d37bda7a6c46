"""`overseer observe`."""

import math
import os
import sys

import click

from observe.observation import Observation, observe_now, row_document
from observe.rows import Row
from overseer.cli._output import Cell, current_root, format_option, print_json, print_table, say, warn


@click.command()
@click.option("--pending", is_flag=True, help="Only the rows that you have not acknowledged.")
@click.option("--wait", is_flag=True, help="With --pending, wait until there is one.")
@click.option("--timeout", type=click.FloatRange(0), help="With --wait, give up after this many seconds.")
@click.option("--brief", is_flag=True, help="At most 4,000 bytes: open work first, and a count of the rest.")
@format_option("ace", piped="json")
def command(pending: bool, wait: bool, timeout: float | None, brief: bool, output: str) -> None:
    """List tasks, worktrees, cases and PRs, each with a revision.

    Nothing in the project is written. A source that can't be read is shown as degraded, and the exit status stays 0.
    """
    if (wait and not pending) or (timeout is not None and not wait) or (pending and output == "ace"):
        raise click.UsageError("--timeout needs --wait, which needs --pending, which prints a table or JSON.")
    if brief and output == "ace":
        raise click.UsageError("--brief prints a table or JSON.")
    if pending:
        from observe.threads import run_loop

        seconds = (math.inf if timeout is None else timeout) if wait else 0
        run_loop(_pending(seconds, brief, output))
    elif output == "ace":
        from observe import ace

        observation = observe_now(current_root(), ace.SECONDS)
        warn(*observation.warnings)
        print_json(ace.ace_document(observation))
        _leave_if_stuck(observation)
    else:
        _print(observe_now(current_root(), math.inf), None, brief, output)


async def _pending(seconds: float, brief: bool, output: str) -> None:
    from overseer.eyes import acks

    observation, rows = await acks.await_pending(*acks.recipient(current_root()), seconds)
    _print(observation, rows, brief, output)


def _print(observation: Observation, pending: list[Row] | None, brief: bool, output: str) -> None:
    """Print the `pending` rows, or with None all that were observed."""
    rows = observation.rows if pending is None else pending
    warn(*observation.warnings)
    if brief:
        from observe.brief import brief as shorten

        short = shorten(rows, pending is not None)
        click.echo((short.as_json() if output == "json" else short.as_text()).encode())
    elif output == "json":
        print_json(observation.document() | ({} if pending is None else {"rows": list(map(row_document, pending))}))
    elif rows:
        print_table(("Key", "Revision", "Summary"), map(_cells, rows))
    else:
        say(f"No tasks, worktrees, cases or PRs in {observation.root}." if pending is None else "Nothing is pending.")
    _leave_if_stuck(observation)


def _leave_if_stuck(observation: Observation) -> None:
    if any(reading.fault and reading.fault.kind == "timeout" for reading in observation.readings.values()):
        # The event loop and Python would both wait for a thread that is stuck, as in a name lookup.
        sys.stdout.flush()
        os._exit(0)


def _cells(row: Row) -> list[Cell]:
    is_fault = row.key.startswith(("invalid:", "source-health:"))
    return [row.key, (row.revision, "dim"), (row.summary, "red" if is_fault else "")]
