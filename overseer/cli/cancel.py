import click

from overseer.cli._dispatch import task_option
from overseer.cli._output import dry_run_option, format_option, print_result
from overseer.cli._target import targeting
from overseer.delegation.steps import cancel
from overseer.permissions import require


@click.command()
@task_option
@dry_run_option
@format_option()
def command(task: str, dry_run: bool, output: str) -> None:
    """Give a task up: end its coworker, mark it cancelled, and keep its files."""
    require("cancel")
    with targeting(task) as target:
        result = cancel(target.settings(), target.task, dry_run=dry_run)
    print_result(target.document(result), target.qualified(result).message, output)
