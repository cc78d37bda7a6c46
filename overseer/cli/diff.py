import os
import signal
import subprocess
import sys
from dataclasses import asdict

import click

from lab.git import REPOSITORY_VARIABLES
from lab.text import one_line
from overseer import changes
from overseer.cli._output import format_option, print_json
from overseer.cli._target import targeting
from overseer.delegation import find_work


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
    with targeting(task) as target:
        root, work = target.root, find_work(target.root, target.task, "overseer run {}")
        change = changes.change_of(target.settings(), work)
        change = changes.since_review(root, work, change) if since_review else change
    if output == "json":
        files = changes.changed_files(root, change, *paths)
        patch = None if stat else changes.patch(root, change, *paths)
        print_json(target.document(asdict(change) | {"files": files, "patch": patch}))
        return
    argv = ["git", "-C", str(root), "diff", *["--stat"] * stat, change.base, change.head, "--", *paths]
    env = {name: value for name, value in os.environ.items() if name not in REPOSITORY_VARIABLES}
    # The pager owns the terminal, and Ctrl-C is one of its keys. A handler, unlike SIG_IGN, is not inherited.
    signal.signal(signal.SIGINT, lambda *_: None)
    status = subprocess.call(argv, env=env)
    if sys.stderr.isatty():
        click.echo(one_line(f"{target.name(change.task)} at {change.head[:12]}: {change.title}", 200), err=True)
    sys.exit(status not in (0, -signal.SIGPIPE, -signal.SIGINT))
