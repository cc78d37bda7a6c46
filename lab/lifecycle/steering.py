"""Who has yet to read the messages that are kept on a task. Nothing here reads or writes."""

from collections.abc import Iterator

from lab.lifecycle.steps import Complaint
from lab.lifecycle.view import View
from lab.work import Assignment

UNREAD = "It has a message that the last attempt did not read. Act on it: it is under `Messages` above."


def has_unread(view: View, assignment: Assignment) -> bool:
    return assignment.heard < len(view.notes.messages)


def complaints(view: View) -> Iterator[Complaint]:
    """A message is for a worker, unless it came while another role was at work, and that has read it."""
    assert view.work
    succeeded = [each for each in view.work.assignments if each.state == "succeeded"]
    for number, message in enumerate(view.notes.messages, 1):
        readers = (each for each in succeeded if each.role == view.work.worker_role or each.id == message.assignment)
        if not any(each.heard >= number for each in readers):
            yield Complaint(f"message {number}", UNREAD, excused=True)
            return
