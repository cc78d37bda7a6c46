import click

from overseer.cli._dispatch import current_settings, task_option
from overseer.cli._output import dry_run_option, format_option, print_result
from overseer.delegation.steps import cancel


@click.command()
@task_option
@dry_run_option
@format_option()
def command(task: str, dry_run: bool, output: str) -> None:
    """Give a task up: end its coworker, mark it cancelled, and keep its files."""
    result = cancel(current_settings(), task, dry_run=dry_run)
    print_result(result, result.message, output)
