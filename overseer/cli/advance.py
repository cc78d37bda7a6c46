import sys

import click

from lab.callers import as_autopilot
from lab.logs import log_to_file
from lab.runs import refuse_sandbox
from lab.text import short_hashes
from lab.work import load_work
from lab.work.handovers import has_autopilot_work, set_halted
from lab.work.schedule import scheduled
from overseer.autopilot.advancing import Taken, advance, due
from overseer.cli._output import acting, print_result, warn
from overseer.cli._steps import task_argument
from overseer.cli._target import Target, everywhere, targeting
from overseer.eyes.arming import arm
from overseer.problems import noting
from overseer.starting.recovery import recover
from overseer.work import named_task


@click.command()
@task_argument(required=False)
@acting("advance")
def command(task: str | None, dry_run: bool, output: str) -> None:
    """Take the autopilot's steps that are due now. The eyes run this for you.

    It also takes the autopilot up again after `stop --all` or a reboot.
    """
    problems: list[str] = []
    if task:
        with targeting(task) as named:
            work = load_work(named.root, named.task)
            targets = [named._replace(task=work.task if work else named_task(named.root, named.task).id)]
    else:
        targets, problems = everywhere()
    steps, lines = [], []
    left = list(targets)
    while left:
        target, taken = left.pop(0), []
        with noting(problems, target.prefix):
            taken = due(target.settings(), target.task or None) if dry_run else _advance(target)
        if not dry_run and any(each.task.startswith("plan-") and not each.error for each in taken):
            left += [each for each in targets if each not in (target, *left)]  # A plan's home and parts take turns.
        steps += [target.document(each) for each in taken]
        lines += [
            f"{target.name(each.task)}: {each.step.replace('_', ' ')}. {each.error or each.reason}" for each in taken
        ]
    troubled = bool(problems) or any(step["error"] for step in steps)
    status = "dry_run" if dry_run else "partial" if troubled else "done"
    text = "\n".join([*lines, *problems]) or "Nothing is due. `overseer why TASK` says what a task waits for."
    print_result({"status": status, "steps": steps, "problems": problems, "message": text}, short_hashes(text), output)
    sys.exit(troubled)


def _has_work(target: Target) -> bool:
    settings = target.settings()
    return has_autopilot_work(settings) or bool(scheduled(settings))


def _advance(target: Target) -> list[Taken]:
    root = target.root
    if not _has_work(target):
        return []
    refuse_sandbox()
    recover({root: None}, warn)
    set_halted(root, False)
    log_to_file(root, "autopilot")
    with as_autopilot():
        taken = advance(root, target.task or None, ask_forge=True)
    arming = arm(root) if _has_work(target) else None
    if arming and arming.failed:
        warn(arming.message)
    return taken
