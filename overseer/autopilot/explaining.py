"""`why`: where a task stands, what it waits for, and what has happened to it."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass

from lab import jobs
from lab.lifecycle.decide import decide, next_command
from lab.lifecycle.decisions import Ask, Step, printed
from lab.lifecycle.scene import Scene
from lab.lifecycle.view import View
from lab.settings import Settings
from lab.text import one_line, utc_time
from lab.work import load_work
from lab.work.identity import earlier_work
from observe.sources.work_rows import waits_for
from observe.status.agents import attended, overseer_of
from observe.status.needs import answered_at, asked_at
from observe.views import view_of
from overseer.delegation import named_task

_JOBS = {"setup": "setup", "verify": "verify", "step": "the ship step"}


@dataclass(frozen=True)
class Event:
    at: str
    event: str


@dataclass(frozen=True)
class Why:
    """The field names are public."""

    task: str
    title: str
    autopilot: bool
    phase: str
    reason: str
    waits_for: str
    until: str | None
    """For a wait on `time`: when it ends."""
    next: str | None
    timeline: tuple[Event, ...]


def why(settings: Settings, name: str, timeline: bool = True) -> Why:
    root, scene, now = settings.root, Scene(settings), time.time()
    work = load_work(root, name)
    task = None if work else named_task(root, name)
    named = task or scene.tasks.get(name)
    if named and earlier_work(root, named):
        reason = "It has not begun. The work on record is that of an earlier task with this id."
        return Why(named.id, named.title, False, "queued", reason, "captain", None, printed(Step("run"), named.id), ())
    view = view_of(
        scene, work.task if work else task.id if task else name, private=bool(task and task.store == "private")
    )
    view = attended(settings, view, overseer_of(root))
    decision = decide(view, settings.config, now)
    command, waiting = next_command(view, decision), waits_for(view, decision)
    if isinstance(decision, Ask) and decision.step:
        command = printed(decision.step, view.task)
    until = utc_time(decision.until) if waiting == "time" and now < decision.until < float("inf") else None
    events = sorted(_events(scene, view), key=lambda event: event[0]) if timeline else []
    return Why(
        task=view.task,
        title=task.title if task else work.title if work else "",
        autopilot=view.handover is not None,
        phase=decision.phase,
        reason=decision.reason,
        waits_for=waiting,
        until=until,
        next=command,
        timeline=tuple(Event(utc_time(at), one_line(text, 300)) for at, text in events),
    )


def _events(scene: Scene, view: View) -> Iterator[tuple[float, str]]:
    found: list[tuple[float | None, str]] = []
    handover, work = scene.handovers.get(view.task.lower()), view.work
    if handover and handover.state != "released":
        by = {"captain": "the Captain", "overseer": "the overseer", "dispatch": "work.dispatch", "plan": "its plan"}
        found.append((handover.at, f"handed to the autopilot by {by[handover.by]}"))
    if view.notes.failure:
        found.append((view.notes.failure.at, f"{view.notes.failure.step} failed: {view.notes.failure.cause}"))
    for case in scene.cases_for(view.task):
        if case.task == view.task and case.type != "report":
            # A case's times are whole seconds. Its question follows what happened in the same second.
            asked = math.floor(asked_at(case) or 0) + 0.999
            found.append((asked, f"{case.id} asks: {case.title}"))
            if case.answer:
                found.append((max(asked, answered_at(case) or 0), f"the Captain answered {case.id}: {case.answer}"))
            found += [(case.default_at, f"{case.id} is assumed: {case.assumption}")] if case.assumption else []
    if work:
        for each in work.assignments:
            found.append((each.reserved_at if each.state != "planned" else None, f"{each.id} began"))
            found.append((each.ended_at, f"{each.id} {each.state}: {each.failure or each.summary}".rstrip(": ")))
        for job in jobs.all_jobs(scene.root, work.key):
            _, kind, *rest = job.folder.name.split("-")
            if kind in _JOBS:
                about = "-".join(rest[:-2]) if kind == "step" else f"on {rest[0][:8]}" if rest else ""
                found.append((job.ended_at, f"{_JOBS[kind]} {about} {job.status}"))
        merge = work.shipment.merged
        if merge:
            found.append((merge.at, f"merged into {work.base} as {str(merge.commit)[:8]}{' by hand' * merge.by_hand}"))
        found.append((work.shipment.done_at, "done"))
    return ((at, text) for at, text in found if at)
