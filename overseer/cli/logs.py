import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

import click

from lab.errors import OverseerError
from lab.work import load_work
from observe.logs import Entry, as_lines, read_page
from overseer.cli._output import current_root, format_option, print_json
from overseer.cli._target import targeting
from overseer.plans.locating import locate_plan, tasks_of_plan
from overseer.work import named_task

_STYLES = {"heading": "1;36", "told": "2", "command": "1", "report": "33"}
_FOLLOW_SECONDS = 0.3

_Tasks = Callable[[], tuple[list[tuple[str, Path, str]], bool]]
"""List what to put before each task's headings, its root and its id; and say whether more tasks may come."""


@click.command()
@click.argument("task")
@click.option("--follow", "-f", is_flag=True, help="Keep printing until the work has ended, or Ctrl-C.")
@click.option("--role", default="", help="Only the agents in this role, such as worker or reviewer.")
@format_option()
def command(task: str, follow: bool, role: str, output: str) -> None:
    """Read what the agents of a task or a plan said and ran, and what its checks printed."""
    if follow and output == "json":
        raise click.UsageError("Give only one of --follow and --format json.")
    pages = _pages(_tasks(task, role.lower()), role.lower(), follow)
    if output == "json":
        entries = [{"task": name, **vars(each)} for _, name, page in pages for each in page]
        print_json({"entries": entries})
        return
    last, styles = ("", ""), _STYLES if sys.stdout.isatty() else {}
    with suppress(KeyboardInterrupt):
        for prefix, _, page in pages:
            lines = list(as_lines(page, last[1] if last[0] == prefix else "", prefix))[last == ("", "") :]
            click.echo(
                "\n".join(f"\x1b[{styles[kind]}m{line}\x1b[0m" if kind in styles else line for kind, line in lines)
            )
            last = prefix, page[-1].source
    if last == ("", ""):
        click.echo(f"Nothing is on record{f' for a {role}' if role else ''} yet, or its logs have expired.", err=True)


def _tasks(name: str, role: str) -> _Tasks:
    if found := locate_plan(current_root(), name):
        return lambda: tasks_of_plan(found[0], found[1].id)
    with targeting(name) as target:
        work = load_work(target.root, target.task)
        task = work.task if work else named_task(target.root, target.task).id
    if work and role and role not in (roles := {*work.roles, *(each.role for each in work.assignments)}):
        raise OverseerError(f"{task} has no role '{role}'", f"Choose from: {', '.join(sorted(roles))}")
    return lambda: ([("", target.root, task)], False)


def _pages(tasks: _Tasks, role: str, follow: bool) -> Iterator[tuple[str, str, list[Entry]]]:
    seen: dict[tuple[Path, str], dict[str, int]] = {}
    while True:
        listed, goes_on = tasks()
        for prefix, root, task in listed:
            while True:
                page = read_page(root, task, seen.get((root, task), {}), role, live_panes=not follow)
                seen[root, task] = page.seen
                if page.entries:
                    yield prefix, task, page.entries
                if not page.has_more:
                    break
            goes_on |= not page.is_over
        if not (follow and goes_on):
            return
        time.sleep(_FOLLOW_SECONDS)
