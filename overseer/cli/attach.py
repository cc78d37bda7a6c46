import os
import sys

import click

from lab.errors import OverseerError
from overseer import agents
from overseer.cli._completing import project_ids
from overseer.cli._output import current_root


@click.command()
@click.argument("project", required=False, shell_complete=project_ids)
def command(project: str | None) -> None:
    """Show an overseer's pane. With no PROJECT, this root's own. Inside tmux, the client switches."""
    seat = agents.named_seat(current_root(), project)
    if not (os.environ.get("TMUX") or sys.stdin.isatty()):
        raise OverseerError("attaching needs a terminal")
    agents.attach(seat)
