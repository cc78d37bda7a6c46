import click

from overseer.cli._output import acting, print_result
from overseer.cli._steps import task_option
from overseer.cli._target import targeting
from overseer.delegation.steps import cancel


@click.command()
@task_option
@acting("cancel")
def command(task: str, dry_run: bool, output: str) -> None:
    """Give a task up: end its coworker, mark it cancelled, and keep its files."""
    with targeting(task) as target:
        result = cancel(target.settings(), target.task, dry_run=dry_run)
    print_result(target.document(result), target.qualified(result).message, output)
