"""`overseer service`."""

import sys

import click

from lab.jobs import last_lines
from overseer import service
from overseer.cli._output import acting, current_root, format_option, print_result, say
from overseer.permissions import require
from overseer.service.managers import MANAGERS, NATIVE

_manager_option = click.option(
    "--manager",
    type=click.Choice(list(MANAGERS), case_sensitive=False),
    default=NATIVE,
    help="By default, launchd on macOS and systemd elsewhere.",
)


@click.group()
def command() -> None:
    """Bring this lab or project back at login."""


@command.command()
@click.option("--projects-only", is_flag=True, help="Leave out the lab's own agent, to run it in your terminal.")
@_manager_option
@acting("service")
def install(projects_only: bool, manager: str, dry_run: bool, output: str) -> None:
    """Write and enable a systemd user unit or a launchd agent. It starts nothing now."""
    result = service.install(current_root(), MANAGERS[manager], projects_only, dry_run)
    print_result(result, "\n".join(filter(None, (result.text, result.message))).expandtabs(4), output)


@command.command()
@_manager_option
@acting("service")
def remove(manager: str, dry_run: bool, output: str) -> None:
    """Remove it again. Running agents are left alone."""
    result = service.remove(current_root(), MANAGERS[manager], dry_run)
    print_result(result, result.message, output)


@command.command()
@_manager_option
@format_option()
def status(manager: str, output: str) -> None:
    """Say whether it is installed, how its last start went, and which keys it would lack."""
    result = service.status(current_root(), MANAGERS[manager])
    print_result(result, result.message, output)
    sys.exit(result.status == "broken")


@command.command(hidden=True, context_settings={"ignore_unknown_options": True})
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def start(arguments: tuple[str, ...]) -> None:
    """What the installed service runs: `overseer start ARGUMENTS`, with the keys file."""
    require("start")
    root = current_root()
    code = service.start_at_login(root, arguments)
    say(last_lines(service.log_file(root), 20_000))
    sys.exit(code)
