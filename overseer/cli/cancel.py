import click

from overseer.cli._output import acting, current_root, print_result
from overseer.cli._steps import task_argument
from overseer.cli._target import targeting
from overseer.delegation.steps import cancel
from overseer.plans.locating import locate_plan


@click.command()
@task_argument()
@acting("cancel")
def command(task: str, dry_run: bool, output: str) -> None:
    """Give a task or a plan up: end its agents, mark it cancelled, and keep its files."""
    if locate_plan(current_root(), task.rpartition("/")[2]):
        from overseer.cli import plan

        click.get_current_context().invoke(plan.cancel, plan_id=task, dry_run=dry_run, output=output)
        return
    with targeting(task) as target:
        result = cancel(target.settings(), target.task, dry_run=dry_run)
    print_result(target.document(result), target.qualified(result).message, output)
