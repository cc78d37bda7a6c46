"""What the commands that take one step of a task share."""

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

import click

from lab.text import short_hashes
from overseer.cli._output import Command, print_result
from overseer.cli._target import Target

if TYPE_CHECKING:
    from overseer.delegation.dispatching import Dispatch
    from overseer.shipping.results import Result

_OPTION = "--task"


def task_argument(required: bool = True) -> Callable[[Command], Command]:
    """Add the argument TASK, which may also be given as `--task TASK`."""

    def keep(ctx: click.Context, _: click.Parameter, value: str | None) -> None:
        ctx.meta[_OPTION] = value

    def choose(ctx: click.Context, _: click.Parameter, value: str | None) -> str | None:
        given = [each for each in (value, ctx.meta.get(_OPTION)) if each is not None]
        if not ctx.resilient_parsing and (len(given) > 1 or (required and not given)):
            raise click.UsageError("Name one task, by a unique part of its id, or as PROJECT/ID in a lab.", ctx)
        return next(iter(given), None)

    option = click.option(_OPTION, "_task", hidden=True, expose_value=False, is_eager=True, callback=keep)
    argument = click.argument("task", required=False, metavar="TASK" if required else "[TASK]", callback=choose)
    return lambda function: argument(option(function))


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
