import click

from overseer.cli._output import acting
from overseer.cli._verdict import answer, head_option


@click.command()
@click.argument("task")
@head_option
@acting()
def command(task: str, head: str | None, dry_run: bool, output: str) -> None:
    """Say yes to the open approval of a task or a plan."""
    answer(task, None, head, dry_run, output)
