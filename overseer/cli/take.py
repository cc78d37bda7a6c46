import click

from overseer.cli._output import acting, print_status
from overseer.cli._target import targeting
from overseer.delegation.taking import take


@click.command()
@click.argument("task")
@acting("take")
def command(task: str, dry_run: bool, output: str) -> None:
    """Stop a task's agent, and work in its worktree yourself.

    Afterwards `run TASK` gives it back to a worker, and `run TASK --review` has what you committed reviewed.
    """
    with targeting(task) as target:
        work = take(target.settings(), target.task, dry_run)
    name = target.name(work.task)
    lines = [
        f"{'Would give you' if dry_run else 'You have'} {name}, on the branch {work.branch}, in",
        f"  {work.worktree}",
        f"When you have committed, `overseer run {name} --review` has it reviewed.",
        f"`overseer run {name}` gives it back to a worker.",
    ]
    fields = {"task": work.task, "project": target.project or None, "worktree": work.worktree, "branch": work.branch}
    print_status("dry_run" if dry_run else "taken", "\n".join(lines), output, **fields)
