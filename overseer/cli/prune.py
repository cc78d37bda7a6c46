import sys

import click

from lab.text import count
from overseer import pruning
from overseer.cli._output import confirm, current_root, dry_run_option, format_option, print_json, say, yes_option
from overseer.delegation import find_work, refuse_coworkers
from overseer.pruning.verdict import Verdict

_WORDS = {"prunable": "would remove", "pruned": "removed", "kept": "kept"}


@click.command()
@click.option("--task", metavar="TASK", help="Only this task's worktree.")
@yes_option
@dry_run_option
@format_option()
def command(task: str | None, yes: bool, dry_run: bool, output: str) -> None:
    """Remove the worktrees, windows and branches of finished tasks, if nothing would be lost."""
    refuse_coworkers("prune")
    root = current_root()
    verdicts = pruning.plan(root, None if task is None else find_work(root, task))
    if not dry_run and (going := [each.task for each in verdicts if each.status == "prunable"]):
        confirm(f"Remove {count(len(going), 'worktree')} with branch and windows ({', '.join(going)})?", yes)
        verdicts = [pruning.prune(root, each.task) if each.task in going else each for each in verdicts]

    refused = any(each.status == "kept" and (task or not each.in_use) for each in verdicts)
    if refused and all(each.status == "kept" for each in verdicts):
        status = "blocked"
    else:
        status = "dry_run" if dry_run else "partial" if refused else "done"
    message = "\n".join(map(_told, verdicts)) or "There is no worktree to prune."
    if output == "json":
        print_json({"status": status, "worktrees": verdicts, "message": message})
    else:
        say(message)
    sys.exit(refused)


def _told(verdict: Verdict) -> str:
    branch = f" and the branch {verdict.branch}" if verdict.branch else ""
    heading = f"{verdict.task}: {_WORDS[verdict.status]} {verdict.worktree}{branch}"
    return "\n  - ".join([heading, *(reason.message for reason in verdict.reasons)])
