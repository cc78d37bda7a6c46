import click

from overseer.cli._dispatch import current_settings, task_option, wait_option
from overseer.cli._output import dry_run_option, format_option
from overseer.cli._shipping import print_shipping
from overseer.shipping.merging import merge


@click.command()
@task_option
@wait_option
@dry_run_option
@format_option()
def command(task: str, wait: bool, dry_run: bool, output: str) -> None:
    """Merge a task if its gate is open; else ask for approval, or plan its rework."""
    print_shipping(merge(current_settings(), task, wait=wait, dry_run=dry_run), output)
