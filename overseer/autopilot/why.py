"""`why`: where a task stands, what it waits for, and what has happened to it."""

import math
import time
from collections.abc import Iterator

from lab.lifecycle import steps
from lab.lifecycle.decisions import Ask
from lab.lifecycle.scene import Scene
from lab.settings import Settings
from lab.text import one_line, utc_time
from lab.work import load_work
from lab.work.identity import earlier_work
from lab.work.notes import load_notes
from observe.model import Event, Why
from observe.reports import TaskReport, report_on
from observe.status.agents import attended, overseer_of
from observe.status.needs import answered_at, asked_at
from overseer.work import named_task

_NO_FILE = " Its task has no file, and is read from Overseer's copy."


def why(settings: Settings, name: str, timeline: bool = True) -> Why:
    root, scene, now = settings.root, Scene(settings), time.time()
    work = load_work(root, name)
    task = None if work else named_task(root, name)
    named = task or scene.tasks.get(name)
    if named and earlier_work(root, named):
        reason = "It has not begun. The work on record is that of an earlier task with this id."
        return Why(named.id, named.title, False, "queued", reason, "captain", None, steps.Run().command(named.id), ())
    task_id, private = work.task if work else task.id if task else name, bool(task and task.store == "private")
    report = attended(report_on(scene, task_id, private=private), overseer_of(root))
    view, decision, waiting = report.view, report.decision, report.waits_for
    command = decision.step.command(view.task) if isinstance(decision, Ask) and decision.step else report.next
    until = utc_time(decision.until) if waiting == "time" and now < decision.until < float("inf") else None
    events = sorted(_events(scene, report), key=lambda event: event[0]) if timeline else []
    return Why(
        task=view.task,
        title=task.title if task else work.title if work else "",
        autopilot=report.autopilot,
        phase=decision.phase,
        reason=decision.reason + _NO_FILE * bool(view.facts and view.facts.no_file),
        waits_for=waiting,
        until=until,
        next=command,
        timeline=tuple(Event(utc_time(at), one_line(text, 300)) for at, text in events),
        messages=tuple(map(str, load_notes(root, view.task).messages)),
        **report.evidence.fields,
    )


def _events(scene: Scene, report: TaskReport) -> Iterator[tuple[float, str]]:
    """Yield the stored events, and those of the task's cases, which are files that anyone may edit."""
    yield from ((event.at, event.text) for event in report.events)
    for case in scene.cases_for(report.view.task):
        if case.task == report.view.task and case.type != "report":
            # A case's times are whole seconds. Its question follows what happened in the same second.
            asked = math.floor(asked_at(case) or 0) + 0.999
            yield asked, f"{case.id} asks: {case.title}"
            if case.answer:
                yield max(asked, answered_at(case) or 0), f"the Captain answered {case.id}: {case.answer}"
            if case.assumption and case.default_at:
                yield case.default_at, f"{case.id} is assumed: {case.assumption}"
