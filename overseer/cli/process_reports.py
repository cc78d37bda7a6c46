import sys
from contextlib import nullcontext

import click

from lab.errors import OverseerError, describe
from lab.text import one_line, short_hashes
from lab.work import REVIEWER
from overseer.cli._output import acting, print_result
from overseer.cli._steps import wait_option
from overseer.cli._target import Target, everywhere, own_changes
from overseer.delegation.processing import Outcome, process_reports


@click.command("process-reports")
@wait_option
@acting("process-reports")
def command(wait: bool, dry_run: bool, output: str) -> None:
    """Take coworkers' reports: end their runs, check each success, and say what comes next.

    In a lab, it takes those of each project too.
    """
    targets, problems = everywhere()
    outcomes = [(targets[0], _trouble(why)) for why in problems]
    for target in targets:
        try:
            taken = _take(target, wait, dry_run)
        except (OverseerError, OSError) as error:
            if len(targets) == 1:
                raise
            taken = [_trouble(describe(error))]
        outcomes += [(target, target.qualified(outcome)) for outcome in taken]
    troubled = any(outcome.status in ("unmatched", "error") for _, outcome in outcomes)
    status = "dry_run" if dry_run else "partial" if troubled else "done"
    text = "\n".join(_lines(target, outcome) for target, outcome in outcomes) or "No report is waiting."
    reports = [target.document(outcome) for target, outcome in outcomes]
    print_result({"status": status, "reports": reports, "count": len(reports)}, short_hashes(text), output)
    sys.exit(status == "partial")


def _take(target: Target, wait: bool, dry_run: bool) -> list[Outcome]:
    with nullcontext(list[Target]()) if target.project else own_changes() as touched:
        taken = process_reports(target.settings(), wait=wait, dry_run=dry_run)
        touched += [target._replace(task=outcome.task) for outcome in taken]
    return taken


def _trouble(why: str) -> Outcome:
    return Outcome("error", "", "", "", "", "", f"Some reports may be unread: {why}")


def _lines(target: Target, outcome: Outcome) -> str:
    said = outcome.result and f"It reported {outcome.result}: {one_line(outcome.summary, 500)}"
    notes = filter(None, (said, outcome.message, outcome.next and f"Next: {outcome.next}"))
    name = target.name(outcome.assignment or outcome.id).rstrip("/") or target.root.name
    verdict = outcome.status.replace("_", " ")
    if (outcome.status, outcome.result) == ("accepted", "error"):  # The report was accepted, and not the work.
        verdict = "rejected the work" if outcome.assignment.startswith(f"{REVIEWER}-") else "did not succeed"
    return "\n  ".join([f"{name}: {verdict}", *notes])
