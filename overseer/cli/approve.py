import click

from overseer.cli._output import dry_run_option, format_option
from overseer.cli._verdict import answer, head_option


@click.command()
@click.argument("task")
@head_option
@dry_run_option
@format_option()
def command(task: str, head: str | None, dry_run: bool, output: str) -> None:
    """Say yes to the open approval of a task or a plan."""
    answer(task, None, head, dry_run, output)
