import sys

import click

from overseer import agents
from overseer.cli._completing import project_ids
from overseer.cli._output import acting, current_root, print_result


@click.command()
@click.argument("project", shell_complete=project_ids)
@click.argument("text")
@click.option("--timeout", type=click.FloatRange(1, 86400), default=60, help="Seconds to wait for the receipt.")
@acting()
def command(project: str, text: str, timeout: float, dry_run: bool, output: str) -> None:
    """Give a project's overseer a message, and wait until its model answers. A TEXT of - is standard input."""
    seat = agents.named_seat(current_root(), project)
    delivery = agents.send(seat, sys.stdin.read(agents.MAX_MESSAGE + 1) if text == "-" else text, timeout, dry_run)
    print_result(delivery, delivery.message, output)
    sys.exit(delivery.status not in ("confirmed", "dry_run"))
