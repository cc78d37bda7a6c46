import click

from lab import membership
from overseer.cli._output import acting, current_root
from overseer.cli._steps import offline_option, print_dispatch, task_argument, wait_option
from overseer.cli._target import targeting
from overseer.delegation.steps import work_on


@click.command("work-on")
@task_argument()
@click.option("--bootstrap", metavar="PROJECT", help="In a lab: prepare this project, named by id or path, in place.")
@offline_option
@wait_option
@acting("work-on")
def command(task: str, bootstrap: str | None, offline: bool, wait: bool, dry_run: bool, output: str) -> None:
    """Give a task a worktree, and launch its first role there. A second run launches nothing."""
    with targeting(task) as target:
        if not dry_run:
            membership.adopt(current_root(), target.root, target.project)
        report = work_on(target.settings(), target.task, bootstrap, wait=wait, dry_run=dry_run, offline=offline)
    print_dispatch(target, report, output)
