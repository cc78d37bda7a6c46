import click

from overseer.cli._output import acting
from overseer.cli._steps import print_shipping, task_argument
from overseer.cli._target import targeting
from overseer.shipping.publishing import publish


@click.command()
@task_argument()
@acting("publish")
def command(task: str, dry_run: bool, output: str) -> None:
    """Push a task's branch, and open or update its draft pull request."""
    with targeting(task) as target:
        report = publish(target.settings(), target.task, dry_run=dry_run)
    print_shipping(target, report, output)
