import click

from overseer.cli._dispatch import current_settings, print_dispatch, task_option, wait_option
from overseer.cli._output import dry_run_option, format_option
from overseer.delegation.steps import retry


@click.command()
@task_option
@wait_option
@dry_run_option
@format_option()
def command(task: str, wait: bool, dry_run: bool, output: str) -> None:
    """Give a failed task one more attempt, also past its limit. Only the Captain can."""
    print_dispatch(retry(current_settings(), task, wait=wait, dry_run=dry_run), output)
