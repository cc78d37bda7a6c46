"""Where a task's coworkers and checks are confined, and starting a check there. The caller holds the task's work."""

import os
from collections.abc import Sequence
from pathlib import Path

from lab import jobs
from lab.plans import plan_of
from lab.plans.parts import load_order
from lab.sandbox import layout, syncing, variables
from lab.settings import Settings
from lab.system.environment import caller_environment
from lab.work import Work
from lab.work.errands import errand_of
from lab.work.flags import Flag
from lab.work.notes import add_flags


def workplace(root: Path, work: Work) -> layout.Workplace:
    errand = None if work.branch else errand_of(root, work)
    if errand:
        return layout.Workplace(work.worktree, tuple(work.worktree / name for name in errand.projects or [""]))
    if not work.base:
        return layout.Workplace(work.worktree, ())
    plan = plan_of(root, work.task)
    order = load_order(root, plan) if plan else None
    followed = (Path(each.checkout) for each in (order.elsewhere if order else ()) if os.path.isabs(each.checkout))
    return layout.Workplace(work.worktree, (work.worktree,), work.base, (jobs.jobs_dir(root, work.key), *followed))


def start_check(
    settings: Settings, work: Work, name: str, commands: Sequence[Sequence[str]], event: str = ""
) -> jobs.Job:
    """Start `setup` or `verify`, which run what an agent has written. With an `event`, it is a task's."""
    root, env = settings.root, caller_environment()
    job = root, work.key, name, commands, work.worktree, settings.config.work.command_timeout
    if layout.is_used(settings):
        return jobs.start(*job, event=event, sandbox=layout.confined(settings, workplace(root, work), env))
    syncing.release(work.worktree)
    if event:
        add_flags(root, work.task, Flag("unconfined", None, f"`{event.split()[0]}` ran outside the sandbox"))
    withheld = variables.withheld(settings, env, confined=False)
    return jobs.start(*job, variables.without_logins(settings, env), event, withheld=withheld)
