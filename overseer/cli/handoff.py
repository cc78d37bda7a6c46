import click

from overseer.cli._output import acting
from overseer.cli._steps import print_dispatch, task_argument, wait_option
from overseer.cli._target import targeting
from overseer.delegation.steps import handoff
from overseer.permissions import require


@click.command()
@task_argument()
@click.option("--role", help="Send the task back to this role, for a new attempt.")
@click.option("--reason", default="", help="With --role: what the new attempt must do.")
@wait_option
@acting()
def command(task: str, role: str | None, reason: str, wait: bool, dry_run: bool, output: str) -> None:
    """Launch a task's next role, or send the task back for rework."""
    if bool(role) != bool(reason.strip()):
        raise click.UsageError("--role and --reason go together.")
    require("handoff")
    with targeting(task) as target:
        report = handoff(target.settings(), target.task, role, reason, wait=wait, dry_run=dry_run)
    print_dispatch(target, report, output)
