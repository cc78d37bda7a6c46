"""`take`: the Captain takes a task's worktree over."""

from contextlib import suppress
from dataclasses import replace

from lab import jobs
from lab.errors import OverseerError
from lab.settings import Settings
from lab.tasks.changes import keep_tasks, set_status
from lab.tasks.task import Task
from lab.work import Work, hold_work, load_work
from lab.work.errands import load_errand
from lab.work.identity import identity_of
from lab.work.notes import change_notes
from overseer.landing.forge_steps import dequeue
from overseer.permissions import require
from overseer.work import Refusal, handing, named_task, worktree
from overseer.work.attempts import give_up
from overseer.work.base import starting_point
from overseer.work.beginning import begun
from overseer.work.reuse import retire_earlier_work


def take(settings: Settings, name: str, dry_run: bool) -> Work:
    """End the task's coworker and checks, and keep every agent out of its worktree, which is made if need be."""
    require("take")
    root, task = settings.root, named_task(settings.root, name)
    if dry_run:
        return _work_of(settings, task)
    retire_earlier_work(root, task)
    with hold_work(root, task.id):
        work = _work_of(settings, task)
        keep_tasks(root, [task])
        change_notes(root, task.id, taken=True)
        handing.release(root, task)
        dequeue(settings, work)
        work = give_up(root, work, "The Captain has taken the task over.")
        if task.status == "pending":
            set_status(root, task, "in-progress")
        work, checkout = worktree.check_out(settings, work)
        if checkout and not work.prepared:
            with suppress(OverseerError):  # Whatever is wrong with `setup` may be why it is taken over.
                if isinstance(setup := worktree.prepare(settings, work, again=False), jobs.Job):
                    jobs.wait(setup)
    if not work.worktree.is_dir():
        raise OverseerError(worktree.NOT_MADE, f"See `overseer logs {task.id}`")
    return work


def _work_of(settings: Settings, task: Task) -> Work:
    root, work = settings.root, load_work(settings.root, task.id)
    errand = load_errand(root, task.id)
    if work and work.is_plan:
        raise OverseerError(f"{task.id} is a plan", f"Take one of its tasks, or use `overseer plan try {task.id}`")
    if task.finished or (work and work.shipment.merged and not work.pruned):
        raise OverseerError(f"{task.id} is {task.status if task.finished else 'merged'}", "Make a new task")
    if (errand and not errand.ships) or (work and not work.branch):
        raise OverseerError(f"{task.id} has no branch to work on")
    if work and not work.pruned:
        return work
    new = begun(settings, task, work)
    assert new
    if reasons := list(worktree.in_the_way(root, new)):
        raise Refusal(f"{task.id} cannot be taken", reasons)
    return replace(
        new, base_commit=new.base_commit or starting_point(settings, str(new.base)), identity=identity_of(task)
    )
