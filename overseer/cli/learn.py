import click

from overseer.cli._output import acting
from overseer.cli._routines import run_routine
from overseer.cli._target import project_argument


@click.command()
@project_argument
@acting("learn")
def command(project: str | None, dry_run: bool, output: str) -> None:
    """Turn new lessons, rejections, red checks and your answers into an edit to the roles' notes.

    It returns at once, and the edit comes to you for approval. With nothing new, no agent is started.
    In a lab, it covers every project unless one is named.
    """
    run_routine("learn", project, dry_run, output)
