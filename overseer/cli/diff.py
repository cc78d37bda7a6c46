import os
import signal
import subprocess
import sys
from dataclasses import asdict

import click

from lab.errors import OverseerError
from lab.git import REPOSITORY_VARIABLES
from lab.plans import part_task
from lab.text import one_line
from overseer import changes
from overseer.cli._output import current_root, format_option, print_json, say
from overseer.cli._target import Target, targeting
from overseer.delegation import find_work
from overseer.plans.showing import locate_plan


@click.command()
@click.argument("task")
@click.argument("paths", nargs=-1, metavar="[PATH...]")
@click.option("--stat", is_flag=True, help="Only the files, with how much each has changed.")
@click.option("--since-review", is_flag=True, help="After rework: only what is new since you were last asked.")
@format_option()
def command(task: str, paths: tuple[str, ...], stat: bool, since_review: bool, output: str) -> None:
    """Show what a task or a plan changes, against its merge base, through git's pager.

    A PATH is from the project's top. For a merged task, it shows what was merged.
    """
    names = _parts_of(task)
    found = [_change(name, since_review) for name in names]
    if output == "json":
        documents = [_document(target, change, paths, stat) for target, change in found]
        print_json(documents[0] | ({"parts": documents} if names != [task] else {}))
        return
    # The pager owns the terminal, and Ctrl-C is one of its keys. A handler, unlike SIG_IGN, is not inherited.
    signal.signal(signal.SIGINT, lambda *_: None)
    shown = [_show(target, change, paths, stat, several=len(found) > 1) for target, change in found]
    sys.exit(not all(shown))


def _parts_of(name: str) -> list[str]:
    """A plan stands for its part in each project."""
    found = locate_plan(current_root(), name)
    if not found:
        return [name]
    plan = found[1]
    if not plan.draft:
        raise OverseerError(f"the plan {plan.id} has no branch yet", f"`overseer plan show {plan.id}` shows its text")
    return ["/".join(filter(None, (project, part_task(plan.id)))) for project in plan.draft.projects]


def _change(name: str, since_review: bool) -> tuple[Target, changes.Change]:
    with targeting(name) as target:
        root, work = target.root, find_work(target.root, target.task, "overseer run {}")
        change = changes.change_of(target.settings(), work)
        return target, changes.since_review(root, work, change) if since_review else change


def _document(target: Target, change: changes.Change, paths: tuple[str, ...], stat: bool) -> dict[str, object]:
    files = changes.changed_files(target.root, change, *paths)
    patch = None if stat else changes.patch(target.root, change, *paths)
    return target.document(asdict(change) | {"files": files, "patch": patch})


def _show(target: Target, change: changes.Change, paths: tuple[str, ...], stat: bool, several: bool) -> bool:
    heading = one_line(f"{target.name(change.task)} at {change.head[:12]}: {change.title}", 200)
    if several:
        say(heading)
    argv = ["git", "-C", str(target.root), "diff", *["--stat"] * stat, change.base, change.head, "--", *paths]
    env = {name: value for name, value in os.environ.items() if name not in REPOSITORY_VARIABLES}
    status = subprocess.call(argv, env=env)
    if sys.stderr.isatty() and not several:
        click.echo(heading, err=True)
    return status in (0, -signal.SIGPIPE, -signal.SIGINT)
