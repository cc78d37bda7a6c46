import click

from overseer.cli._output import acting
from overseer.cli._verdict import answer, head_option


@click.command()
@click.argument("task")
@head_option
@acting()
def command(task: str, head: str | None, dry_run: bool, output: str) -> None:
    """Say yes to a plan, a merge, or a task that is still a draft."""
    answer(task, None, head, dry_run, output)
