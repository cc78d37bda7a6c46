"""`overseer cost`."""

import sys
import time
from dataclasses import asdict

import click

from lab.usage import Total, dollars, total
from overseer.cli._duration import duration
from overseer.cli._output import Cell, format_option, print_json, print_table, say, warn
from overseer.cli._target import project_argument, root_of
from overseer.costs import KEYS, Outcome, Report, cost_report

SCHEMA = "overseer.cost/v1"
_NOTE = (
    "These are list prices, not your bill: a subscription or a discount changes what you pay, "
    "and harnesses leave out some small calls, such as for titles."
)


@click.command()
@project_argument
@click.option("--by", type=click.Choice(KEYS, case_sensitive=False), default="task", help="What to group by.")
@click.option("--since", "seconds", metavar="TIME", callback=duration, help="Only the last TIME, such as 12h or 7d.")
@format_option()
def command(project: str | None, by: str, seconds: float | None, output: str) -> None:
    """Show what the agents' model calls cost, at list prices. In a lab, for every project.

    By role or profile, it also shows how often tasks passed first time, and what a merged task cost.
    """
    since = time.time() - seconds if seconds else 0
    report = cost_report(root_of(project), by, since)
    groups = sorted((key, total(spends)) for key, spends in report.spends.items())
    if by != "day":
        groups.sort(key=lambda group: -group[1].usd)
    warn(*report.warnings)
    if output == "json":
        print_json(
            {
                "schema": SCHEMA,
                "by": by,
                "since": since or None,
                "total": report.total,
                "groups": [{"key": key, **asdict(sums)} for key, sums in groups],
                **({"outcomes": report.outcomes} if by in ("role", "profile") else {}),
                "budgets": report.budgets,
                "unpriced_models": report.unpriced_models,
                "skipped": report.skipped,
                "unread": report.unread,
                "warnings": report.warnings,
                "note": _NOTE,
            }
        )
    else:
        _print(report, by, groups)
    sys.exit(bool(report.unread))


def _print(report: Report, by: str, groups: list[tuple[str, Total]]) -> None:
    if groups:
        rows = [[key, *_cells(sums)] for key, sums in groups]
        rows.append([(cell, "bold") for cell in ("Total", *_cells(report.total))])
        print_table((by.capitalize(), "Cost", "Calls", "Input", "Output", "Cache read", "Cache write"), rows)
    else:
        say("No model calls are recorded.")
    if report.outcomes:
        say("")
        print_table(("Role", "First profile", "Passed first time", "Merged", "Cost of one"), map(_row, report.outcomes))
    for budget in report.budgets:
        owner = "The lab" if budget.scope == "lab" else budget.root.name
        say(f"\n{owner} {budget.used_words}{': 80% or more' if budget.low else ''}.")
    if groups:
        say(f"\n{_NOTE}")
    if report.unpriced_models:
        say(f"No price is known for {', '.join(report.unpriced_models)}. Give one under `prices` in your settings.")
        say("No budget can count those calls.")


def _cells(sums: Total) -> list[Cell]:
    counts = sums.calls, sums.input, sums.output, sums.cache_read, sums.cache_write
    return [str(sums), *(f"{number:,}" for number in counts)]


def _row(outcome: Outcome) -> list[Cell]:
    passed = f"{outcome.passed_first_time} of {outcome.tasks} ({outcome.first_time_share:.0%})"
    each = outcome.usd_per_merged_task
    cost = dollars(each) if each is not None else "unknown" if outcome.merged else None
    return [outcome.role, outcome.profile, passed, outcome.merged, cost]
