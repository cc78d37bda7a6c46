import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from pathlib import Path

import click

from lab.remote_roots import Elsewhere
from observe.model import LabStatus
from observe.status import wording
from observe.status.reading import read_status
from overseer.cli._output import current_root, format_option, print_json

SCHEMA = "overseer.status/v1"
_WATCH_SECONDS = 2


@click.command()
@click.argument("project", required=False)
@click.option("--watch", is_flag=True, help="Keep it up to date until Ctrl-C.")
@click.option("--line", is_flag=True, help="One short line, for tmux's status bar.")
@format_option()
def command(project: str | None, watch: bool, line: bool, output: str) -> None:
    """Show what needs you, and what is going on now.

    In a lab, for every project.
    """
    if watch + line + (output == "json") > 1:
        raise click.UsageError("Give only one of --watch, --line and --format json.")
    here = current_root()
    read = _reader(here, project) if project else partial(read_status, here)
    if line:
        click.echo(wording.line(read(True)))
    elif output == "json":
        print_json({"schema": SCHEMA, **asdict(read(False))})
    else:
        _show(read, here, watch)


def _reader(here: Path, project: str) -> Callable[[bool], LabStatus]:
    """Return what reads one project's status. It takes `quick`."""
    from overseer.agents import named_seat

    try:
        return partial(read_status, named_seat(here, project).root)
    except Elsewhere as elsewhere:
        from observe.status.reading import read_remote_project

        return partial(read_remote_project, elsewhere.lab, project.partition("/")[0])


def _show(read: Callable[[bool], LabStatus], here: Path, watch: bool) -> None:
    from rich.console import Console
    from rich.live import Live

    from overseer.cli._status_page import page

    console = Console(width=None if sys.stdout.isatty() else 10_000)
    if not watch:
        console.print(page(read(False), here))
        return
    last = None
    with suppress(KeyboardInterrupt), Live(console=console, screen=True, auto_refresh=False) as live:
        while True:
            status = read(False)
            if console.is_terminal:
                live.update(page(status, here), refresh=True)
            else:  # In a pipe, a page for each change. Ages are held still to compare, since they are no change.
                with console.capture() as timeless:
                    console.print(page(status, here, now=0))
                before, last = last, timeless.get()
                if last != before:
                    console.print(page(status, here), "")
            time.sleep(max(_WATCH_SECONDS, time.time() - status.at))
