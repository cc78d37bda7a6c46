import sys

import click

from lab.text import short_hashes
from lab.work.shipment import Condition
from overseer.cli._output import Cell, format_option, print_json, print_table, say
from overseer.cli._steps import task_argument
from overseer.cli._target import targeting
from overseer.shipping.gating import gate

_STYLES = {"met": "green", "missing": "red", "unknown": "yellow", "untested": "yellow"}


@click.command()
@task_argument()
@click.option("--offline", is_flag=True, help="Do not ask the forge; what only it knows is unknown.")
@format_option()
def command(task: str, offline: bool, output: str) -> None:
    """List each condition for merging a task, its evidence, and what is missing."""
    with targeting(task) as target:
        found = target.qualified(gate(target.settings(), target.task, offline=offline))
    if output == "json":
        print_json(target.document(found))
    else:
        link = f", {found.url}" if found.url else ""
        say(f"{target.name(found.task)}: {found.status}. {found.head[:12]} into {found.base}{link}")
        rows = ((each.name, _state(each), short_hashes(each.evidence)) for each in found.conditions)
        print_table(("Condition", "State", "Evidence"), rows)
        if found.next:
            say(f"Next: {found.next}")
    sys.exit(found.status == "blocked")


def _state(condition: Condition) -> Cell:
    if condition.status not in ("met", "untested") and not condition.required:
        return "not required", "dim"
    return condition.status, _STYLES[condition.status]
