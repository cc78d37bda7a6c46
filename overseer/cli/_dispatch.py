"""What the commands that launch a coworker share."""

import sys
from typing import TYPE_CHECKING

import click

from lab.settings import Settings
from overseer.cli._output import current_root, print_json, say
from overseer.cli._target import Target

if TYPE_CHECKING:
    from overseer.delegation.dispatching import Dispatch

task_option = click.option(
    "--task", required=True, metavar="ID", help="The task: a unique part of its id, or PROJECT/ID in a lab."
)
wait_option = click.option(
    "--wait/--no-wait", default=True, help="Whether to wait for long commands, which run detached."
)
offline_option = click.option(
    "--offline", is_flag=True, help="Do not ask the remote: start from the copy of the base that is here."
)


def current_settings() -> Settings:
    return Target(current_root()).settings()


def print_dispatch(report: "Dispatch", output: str, target: Target | None = None) -> None:
    target = target or Target(current_root())
    report = target.qualified(report)
    if output == "json":
        print_json(target.document(report))
    else:
        lines = {
            "Assignment": f"{target.name(report.assignment)}, {report.progress.replace('_', ' ')}",
            "Worktree": report.worktree,
            "Branch": report.branch,
            "Base": report.base and report.base + (f" at {report.base_commit[:12]}" if report.base_commit else ""),
            "Profile": report.profile
            and report.profile + (f" ({report.profile_reason})" if report.profile_reason else ""),
            "Pane": report.pane and f"{report.pane} in the session {report.workspace}",
        }
        say(f"{target.name(report.task)}: {report.status.replace('_', ' ')}. {report.message}".rstrip())
        say("\n".join(f"  {name:<11}{value}" for name, value in lines.items() if value))
    sys.exit(not report.ok)
