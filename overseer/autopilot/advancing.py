"""`advance`: take every step that is due for a root's handed-over tasks."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from lab import jobs
from lab.cases import FOLDER
from lab.errors import OverseerError, describe
from lab.lifecycle.decide import decide, is_automatic
from lab.lifecycle.decisions import Decision, Do, Over, Wait
from lab.lifecycle.look_at_plan import look_at_plan
from lab.lifecycle.plans import course
from lab.lifecycle.scene import Scene
from lab.plans import part_task
from lab.plans.records import open_plans
from lab.roots import make_state_dir, state_dir
from lab.settings import Settings, load_settings
from lab.system import git
from lab.system.files import DamagedRecord, is_locked, locked
from lab.system.processes import Process, this_process
from lab.system.records import load_record, save_record
from lab.system.stamps import Stamp, stamp_of
from lab.tasks import kept
from lab.tasks.changes import keep_tasks
from lab.work import schedule
from lab.work.handovers import end_handover, halted_at, open_plan_ids
from observe.reports import view_of
from overseer import engine
from overseer.engine import reconcile
from overseer.engine.plans import PlanSubject
from overseer.engine.tasks import TaskSubject
from overseer.work.handing import hand_over

_log = logging.getLogger(__name__)

LINGER_SECONDS = 1
"""How long to wait for a job that has just been started. A quick one then costs no second command."""
_ITS_TIME = "Its time in `routines` has come."


@dataclass(frozen=True)
class Taken:
    """One step, as `advance` reports it. The field names are public."""

    task: str
    step: str
    reason: str
    error: str | None = None


def advance(root: Path, only: str | None = None, *, ask_forge: bool = False) -> list[Taken]:
    """Go on until each task waits. With `ask_forge`, pull requests are read even if the eyes have seen no change."""
    log = _Log()
    with _advancing(root), git.session(root):
        log.taken += [] if only else _begin_routines(load_settings(root))
        while True:
            before, cases = len(log.taken), _stamp_of_cases(root)
            running = _one_round(load_settings(root), only, ask_forge, log)
            ask_forge = False
            if len(log.taken) == before and not (log.taken and _has_news(root, running, cases)):
                return log.taken


@dataclass
class _Log:
    taken: list[Taken] = field(default_factory=list)
    by_subject: dict[tuple[type, str], list[engine.Taken]] = field(default_factory=dict)
    broken: set[tuple[type, str]] = field(default_factory=set)
    """The subjects that cannot even be looked at, which is a need of its own."""

    def drive(self, subject: TaskSubject | PlanSubject, scene: Scene | None = None) -> Decision | None:
        """Take the subject's due steps, and return what it then waits for."""
        key = type(subject), subject.name
        if key in self.broken:
            return None
        steps = self.by_subject.setdefault(key, [])
        known, problem, decision = len(steps), None, None
        try:
            if isinstance(subject, PlanSubject):
                decision = reconcile(subject, taken=steps).decision
            else:
                decision = _drive_task(subject, scene or Scene(subject.settings), steps)
        except (OverseerError, OSError) as error:
            problem = Taken(subject.name, "look", "", describe(error))
            self.broken.add(key)
        for each in steps[known:]:
            self.taken.append(
                Taken(subject.name, each.step.name, each.reason, describe(each.error) if each.error else None)
            )
        self.taken += [problem] if problem else []
        return decision


def _one_round(settings: Settings, only: str | None, afresh: bool, log: _Log) -> list[jobs.Job]:
    """Give each plan and each task a turn. Return the jobs that they wait for."""
    for plan in open_plan_ids(settings.root):
        if only in (None, part_task(plan)):
            log.drive(PlanSubject(settings, plan, afresh))
    scene, running = Scene(settings), []
    keep_tasks(settings.root, kept.outdated(settings.root, scene.tasks.by_id))
    if scene.to_dispatch and not only:
        hand_over(settings.root, scene.to_dispatch, "dispatch")
        scene = Scene(settings)
    for task in _in_order(scene, only):
        before = len(log.taken)
        decision = log.drive(TaskSubject(settings, task, afresh=afresh), scene)
        running += [decision.job] if isinstance(decision, Wait) and decision.job else []
        scene = Scene(settings) if len(log.taken) > before else scene
    return running


