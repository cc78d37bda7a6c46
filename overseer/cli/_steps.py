"""What the commands that take one step of a task share."""

import sys
from typing import TYPE_CHECKING

import click

from lab.text import short_hashes
from overseer.cli._output import print_result
from overseer.cli._target import Target

if TYPE_CHECKING:
    from overseer.delegation.dispatching import Dispatch
    from overseer.shipping.results import Result

task_option = click.option(
    "--task", required=True, metavar="ID", help="The task: a unique part of its id, or PROJECT/ID in a lab."
)
wait_option = click.option(
    "--wait/--no-wait", default=True, help="Whether to wait for long commands, which run detached."
)
offline_option = click.option(
    "--offline", is_flag=True, help="Do not ask the remote: start from the copy of the base that is here."
)


def print_dispatch(target: Target, report: "Dispatch", output: str) -> None:
    report = target.qualified(report)
    facts = {
        "Assignment": f"{target.name(report.assignment)}, {report.progress.replace('_', ' ')}",
        "Worktree": report.worktree,
        "Branch": report.branch,
        "Base": report.base and report.base + (f" at {report.base_commit[:12]}" if report.base_commit else ""),
        "Profile": report.profile and report.profile + (f" ({report.profile_reason})" if report.profile_reason else ""),
        "Pane": report.pane and f"{report.pane} in the session {report.workspace}",
    }
    lines = [f"{target.name(report.task)}: {report.status.replace('_', ' ')}. {report.message}".rstrip()]
    lines += [f"  {name:<11}{value}" for name, value in facts.items() if value]
    print_result(target.document(report), "\n".join(lines), output)
    sys.exit(not report.ok)


def print_shipping(target: Target, report: "Result", output: str, wait: bool = True) -> None:
    report = target.qualified(report)
    url = report.url if report.status == "published" else None
    lines = short_hashes(report.message), url, report.next and f"Next: {report.next}"
    print_result(target.document(report), "\n".join(filter(None, lines)), output)
    sys.exit(report.status in ("blocked", "rework") or (wait and report.status == "waiting"))
