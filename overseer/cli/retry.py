import click

from overseer.cli._output import acting
from overseer.cli._steps import print_dispatch, task_argument, wait_option
from overseer.cli._target import targeting
from overseer.delegation.steps import retry


@click.command()
@task_argument()
@wait_option
@acting("retry")
def command(task: str, wait: bool, dry_run: bool, output: str) -> None:
    """Give a failed task one more attempt, also past its limit. Only the Captain can."""
    with targeting(task) as target:
        report = retry(target.settings(), target.task, wait=wait, dry_run=dry_run)
    print_dispatch(target, report, output)
