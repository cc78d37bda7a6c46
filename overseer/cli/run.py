from collections import defaultdict
from pathlib import Path

import click

from lab import membership
from lab.errors import OverseerError
from lab.runs import refuse_sandbox
from lab.tasks.task import Task
from lab.text import count
from lab.work.handovers import has_open_plans, open_handovers, set_halted
from lab.work.notes import load_notes
from overseer.cli._arming import arm_eyes
from overseer.cli._output import acting, current_root, print_status, warn
from overseer.cli._steps import offline_option
from overseer.cli._target import Target, everywhere, targeting
from overseer.permissions import require
from overseer.problems import noting
from overseer.work import handing, named_task, returning


@click.command()
@click.argument("tasks", nargs=-1, metavar="[TASK]...")
@click.option("--ready", is_flag=True, help="Every task that can start now; in a lab, in every project.")
@click.option("--release", is_flag=True, help="Take these tasks back. They then move only when told to.")
@click.option("--review", is_flag=True, help="You have finished it by hand: have it checked and reviewed.")
@offline_option
@acting()
def command(
    tasks: tuple[str, ...], ready: bool, release: bool, review: bool, offline: bool, dry_run: bool, output: str
) -> None:
    """Have agents take tasks from start to merge. It returns at once.

    Naming a task again tries afresh whatever had been given up on. With no TASK, all work that was handed over carries
    on, as after a reboot or `stop --all`.
    """
    if (release or review) and (ready or not tasks or (release and review)):
        raise click.UsageError("Give tasks with one of --release and --review, or give --ready.")
    require("take" if review else "run")
    here = current_root()
    chosen = choose(here, tasks, ready, release, dry_run)
    for target, found in chosen.items():
        for task in found if review else ():
            returning.check_for_review(target.settings(), task.id)
        if not release and any(load_notes(target.root, task.id).taken for task in found):
            require("take")
    bases = {} if release else _bases(chosen, offline, leave_out=not tasks)
    names = [target.name(task.id) for target, found in chosen.items() for task in found]
    listed = ", ".join(names)
    if dry_run:
        status, text = "dry_run", f"Would {'take back' if release else 'hand over'} {listed or 'no task'}."
    elif release:
        for target, found in chosen.items():
            for task in found:
                handing.release(target.root, task)
        status, text = "released", f"Took back {listed}. `overseer why {names[0]}` says what to run next."
    elif names:
        text = f"Running {count(len(names), 'task')}: {listed}. `overseer why {names[0]}` shows the progress."
        status, text = "running", " ".join([text, *hand_over(chosen, offline, review)])
    elif not ready:
        status, text = "running", " ".join(_carry_on())
    else:
        status, text = "running", "No task can start now. `overseer task list` shows what each waits for."
    for target, by_task in bases.items():
        named = ", ".join(dict.fromkeys(filter(None, by_task.values())))
        where = f" of {target.project}" if target.project else ""
        text += f"\nBase{where}: {named}{', from the copy that is here' * offline}" if named else ""
    entries = [
        {"task": task.id, "project": target.project or None, "base": bases.get(target, {}).get(task.id)}
        for target in chosen
        for task in chosen[target]
    ]
    print_status(status, text, output, tasks=entries)


def choose(
    here: Path, names: tuple[str, ...], ready: bool = False, release: bool = False, dry_run: bool = False
) -> dict[Target, list[Task]]:
    """Every named task is checked before any is handed over. With --ready, one project's trouble stops no other."""
    chosen: dict[Target, dict[str, Task]] = defaultdict(dict)

    def add(target: Target, task: Task) -> None:
        if not release:
            if not dry_run:
                membership.adopt(here, target.root, target.project)
            handing.check(target.settings(), task)
        chosen[target._replace(task="")][task.id] = task

    for name in names:
        with targeting(name) as target:
            add(target, named_task(target.root, target.task))
    if ready:
        targets, problems = everywhere()
        for target in targets:
            with noting(problems, target.prefix):
                for task in handing.ready(target.root):
                    add(target, task)
        if problems and not chosen:
            raise OverseerError(" ".join(problems))
        warn(*problems)
    return {target: list(found.values()) for target, found in chosen.items()}


def _bases(chosen: dict[Target, list[Task]], offline: bool, leave_out: bool) -> dict[Target, dict[str, str | None]]:
    """Find each task's base. With `leave_out`, a project with none leaves `chosen`, unless it is the last."""
    bases = {}
    for target in list(chosen):
        try:
            bases[target] = handing.bases(target.settings(), chosen[target], offline)
        except OverseerError as error:
            if not leave_out or len(chosen) == 1:
                raise
            del chosen[target]
            warn(f"{target.project}: {error}")
    return bases


def _carry_on() -> list[str]:
    refuse_sandbox()
    roots = [target.root for target in everywhere()[0]]
    for root in roots:
        set_halted(root, False)
    if not (busy := [root for root in roots if open_handovers(root) or has_open_plans(root)]):
        return ["Nothing is under way. Name a task, or give --ready."]
    return ["The work that is under way carries on.", *arm_eyes(busy, "nothing moves the work")]


def hand_over(chosen: dict[Target, list[Task]], offline: bool, review: bool = False) -> list[str]:
    """Hand the tasks over and arm the eyes. Return any further remarks for the caller."""
    refuse_sandbox()
    for target in everywhere()[0]:
        set_halted(target.root, False)
    for target, tasks in chosen.items():
        set_halted(target.root, False)
        for task in tasks:
            (returning.to_reviewer if review else returning.to_worker)(target.settings(), task.id)
        handing.hand_over(target.root, tasks, offline=offline)
    return arm_eyes((target.root for target in chosen), "the tasks are handed over, but nothing moves them")
