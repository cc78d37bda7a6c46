"""`overseer observe`."""

import asyncio
import math
import os
import sys

import click

from observe.observation import Observation, observe
from overseer.cli._output import current_root, format_option, print_json, print_table, say, warn


@click.command()
@format_option("ace", piped="json")
def command(output: str) -> None:
    """List tasks, worktrees, cases and PRs, each with a revision.

    Nothing in the project is written. A source that can't be read is shown as degraded, and the exit status stays 0.
    """
    asyncio.run(_observe(output))


async def _observe(output: str) -> None:
    if output == "ace":
        from observe import ace

    observation = await observe(current_root(), ace.SECONDS if output == "ace" else math.inf)
    warn(*observation.warnings)
    if output == "table":
        _print_rows(observation)
    else:
        print_json(ace.ace_document(observation) if output == "ace" else observation.document())
    if any(reading.fault and reading.fault.kind == "timeout" for reading in observation.readings.values()):
        # The event loop and Python would both wait for a thread that is stuck, as in a name lookup.
        sys.stdout.flush()
        os._exit(0)


def _print_rows(observation: Observation) -> None:
    if not (rows := observation.rows):
        say(f"No tasks, worktrees, cases or PRs in {observation.root}.")
        return
    faults = ("invalid:", "source-health:")
    cells = (
        (row.key, (row.revision, "dim"), (row.summary, "red" if row.key.startswith(faults) else "")) for row in rows
    )
    print_table(("Key", "Revision", "Summary"), cells)
