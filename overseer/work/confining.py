"""Where a task's coworkers and checks are confined, and starting a check there. The caller holds the task's work."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from lab import jobs
from lab.plans import plan_of
from lab.plans.parts import load_order, part_of
from lab.sandbox import layout, syncing, variables
from lab.settings import Settings
from lab.system.environment import caller_environment
from lab.work import Work
from lab.work.errands import errand_of
from lab.work.flags import Flag
from lab.work.notes import add_flags
from lab.work.secrets import known_secrets


def workplace(root: Path, work: Work) -> layout.Workplace:
    errand = None if work.branch else errand_of(root, work)
    if errand:
        return layout.Workplace(work.worktree, tuple(work.worktree / name for name in errand.projects or [""]))
    if not work.base:
        return layout.Workplace(work.worktree, ())
    plan = plan_of(root, work.task)
    order = load_order(root, plan) if plan else None
    followed = (Path(each.checkout) for each in (order.elsewhere if order else ()) if os.path.isabs(each.checkout))
    reads, part = (jobs.jobs_dir(root, work.key), *followed), part_of(root, work)
    return layout.Workplace(work.worktree, (work.worktree,), work.base, reads, trunk=str(part.base) if part else "")


def start_check(
    settings: Settings,
    work: Work,
    name: str,
    commands: Sequence[Sequence[str]],
    event: str = "",
    place: layout.Workplace | None = None,
    runner: jobs.Runner | None = None,
) -> jobs.Job:
    """Start `setup` or `verify`, which run what an agent has written. With an `event`, it is a task's."""
    root, env, place = settings.root, caller_environment(), place or workplace(settings.root, work)
    job = root, work.key, name, commands, place.folder, settings.config.work.command_timeout
    start = partial(jobs.start, *job, event=event, secrets=known_secrets(settings), runner=runner)
    if layout.is_used(settings):
        return start(sandbox=layout.confined(settings, place, env))
    for tree in place.checkouts:
        syncing.release(tree)
    if event:
        add_flags(root, work.task, Flag("unconfined", None, f"`{event.split()[0]}` ran outside the sandbox"))
    return start(
        env=variables.without_logins(settings, env), withheld=variables.withheld(settings, env, confined=False)
    )
