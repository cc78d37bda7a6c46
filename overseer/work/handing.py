"""`run`: handing tasks to the autopilot, and taking them back."""

import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

from lab import state
from lab.agents.launch import find_program
from lab.callers import current_caller
from lab.errors import OverseerError
from lab.lifecycle.look import dropped_from_base
from lab.lifecycle.scene import Scene
from lab.roots import is_git_top
from lab.settings import Settings, load_settings
from lab.system import git
from lab.tasks import PRIVATE
from lab.tasks.changes import keep_tasks
from lab.tasks.lookup import own_obstacles, ready_tasks
from lab.tasks.origins import made_by_coworker
from lab.tasks.task import Task
from lab.terminal import terminal
from lab.work import Work, hold_work, load_work
from lab.work.errands import Errand, load_errand
from lab.work.finished import load_open_tasks
from lab.work.handovers import (
    By,
    Handover,
    forget_ended,
    forget_handover,
    live_handovers,
    load_handover,
    save_handover,
)
from lab.work.identity import earlier_work
from lab.work.notes import change_notes
from overseer.work import Refusal
from overseer.work.base import RemoteUnreachable, answered_base, base_branch
from overseer.work.reuse import retire_earlier_work
from overseer.work.roles import cast

_KEPT_SECONDS = 86400  # After a handover has ended. The task's own record stays.


def ready(root: Path) -> list[Task]:
    """The tasks that can start now, and that nobody has begun with `work-on` and no coworker has made up."""
    asked = (task for task in ready_tasks(load_open_tasks(root)) if not made_by_coworker(root, task.id, task.path))
    works = ((task, _own_work(root, task)) for task in asked)
    return [task for task, work in works if not work or (work.shipment.cancelled and not work.shipment.merged)]


def check(settings: Settings, task: Task) -> None:
    """Refuse now what would only fail during the night. A dependency that is not done yet is no reason."""
    if settings.bar:
        raise settings.bar
    root = settings.root
    work = _own_work(root, task)
    reasons = own_obstacles(task)
    if work and work.shipment.done_at and not work.pruned and not reasons:
        reasons.append("it is merged and done already: make a new task, or prune this one first")
    errand = _errand(root, task)
    if not (work or errand or is_git_top(root)):
        reasons.append(f"{root} is not a git repository")
    try:
        terminal().check()
        for role in work.roles if work else errand.roles if errand else settings.config.work.roles:
            find_program(cast(settings, role, task).agent)
    except OverseerError as error:
        reasons.append(str(error))
    if reasons:
        raise Refusal(f"{task.id} cannot be handed over", reasons)


def bases(settings: Settings, tasks: Sequence[Task], offline: bool) -> dict[str, str | None]:
    """Return the base of each task. A project that merges locally is refused while its remote does not answer."""
    works = {task.id: _own_work(settings.root, task) for task in tasks}
    begun = {name: work.base for name, work in works.items() if work and not work.pruned}
    begun |= {task.id: None for task in tasks if (errand := _errand(settings.root, task)) and not errand.ships}
    if len(begun) == len(works):
        return begun
    try:
        with git.session(settings.root):
            base = base_branch(settings, offline=True) if offline else answered_base(settings)
    except RemoteUnreachable:
        if not settings.config.ship.forge:
            raise
        base = base_branch(settings, offline=True)  # It needs the remote in any case, and the autopilot waits for it.
    return dict.fromkeys(works, base) | begun


def _errand(root: Path, task: Task) -> Errand | None:
    return load_errand(root, task.id) if task.store == PRIVATE else None


def _own_work(root: Path, task: Task) -> Work | None:
    return None if earlier_work(root, task) else load_work(root, task.id)


def hand_over(
    root: Path, tasks: Sequence[Task], by: Literal["dispatch", "plan", "routine"] | None = None, offline: bool = False
) -> None:
    """Give tasks to the autopilot. Naming a task again has the autopilot try afresh whatever of its own has failed."""
    who: By = by or ("overseer" if current_caller().kind == "overseer" else "captain")
    prepare(root, tasks)
    for task in () if by else tasks:
        _allow_merging_again(root, task)
    save_handovers(root, tasks, who, offline, unless_taken=bool(by))


def _allow_merging_again(root: Path, task: Task) -> None:
    """Only a `run` that comes after the base lost a merge says that it is wanted there."""
    work = load_work(root, task.id)
    if work and work.shipment.merged and dropped_from_base(Scene(load_settings(root)), work):
        with hold_work(root, task.id):
            change_notes(root, task.id, merge_again=True)


def prepare(root: Path, tasks: Sequence[Task]) -> None:
    """Do what must come before `save_handovers`, and cannot be part of a transaction."""
    for task in tasks:
        retire_earlier_work(root, task)
    keep_tasks(root, tasks)


def save_handovers(
    root: Path, tasks: Sequence[Task], who: By, offline: bool = False, unless_taken: bool = True
) -> None:
    with state.transaction(root):
        now, known = time.time(), live_handovers(root)
        new_commission = who == "overseer" and not any(each.by == who and each.state == "open" for each in known)
        forget_ended(root, now - _KEPT_SECONDS)
        for each in known:
            if new_commission and (each.by, each.state) == ("overseer", "ended"):
                forget_handover(root, each.task)
        for place, task in enumerate(tasks):
            before = load_handover(root, task.id)
            if unless_taken and before and before.state != "ended":
                continue  # Someone has named or released it meanwhile.
            fresh = Handover(task.id, task.store == PRIVATE, who, now + place / 1e6, now)
            handover = replace(before, renewed_at=now) if before and before.state == "open" else fresh
            save_handover(root, replace(handover, offline=offline))


def release(root: Path, task: Task) -> None:
    """Take a task back from the autopilot.

    From now on the task moves only when told to, also under `work.dispatch: auto`. Its coworker works on.
    """
    work = load_work(root, task.id)
    if work and work.is_plan:
        raise OverseerError("only the autopilot drives a plan", f"To give it up, run `overseer plan cancel {task.id}`")
    with state.transaction(root):
        now = time.time()
        before = load_handover(root, task.id) or Handover(task.id, task.store == PRIVATE, "captain", now, now)
        save_handover(root, replace(before, state="released", ended_at=None))
