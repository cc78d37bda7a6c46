import sys

import click

from overseer import agents
from overseer.cli._completing import project_ids
from overseer.cli._output import current_root, dry_run_option, format_option, print_json, say


@click.command()
@click.argument("project", shell_complete=project_ids)
@click.argument("text")
@click.option("--timeout", type=click.FloatRange(1, 86400), default=60, help="Seconds to wait for the receipt.")
@dry_run_option
@format_option()
def command(project: str, text: str, timeout: float, dry_run: bool, output: str) -> None:
    """Give a project's overseer a message, and wait until its model answers. A TEXT of - is standard input."""
    seat = agents.named_seat(current_root(), project)
    delivery = agents.send(seat, sys.stdin.read(agents.MAX_MESSAGE + 1) if text == "-" else text, timeout, dry_run)
    if output == "json":
        print_json(delivery)
    else:
        say(delivery.message)
    sys.exit(delivery.status not in ("confirmed", "dry_run"))
