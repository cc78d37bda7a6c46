"""`overseer observe`."""

import math
import os
import sys

import click

from observe.observation import Observation, observe_now, row_document
from observe.rows import Row
from overseer.cli._output import current_root, format_option, print_json, print_table, say, warn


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
    if not pending:
        _observe(brief, output)
        return
    from observe.threads import run_loop

    seconds = (math.inf if timeout is None else timeout) if wait else 0
    run_loop(_pending(seconds, brief, output))


async def _pending(seconds: float, brief: bool, output: str) -> None:
    from overseer.eyes import acks

    observation, rows = await acks.await_pending(*acks.recipient(current_root()), seconds)
    warn(*observation.warnings)
    if brief:
        _print_brief(rows, output, pending=True)
    elif output == "table":
        _print_rows(rows, "Nothing is pending.")
    else:
        print_json(observation.document() | {"rows": list(map(row_document, rows))})
    _leave_if_stuck(observation)


def _observe(brief: bool, output: str) -> None:
    if output == "ace":
        from observe import ace

    observation = observe_now(current_root(), ace.SECONDS if output == "ace" else math.inf)
    warn(*observation.warnings)
    if brief:
        _print_brief(observation.rows, output, pending=False)
    elif output == "table":
        _print_rows(observation.rows, f"No tasks, worktrees, cases or PRs in {observation.root}.")
    else:
        print_json(ace.ace_document(observation) if output == "ace" else observation.document())
    _leave_if_stuck(observation)


def _leave_if_stuck(observation: Observation) -> None:
    if any(reading.fault and reading.fault.kind == "timeout" for reading in observation.readings.values()):
        # The event loop and Python would both wait for a thread that is stuck, as in a name lookup.
        sys.stdout.flush()
        os._exit(0)


def _print_brief(rows: list[Row], output: str, pending: bool) -> None:
    from observe.brief import brief

    short = brief(rows, pending)
    click.echo((short.as_json() if output == "json" else short.as_text()).encode())


def _print_rows(rows: list[Row], otherwise: str) -> None:
    if not rows:
        say(otherwise)
        return
    faults = ("invalid:", "source-health:")
    cells = (
        (row.key, (row.revision, "dim"), (row.summary, "red" if row.key.startswith(faults) else "")) for row in rows
    )
    print_table(("Key", "Revision", "Summary"), cells)
