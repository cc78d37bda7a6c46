import click

from overseer.cli._dispatch import print_dispatch, task_option, wait_option
from overseer.cli._output import dry_run_option, format_option
from overseer.cli._target import targeting
from overseer.delegation.steps import retry
from overseer.permissions import require


@click.command()
@task_option
@wait_option
@dry_run_option
@format_option()
def command(task: str, wait: bool, dry_run: bool, output: str) -> None:
    """Give a failed task one more attempt, also past its limit. Only the Captain can."""
    require("retry")
    with targeting(task) as target:
        report = retry(target.settings(), target.task, wait=wait, dry_run=dry_run)
    print_dispatch(report, output, target)
