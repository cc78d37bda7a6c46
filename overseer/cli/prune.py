import sys
from contextlib import suppress
from dataclasses import replace

import click

from lab.errors import OverseerError, describe
from lab.settings import load_settings
from lab.text import count
from lab.usage.expiry import expire_logs
from overseer import pruning
from overseer.addressing import qualify
from overseer.cli._output import (
    acting,
    confirm,
    print_status,
    yes_option,
)
from overseer.cli._steps import task_argument
from overseer.cli._target import Target, everywhere, own_changes, targeting
from overseer.problems import noting
from overseer.pruning import trash
from overseer.pruning.verdict import Reason, Verdict
from overseer.work import find_work

_WORDS = {"prunable": "would remove", "pruned": "removed", "kept": "kept"}


@click.command()
@task_argument(required=False)
@yes_option
@acting("prune")
def command(task: str | None, yes: bool, dry_run: bool, output: str) -> None:
    """Remove the worktrees, windows and branches of finished tasks, if nothing would be lost.

    In a lab, it covers each project. With `work.keep_logs_days`, it also deletes the logs of older work.
    """
    problems: list[str] = []
    if task is None:
        found = _plan_everywhere(problems)
    else:
        with targeting(task) as target:
            found = [(target, each) for each in pruning.plan(target.root, find_work(target.root, target.task))]
    going = [target.name(each.task) for target, each in found if each.status == "prunable"]
    if going and not dry_run:
        confirm(f"Remove {count(len(going), 'worktree')} with branch and windows ({', '.join(going)})?", yes)
        with own_changes() as touched:
            found = [(target, _prune(target, each) if each.status == "prunable" else each) for target, each in found]
            touched += [target._replace(task=each.task) for target, each in found if each.status == "pruned"]

    expired = _expire_logs(dry_run, problems) if task is None else []
    verdicts = [each for _, each in found]
    refused = bool(problems) or any(each.status == "kept" and (task or not each.in_use) for each in verdicts)
    if refused and all(each.status == "kept" for each in verdicts):
        status = "blocked"
    else:
        status = "dry_run" if dry_run else "partial" if refused else "done"
    lines = [*(_describe(target, each) for target, each in found), *(f"Could not look: {why}" for why in problems)]
    if expired:
        lines.append(f"{'Would delete' if dry_run else 'Deleted'} the old logs of {count(len(expired), 'task')}.")
    message = "\n".join(lines) or "There is no worktree to prune."
    worktrees = [target.document(each) for target, each in found]
    print_status(status, message, output, worktrees=worktrees, expired=expired, problems=problems)
    sys.exit(refused)


def _plan_everywhere(problems: list[str]) -> list[tuple[Target, Verdict]]:
    targets, missing = everywhere()
    problems += missing
    found = []
    for target in targets:
        with noting(problems, f"{target.project or target.root.name}: ", reraise=len(targets) == 1):
            found += [(target, each) for each in pruning.plan(target.root)]
    return found


def _expire_logs(dry_run: bool, problems: list[str]) -> list[str]:
    """Empty each project's old trash, apply its `work.keep_logs_days`, and return the tasks whose logs go."""
    expired: list[str] = []
    for target in everywhere()[0]:
        days = None
        if not dry_run:
            trash.expire(target.root)
        with suppress(OverseerError, OSError):  # Broken settings ask for no deletion.
            days = load_settings(target.root).config.work.keep_logs_days
        with noting(problems, f"{target.project or target.root.name}: "):
            expired += [] if days is None else map(target.name, expire_logs(target.root, days, dry_run))
    return expired


def _prune(target: Target, verdict: Verdict) -> Verdict:
    try:
        return pruning.prune(target.root, verdict.task)
    except (OverseerError, OSError) as error:
        return replace(verdict, status="kept", reasons=(Reason("failed", describe(error)),))


def _describe(target: Target, verdict: Verdict) -> str:
    branch = f" and the branch {verdict.branch}" if verdict.branch else ""
    heading = f"{target.name(verdict.task)}: {_WORDS[verdict.status]} {verdict.worktree}{branch}"
    return "\n  - ".join(
        [heading, *(qualify(reason.message, target.project) for reason in verdict.reasons), *verdict.notes]
    )