def _drive_task(subject: TaskSubject, scene: Scene, taken: list[engine.Taken]) -> Decision | None:
    """A task with nothing due costs one look at the shared `scene`, and no lock."""
    view, decision = subject.decided(view_of(scene, subject.name), first=True)
    if subject.due(view, decision, first=True):
        outcome = reconcile(subject, taken=taken)
        view, decision = outcome.view, outcome.decision
    if view.handover and isinstance(decision, Over):
        end_handover(scene.root, subject.name, "cancelled" if decision.phase == "cancelled" else "done")
    return decision


def _begin_routines(settings: Settings) -> Iterator[Taken]:
    now = time.time()
    if schedule.due_at(settings, now) > now or halted_at(settings.root):
        return
    from overseer.routines.starting import begin_due

    for routine, start in begin_due(settings):
        _log.info("%s: %s", routine, start if isinstance(start, str) else start.message)
        if isinstance(start, str):
            yield Taken(routine, "begin_routine", _ITS_TIME, start)
        else:
            yield Taken(start.task or routine, "begin_routine", start.message)


def due(settings: Settings, only: str | None = None) -> list[Taken]:
    """The next step of each task that has one. It changes nothing."""
    scene, now = Scene(settings), time.time()
    found = [Taken(task.id, "begin", "`work.dispatch: auto` takes it.") for task in scene.to_dispatch if not only]
    found += [Taken(name, "begin_routine", _ITS_TIME) for name in schedule.due_routines(settings, now) if not only]
    for plan in open_plans(settings.root):
        next_up = course(look_at_plan(scene, plan))
        if isinstance(next_up, Do) and only in (None, part_task(plan.id)):
            found.append(Taken(part_task(plan.id), next_up.step.name, next_up.reason))
    for task in _in_order(scene, only):
        view = replace(view_of(scene, task), halted_at=None)
        decision = decide(view, settings.config, now)
        if decision.step and is_automatic(view, decision):
            found.append(Taken(task, decision.step.name, decision.reason))
    return found


def advancing_process(root: Path) -> Process | None:
    try:
        process = load_record(state_dir(root) / "advancing.json", Process)
    except DamagedRecord:  # A power cut, which that process did not outlive.
        return None
    return process if process and process.alive() else None


@contextmanager
def _advancing(root: Path) -> Iterator[None]:
    """Let one `advance` at a time run in a root, and record it, so that `stop --all` can end it."""
    with locked(make_state_dir(root) / "advance.lock", timeout=3600):
        save_record(state_dir(root) / "advancing.json", this_process())
        try:
            yield
        finally:
            (state_dir(root) / "advancing.json").unlink(missing_ok=True)


def _in_order(scene: Scene, only: str | None) -> list[str]:
    """Work that has begun comes first, so that a free slot finishes a task before it starts another."""
    handed = [each.task for each in scene.handovers.values() if each.state == "open"]
    at_work = [work.task for work in scene.works.values() if work.reserved]
    tasks = {task.lower(): task for task in (*handed, *at_work) if not only or task.lower() == only.lower()}
    return sorted(tasks.values(), key=lambda task: task.lower() not in scene.works)


def _stamp_of_cases(root: Path) -> Stamp:
    return stamp_of(str(root / FOLDER))


def _has_news(root: Path, running: list[jobs.Job], cases: Stamp) -> bool:
    """Wait a moment for one of the jobs to end or, meanwhile, for a report."""
    deadline = time.monotonic() + LINGER_SECONDS
    while running and time.monotonic() < deadline:
        ended = any(not is_locked(job.folder / "lock") for job in running)
        if ended or _stamp_of_cases(root) != cases:
            return True
        time.sleep(0.02)
    return False
