import sys

import click

from lab.text import one_line
from overseer.cli._dispatch import current_settings, wait_option
from overseer.cli._output import dry_run_option, format_option, print_result
from overseer.delegation.processing import Outcome, process_reports


@click.command("process-reports")
@wait_option
@dry_run_option
@format_option()
def command(wait: bool, dry_run: bool, output: str) -> None:
    """Take coworkers' reports: end their runs, check each success, and say what comes next."""
    outcomes = process_reports(current_settings(), wait=wait, dry_run=dry_run)
    troubled = any(outcome.status in ("unmatched", "error") for outcome in outcomes)
    status = "dry_run" if dry_run else "partial" if troubled else "done"
    text = "\n".join(map(_lines, outcomes)) or "No report is waiting."
    print_result({"status": status, "reports": outcomes, "count": len(outcomes)}, text, output)
    sys.exit(status == "partial")


def _lines(outcome: Outcome) -> str:
    said = outcome.result and f"It reported {outcome.result}: {one_line(outcome.summary, 500)}"
    notes = filter(None, (said, outcome.message, outcome.next and f"Next: {outcome.next}"))
    return "\n  ".join([f"{outcome.assignment or outcome.id}: {outcome.status.replace('_', ' ')}", *notes])
