import sys

import click

from lab.errors import OverseerError
from overseer.cli._output import current_root


@click.command()
def command() -> None:
    """See what needs you across the lab, and answer it. Closing the board stops nothing."""
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise OverseerError("the board needs a terminal", "Use `overseer status` or `overseer status --watch`")
    from overseer.board.app import Board

    board = Board(current_root())
    board.run()
    sys.exit(board.return_code)
