"""Giving back a task that the Captain has worked on: to a worker, or to the reviewer."""

from lab import state
from lab.errors import OverseerError
from lab.settings import Settings
from lab.work import Work, hold_work, load_work, save_work
from lab.work.checkout import head_of
from lab.work.notes import change_notes, load_notes
from overseer.work import Refusal
from overseer.work.attempts import excused, plan_attempt, where_it_stands
from overseer.work.reporting import shortfalls
from overseer.work.roles import planned_from


def to_worker(settings: Settings, task: str) -> None:
    root = settings.root
    if not load_notes(root, task).taken:
        return
    with hold_work(root, task):
        work = load_work(root, task)
        is_open = work and not (work.pruned or work.shipment.merged)
        stands = where_it_stands(root, work) if work and is_open else ""
        with state.transaction(root):
            if work and is_open:
                reason = f"The Captain has worked on it by hand. Keep that, and finish the task.\n\n{stands}"
                plan_attempt(root, work, work.worker_role, reason, own_fault=False)
            change_notes(root, task, taken=False)


def check_for_review(settings: Settings, task: str) -> Work:
    """Return the work with the Captain's own report, unsaved, if the worktree bears that out."""
    root, work = settings.root, load_work(settings.root, task)
    if not (work and work.branch) or work.pruned or work.shipment.merged:
        raise OverseerError(f"{task} has no worktree with something to review", f"`overseer take {task}` gives you one")
    if work.is_plan:
        raise OverseerError(f"{task} is a plan, whose review comes by itself")
    if work.current and work.current.state in ("reserved", "reported") and work.current.made_by != "captain":
        raise OverseerError(f"its {work.current.role} is at work", f"`overseer take {task}` ends that first")
    if work.current and work.current.state == "reported":
        return work
    new = planned_from(excused(work, work.worker_role, own_fault=False), work.worker_role, "The Captain finished it.")
    own = new.assignments[len(work.begun)]
    said = {"summary": "The Captain finished it by hand.", "heard": len(load_notes(root, task).messages)}
    new = new.with_assignment(own.id, state="reported", made_by="captain", excused=True, head=head_of(work), **said)
    if gaps := list(shortfalls(settings, new, own, head_of(work))):
        raise Refusal(f"{task} cannot be reviewed yet", gaps)
    return new


def to_reviewer(settings: Settings, task: str) -> None:
    root = settings.root
    with hold_work(root, task):
        work = check_for_review(settings, task)
        with state.transaction(root):
            save_work(root, work)
            change_notes(root, task, taken=False)
