"""The record with which a task begins, or begins again."""

import os
from dataclasses import replace

from lab.errors import OverseerError
from lab.plans import part_task, plan_of
from lab.roots import is_git_top, is_lab
from lab.settings import Settings
from lab.tasks import PRIVATE
from lab.tasks.task import Task
from lab.topology import load_topology
from lab.work import BOOTSTRAP_ROLES, REVIEWER, Work, all_work, load_work
from lab.work.errands import load_errand
from lab.work.findings import in_order
from lab.work.handovers import load_handover
from overseer.work import Refusal, worktree
from overseer.work.attempts import excused
from overseer.work.base import base_branch, starting_point
from overseer.work.roles import planned_from


def begun(
    settings: Settings,
    task: Task,
    work: Work | None,
    bootstrap: str | None = None,
    offline: bool = False,
) -> Work | None:
    """The record whose upcoming assignment begins the task, or begins it again; None if it is under way."""
    if work is None:
        work = _bootstrap(settings, task, bootstrap) if bootstrap else _new_work(settings, task, offline)
        return planned_from(work, work.roles[0])
    if work.pruned:
        fresh = _new_work(settings, task, offline)
        work = replace(fresh, assignments=work.assignments, extra_attempts=work.extra_attempts)
    elif not work.current:
        return work  # Its first launch failed, and was given back.
    elif work.current.state != "cancelled" or work.shipment.merged:
        return None
    work = excused(work, work.roles[0], own_fault=False)
    return planned_from(work, work.roles[0], "The task was set aside, and has been taken up again.")


def _new_work(settings: Settings, task: Task, offline: bool) -> Work:
    errand = load_errand(settings.root, task.id) if task.store == PRIVATE else None
    if errand and not errand.ships:
        return Work(task.id, task.title, True, worktree.location(settings, task.id)[0], None, None, None, errand.roles)
    if not is_git_top(settings.root):
        remedy = "Run this in a project, or name the one to prepare with --bootstrap"
        raise OverseerError(f"{settings.root} is not a git repository", remedy)
    path, branch = worktree.location(settings, task.id)
    plan = plan_of(settings.root, task.id)
    whole = load_work(settings.root, part_task(plan)) if plan else None
    if whole and not (whole.closed or whole.shipment.merged or whole.shipment.cancelled):
        # No person looks at it before it lands, so it has a reviewer whatever `work.roles` says.
        listed = settings.config.work.roles
        roles = in_order(listed if REVIEWER in listed else (*listed, REVIEWER))
        return Work(task.id, task.title, False, path, branch, whole.branch, None, roles)
    handover = load_handover(settings.root, task.id)
    offline = offline or bool(handover and handover.state == "open" and handover.offline)
    roles = errand.roles if errand else in_order(settings.config.work.roles)
    base = base_branch(settings, offline)
    commit = starting_point(settings, base, offline=True) if offline else None
    return Work(task.id, task.title, task.store == PRIVATE, path, branch, base, commit, roles)


def _bootstrap(settings: Settings, task: Task, project: str) -> Work:
    """Work in a project's own folder, named by its id in the lab or by its path."""
    root = settings.root
    if not is_lab(root):
        raise OverseerError("only a lab bootstraps projects", "Run this in the lab")
    listed = next((each.root for each in load_topology(root) if each.id == project), None)
    if not (listed or os.sep in project):
        raise OverseerError(f"the lab lists no project '{project}'", f"Give a path, such as ../{project}")
    folder = listed or (root / os.path.expanduser(project)).resolve()
    if root.is_relative_to(folder):
        raise OverseerError(f"{folder} holds the lab itself", "Name the project's own folder")
    for other in all_work(root):
        if other.worktree == folder and other.current and other.current.state in ("reserved", "reported"):
            raise Refusal(f"{task.id} cannot start", [f"{other.current.id} is at work in {folder}"])
    return Work(task.id, task.title, task.store == PRIVATE, folder, None, None, None, BOOTSTRAP_ROLES)
