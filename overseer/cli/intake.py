import sys

import click

from lab.text import count
from overseer.cli._output import acting, current_root, print_json, print_table, say
from overseer.cli._target import Target
from overseer.routines.intake import take_in


@click.command()
@acting("intake")
def command(dry_run: bool, output: str) -> None:
    """Turn the forge's labelled issues into draft tasks, once each.

    Their text is outside input, so each starts only after the Captain's `overseer task approve`.
    """
    taken = take_in(Target(current_root()).settings(), dry_run)
    new = [each for each in taken if each.status in ("created", "dry_run")]
    failed = [each for each in taken if each.status == "failed"]
    if output == "json":
        status = "partial" if failed else "dry_run" if dry_run else "done"
        print_json({"status": status, "issues": taken, "count": len(new)})
    else:
        if new:
            print_table(("Issue", "Task", "Title"), ((f"#{each.number}", each.task, each.title) for each in new))
        for each in failed:
            say(f"#{each.number} was not taken in: {each.message}")
        known = len(taken) - len(new) - len(failed)
        say(f"{'Would create' if dry_run else 'Created'} {count(len(new), 'draft')}; {known} already taken in.")
        if new and not dry_run:
            say("Read and release each with `overseer task approve ID`.")
    sys.exit(bool(failed))
