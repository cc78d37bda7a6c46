import click

from overseer.cli._output import acting
from overseer.cli._steps import print_shipping, task_argument, wait_option
from overseer.cli._target import targeting
from overseer.shipping.steps import Ruling, ship


@click.command()
@task_argument()
@click.option(
    "--outcome",
    type=click.Choice(["passed", "failed"], case_sensitive=False),
    help="The Captain's word on a step whose outcome is unknown. With `failed`, it runs again.",
)
@wait_option
@acting("ship")
def command(task: str, outcome: Ruling | None, wait: bool, dry_run: bool, output: str) -> None:
    """Run a merged task's remaining steps, save its record, and mark it done."""
    with targeting(task) as target:
        report = ship(target.settings(), target.task, outcome, wait=wait, dry_run=dry_run)
    print_shipping(target, report, output, wait)
