import click

from overseer.cli._output import acting
from overseer.cli._steps import print_shipping, task_argument, wait_option
from overseer.cli._target import targeting
from overseer.shipping.merging import merge


@click.command()
@task_argument()
@wait_option
@acting("merge")
def command(task: str, wait: bool, dry_run: bool, output: str) -> None:
    """Merge a task if its gate is open; else ask for approval, or plan its rework."""
    with targeting(task) as target:
        report = merge(target.settings(), target.task, wait=wait, dry_run=dry_run)
    print_shipping(target, report, output)
