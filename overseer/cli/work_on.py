import click

from overseer.cli._dispatch import current_settings, print_dispatch, task_option, wait_option
from overseer.cli._output import dry_run_option, format_option
from overseer.delegation.steps import work_on


@click.command("work-on")
@task_option
@click.option("--bootstrap", metavar="PROJECT", help="In a lab: prepare this project, named by id or path, in place.")
@wait_option
@dry_run_option
@format_option()
def command(task: str, bootstrap: str | None, wait: bool, dry_run: bool, output: str) -> None:
    """Give a task a worktree, and launch its first role there. A second run launches nothing."""
    print_dispatch(work_on(current_settings(), task, bootstrap, wait=wait, dry_run=dry_run), output)
