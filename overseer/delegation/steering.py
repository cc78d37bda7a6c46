"""`send TASK`: keeping a message on a task, and passing it to its coworker."""

import time
from contextlib import nullcontext

from lab.errors import OverseerError
from lab.settings import Settings
from lab.work import hold_work, load_work
from lab.work.notes import Message, change_notes, load_notes
from lab.work.secrets import masked
from observe.ledger.records import poke
from overseer.agents import caller_in_words
from overseer.delegation.steps import pass_on_news
from overseer.permissions import require
from overseer.work import named_task
from overseer.work.reuse import retire_earlier_work

MAX_MESSAGE = 8000


def steer(settings: Settings, name: str, text: str, dry_run: bool) -> tuple[str, str]:
    """Return the task's id, and who is to read the message."""
    require("send")
    if not text.strip() or len(text) > MAX_MESSAGE:
        cause = f"a message to a task must hold some text, and at most {MAX_MESSAGE:,} characters"
        raise OverseerError(cause, "For more, edit the task")
    root, task = settings.root, named_task(settings.root, name)
    if not dry_run:
        retire_earlier_work(root, task)
    with nullcontext() if dry_run else hold_work(root, task.id):
        work, kept = load_work(root, task.id), load_notes(root, task.id).messages
        if work and work.is_plan:
            raise OverseerError(
                f"{task.id} is a plan", f"Name one of its tasks, or use `overseer plan amend {task.id}`"
            )
        if task.finished or (work and work.shipment.merged and not work.pruned):
            state = task.status if task.finished else "merged"
            raise OverseerError(f"{task.id} is {state}, so nobody would read that", "Make a new task")
        at_work = work.reserved if work else None
        message = Message(
            masked(settings, text.strip()), caller_in_words(), time.time(), at_work.id if at_work else None
        )
        is_repeat = kept and (kept[-1].text, kept[-1].assignment) == (message.text, message.assignment)
        if not dry_run:
            if not is_repeat or (work and any(each.heard == len(kept) for each in work.assignments)):
                change_notes(root, task.id, messages=(*kept, message))
            pass_on_news(settings, task.id)
            poke(root)
    if at_work:
        return task.id, f"Its {at_work.role} gets it before it can report."
    return task.id, "It goes back to a worker with it." if work and work.finished else "Its next worker gets it."
