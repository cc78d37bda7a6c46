import click

from overseer.cli._dispatch import task_option
from overseer.cli._output import dry_run_option, format_option
from overseer.cli._shipping import print_shipping
from overseer.cli._target import targeting
from overseer.permissions import require
from overseer.shipping.publishing import publish


@click.command()
@task_option
@dry_run_option
@format_option()
def command(task: str, dry_run: bool, output: str) -> None:
    """Push a task's branch, and open or update its draft pull request."""
    require("publish")
    with targeting(task) as target:
        report = publish(target.settings(), target.task, dry_run=dry_run)
    print_shipping(report, output, target=target)
