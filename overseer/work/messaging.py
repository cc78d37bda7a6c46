"""The messages that the life cycle sends to a running coworker."""

from lab import runs
from lab.lifecycle import assignments
from lab.lifecycle.view import View
from lab.runs import courier, messages
from lab.settings import Settings
from lab.tasks.asks import ask_digest
from lab.work import Work
from overseer.work import briefs, task_of


def remind(settings: Settings, work: Work) -> None:
    """Ask an idle coworker for its report. The caller holds the task's work."""
    assert work.current
    with runs.hold_seat(settings.root, work.current.id):
        if run := assignments.launched_run(settings.root, work.current):
            messages.send(run.folder, briefs.REMINDER, assignments.REMINDER)


def tell_edit(settings: Settings, work: Work) -> None:
    """Send the coworker what its task now asks. The caller holds the task's work."""
    assert work.current
    task = task_of(settings.root, work)
    with runs.hold_seat(settings.root, work.current.id):
        run = assignments.launched_run(settings.root, work.current)
        if run and not task.unapproved:
            text = briefs.edit_notice(settings, work.current, task)
            messages.send(run.folder, text, f"{assignments.EDIT}{ask_digest(task)}")


def tell_messages(settings: Settings, view: View, known: int) -> None:
    """Send the coworker the task's messages after the first `known`. The caller holds the task's work."""
    assert view.work and view.work.current
    seat, kept = view.work.current.id, view.notes.messages
    with runs.hold_seat(settings.root, seat):
        if run := assignments.launched_run(settings.root, view.work.current):
            run.mark(courier.STEERED)
            messages.send(run.folder, briefs.message_notice(kept[known:]), f"{assignments.STEER}{len(kept)}")
