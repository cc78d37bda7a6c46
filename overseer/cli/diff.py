import signal
import sys
from dataclasses import asdict
from itertools import chain

import click

from lab.errors import OverseerError
from lab.plans import part_task
from lab.remote_roots import Elsewhere
from lab.text import one_line, revealed
from overseer import changes
from overseer.cli._hosts import paged_diff
from overseer.cli._output import current_root, format_option, print_json, say
from overseer.cli._paging import page
from overseer.cli._target import Target, targeting
from overseer.hosts.carrying import Trip
from overseer.hosts.fanning import Outcome
from overseer.plans.locating import locate_plan
from overseer.work import find_work


@click.command()
@click.argument("task")
@click.argument("paths", nargs=-1, metavar="[PATH...]")
@click.option("--stat", is_flag=True, help="Only the files, with how much each has changed.")
@click.option("--since-review", is_flag=True, help="After rework: only what is new since you were last asked.")
@format_option()
def command(task: str, paths: tuple[str, ...], stat: bool, since_review: bool, output: str) -> None:
    """Show what a task or a plan would change.

    It goes from the base's tip to what would land, through git's pager.
    A PATH is from the project's top. For a merged task, it shows what was merged.
    """
    names = _parts_of(task)
    found: list[tuple[Target, changes.Change] | Trip] = []
    for name in names:
        try:
            found.append(_change(name, since_review))
        except Elsewhere as place:
            if names == [task]:
                raise
            flags = [*["--stat"] * stat, *["--since-review"] * since_review, "--format", output]
            found.append(Trip(place.lab, place.host, ["diff", *flags, "--", name, *paths], capture=True))
    if output == "json":
        documents = [_fetched(each) if isinstance(each, Trip) else _document(*each, paths, stat) for each in found]
        print_json(documents[0] | ({"parts": documents} if names != [task] else {}))
        return
    # The pager owns the terminal, and Ctrl-C is one of its keys. A handler, unlike SIG_IGN, is not inherited.
    signal.signal(signal.SIGINT, lambda *_: None)
    shown = [
        _show_fetched(name, each) if isinstance(each, Trip) else _show(*each, paths, stat, several=len(found) > 1)
        for name, each in zip(names, found, strict=True)
    ]
    sys.exit(not all(shown))


def _parts_of(name: str) -> list[str]:
    """Return the tasks to diff: a plan's part in each project, or else `name` itself."""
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
        change = changes.since_review(root, work, change) if since_review else change
        changes.note_shown(root, work, change.head)
        return target, change


def _document(target: Target, change: changes.Change, paths: tuple[str, ...], stat: bool) -> dict[str, object]:
    files, text = [], []
    for patch in change.patches(target.root, paths):
        files.append(patch.file)
        text += [] if stat else patch.text
    return target.document(asdict(change) | {"files": files, "patch": None if stat else "\n".join(text)})


def _fetched(trip: Trip) -> dict[str, object]:
    code = trip.run()
    document = Outcome(code, *map("".join, trip.printed)).document(trip.host)
    if code or "head" not in document:
        raise OverseerError(f"{trip.host}: {document.get('message')}")
    return document


def _show_fetched(name: str, trip: Trip) -> bool:
    say(f"{name}, on {trip.host}")
    return paged_diff(trip) == 0


def _show(target: Target, change: changes.Change, paths: tuple[str, ...], stat: bool, several: bool) -> bool:
    heading = one_line(f"{target.name(change.task)} at {change.head[:12]}: {change.title}", 200)
    if several:
        say(heading)
    patches = change.patches(target.root, paths)
    flags = [f"! {one_line(str(flag))}" for flag in change.flags if flag.asks]
    lines = changes.as_stat(patches) if stat else (line for patch in patches for line in patch.text)
    page(map(revealed, chain(flags, lines)), target.root)
    if sys.stderr.isatty() and not several:
        click.echo(heading, err=True)
    return True
