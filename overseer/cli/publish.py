import click

from overseer.cli._dispatch import current_settings, task_option
from overseer.cli._output import dry_run_option, format_option
from overseer.cli._shipping import print_shipping
from overseer.shipping.publishing import publish


@click.command()
@task_option
@dry_run_option
@format_option()
def command(task: str, dry_run: bool, output: str) -> None:
    """Push a task's branch, and open or update its draft pull request."""
    print_shipping(publish(current_settings(), task, dry_run=dry_run), output)
