import click

from overseer.cli._dispatch import task_option, wait_option
from overseer.cli._output import dry_run_option, format_option
from overseer.cli._shipping import print_shipping
from overseer.cli._target import targeting
from overseer.permissions import require
from overseer.shipping.merging import merge


@click.command()
@task_option
@wait_option
@dry_run_option
@format_option()
def command(task: str, wait: bool, dry_run: bool, output: str) -> None:
    """Merge a task if its gate is open; else ask for approval, or plan its rework."""
    require("merge")
    with targeting(task) as target:
        report = merge(target.settings(), target.task, wait=wait, dry_run=dry_run)
    print_shipping(report, output, target=target)
