from datetime import datetime

import click

from lab.text import short_hashes
from lab.work.flags import counts_in_words
from overseer.autopilot.why import why
from overseer.cli._output import current_root, format_option, print_json, say
from overseer.cli._target import Target, targeting
from overseer.plans import reviewing
from overseer.plans.locating import locate_plan
from overseer.plans.showing import live_status, tree_lines

_WORDS = {
    "captain": "the Captain",
    "overseer": "the overseer",
    "forge": "the forge",
    "time": "a timer",
    "agent": "an agent",
}


@click.command()
@click.argument("task")
@format_option()
def command(task: str, output: str) -> None:
    """Say where a task or a plan stands, and what has happened to it."""
    plan, status = locate_plan(current_root(), task), None
    if plan:
        target = Target(plan[0])
        status = live_status(target.settings(), plan[1])
        found = reviewing.why(plan[0], plan[1], status)
    else:
        with targeting(task) as target:
            found = target.qualified(why(target.settings(), target.task))
    if output == "json":
        print_json(target.document(found) | ({"tasks": status.tasks, "parts": status.parts} if status else {}))
        return
    driver = ", under the autopilot" if found.autopilot else ""
    lines = [
        f"{target.name(found.task)}: {found.title}",
        f"{found.phase.replace('_', ' ').capitalize()}{driver}. {found.reason}",
    ]
    if found.waits_for != "nothing" and (found.until or "the Captain" not in found.reason):
        until = f", until {_local(found.until)}" if found.until else ""
        lines.append(f"It waits for {_WORDS.get(found.waits_for, f'a {found.waits_for}')}{until}.")
    lines += [f"Flagged {flag}." for flag in found.flags]
    lines += [f"Tests: {counts_in_words(found.tests, found.base_tests)}."] if found.tests else []
    lines += found.messages
    lines += [f"Next: {found.next}"] if found.next else []
    lines += ["", *tree_lines(status, reasons=True)] if status and status.tasks else []
    lines += ["", *(f"  {_local(each.at)}  {each.event}" for each in found.timeline)] if found.timeline else []
    say(short_hashes("\n".join(lines)))


def _local(stamp: str) -> str:
    return datetime.fromisoformat(stamp).astimezone().strftime("%a %H:%M:%S")
