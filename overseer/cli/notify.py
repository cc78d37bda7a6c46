"""`overseer notify`."""

import sys

import click

from lab.text import count
from overseer.cli._output import acting, current_root, print_json, print_table, say

_STYLES = {"sent": "green", "failed": "red", "dry_run": "dim"}


@click.group()
def command() -> None:
    """Try the channels by which notices reach you."""


@command.command()
@acting("notify test")
def test(dry_run: bool, output: str) -> None:
    """Send a test notice through each channel, also in quiet hours, and check that ntfy's replies are heard."""
    from overseer.notify.trial import try_channels

    trials = try_channels(current_root(), dry_run)
    failed = sum(trial.status == "failed" for trial in trials)
    status = "dry_run" if dry_run else "partial" if failed else "sent" if trials else "blocked"
    message = f"{'Would try' if dry_run else 'Tried'} {count(len(trials), 'channel')}"
    message += f"; {failed} failed." if failed else "." if trials else ": all are switched off under `notify`."
    if output == "json":
        print_json({"status": status, "channels": trials, "message": message})
    else:
        if trials:
            rows = [(each.channel, (each.status, _STYLES[each.status]), each.message) for each in trials]
            print_table(("Channel", "Status", "Note"), rows)
        say(f"\n{message}" if trials else message)
    sys.exit(status in ("partial", "blocked"))
