"""`advance`: take every step that is due for a root's handed-over tasks."""

import logging
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from lab import jobs, schedule
from lab.errors import OverseerError, describe
from lab.files import DamagedRecord, locked
from lab.lifecycle.decide import decide, is_automatic, subject_of
from lab.lifecycle.decisions import Decision, Do, Over, Step, Wait
from lab.lifecycle.look_at_plan import look_at_plan
from lab.lifecycle.plans import course
from lab.lifecycle.scene import Scene
from lab.lifecycle.view import View
from lab.plans import part_task
from lab.plans.records import open_plans, plan_ids
from lab.processes import Process, this_process
from lab.records import load_record, save_record
from lab.roots import make_state_dir, state_dir
from lab.settings import Settings, load_settings
from lab.work import hold_work
from lab.work.handovers import end_handover, halted_at
from lab.work.notes import change_notes
from observe.views import view_of
from overseer import pruning, questions
from overseer.applying import apply
from overseer.autopilot.handing import hand_over
from overseer.delegation.failures import note_failure
from overseer.plans.steering import steer
from overseer.shipping.queueing import hold_queue, look_afresh

_log = logging.getLogger(__name__)

LINGER_SECONDS = 1
"""How long to wait for a job that has just been started. A quick one then costs no second command."""
_MOST_STEPS = 200  # For one task in one command. More means that a step does not have its effect.
_ITS_TIME = "Its time in `routines` has come."
_AT_THE_GATE = ("merge", "begin_trial", "update", "rework", "record_merge")
"""The steps that are decided once more, on a fresh word from the forge and with the merge queue held."""


@dataclass(frozen=True)
class Taken:
    """One step, as `advance` reports it. The field names are public."""

    task: str
    step: str
    reason: str
    error: str | None = None


def advance(root: Path, only: str | None = None, *, ask_forge: bool = False) -> list[Taken]:
    """Go on until each task waits. With `ask_forge`, pull requests are read even if the eyes have seen no change."""
    taken: list[Taken] = []
    unread, broken = set[str](), set[str]()
    with _advancing(root):
        taken += [] if only else _begin_routines(load_settings(root))
        while True:
            settings, before, running = load_settings(root), len(taken), []
            _steer_plans(settings, only, ask_forge, taken, broken)
            scene = Scene(settings)
            if scene.to_dispatch and not only:
                hand_over(root, scene.to_dispatch, "dispatch")
                scene = Scene(scene.settings)
            tasks = [task for task in _in_order(scene, only) if task not in broken]
            if ask_forge:
                unread, ask_forge = set(tasks), False
            for task in tasks:
                try:
                    decision = _drive(scene, task, task in unread, taken)
                except (OverseerError, OSError) as error:  # It cannot even be looked at, which is a need of its own.
                    taken.append(Taken(task, "look", "", describe(error)))
                    broken.add(task)
                    continue
                running += [decision.job] if isinstance(decision, Wait) and decision.job else []
                scene = Scene(scene.settings) if len(taken) > before else scene
            unread = set()
            if len(taken) == before and not (taken and _one_ends(running)):
                return taken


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


def _steer_plans(settings: Settings, only: str | None, at_once: bool, taken: list[Taken], broken: set[str]) -> None:
    for plan in plan_ids(settings.root, "open"):
        name = part_task(plan)
        if plan in broken or only not in (None, name):
            continue
        try:
            for decision, error in steer(settings, plan, at_once):
                _log.info("%s: %s. %s", name, decision.step.kind, error or decision.reason)
                taken.append(Taken(name, decision.step.kind, decision.reason, error))
        except (OverseerError, OSError) as error:
            taken.append(Taken(name, "look", "", describe(error)))
            broken.add(plan)


def due(settings: Settings, only: str | None = None) -> list[Taken]:
    """The next step of each task that has one. It changes nothing."""
    scene, now = Scene(settings), time.time()
    found = [Taken(task.id, "begin", "`work.dispatch: auto` takes it.") for task in scene.to_dispatch if not only]
    found += [Taken(name, "begin_routine", _ITS_TIME) for name in schedule.due_routines(settings, now) if not only]
    for plan in open_plans(settings.root):
        next_up = course(look_at_plan(scene, plan))
        if isinstance(next_up, Do) and only in (None, part_task(plan.id)):
            found.append(Taken(part_task(plan.id), next_up.step.kind, next_up.reason))
    for task in _in_order(scene, only):
        view = replace(view_of(scene, task), halted_at=None)
        decision = decide(view, settings.config, now)
        if decision.step and is_automatic(view, decision):
            found.append(Taken(task, decision.step.kind, decision.reason))
    return found


def advancing_process(root: Path) -> Process | None:
    try:
        process = load_record(state_dir(root) / "advance.json", Process)
    except DamagedRecord:  # A power cut, which that process did not outlive.
        return None
    return process if process and process.alive() else None


@contextmanager
def _advancing(root: Path) -> Iterator[None]:
    """Let one `advance` at a time run in a root, and record it, so that `stop --all` can end it."""
    with locked(make_state_dir(root) / "advance.lock", timeout=3600):
        save_record(state_dir(root) / "advance.json", this_process())
        try:
            yield
        finally:
            (state_dir(root) / "advance.json").unlink(missing_ok=True)


def _in_order(scene: Scene, only: str | None) -> list[str]:
    """Work that has begun comes first, so that a free slot finishes a task before it starts another."""
    handed = [each.task for each in scene.handovers.values() if each.state == "open"]
    at_work = [work.task for work in scene.works.values() if work.current and work.current.state == "reserved"]
    tasks = {task.lower(): task for task in (*handed, *at_work) if not only or task.lower() == only.lower()}
    return sorted(tasks.values(), key=lambda task: task.lower() not in scene.works)


def _one_ends(running: list[jobs.Job]) -> bool:
    deadline = time.monotonic() + LINGER_SECONDS
    while running and time.monotonic() < deadline:
        if any(not now or now.status != "running" for now in (jobs.read(job.folder) for job in running)):
            return True
        time.sleep(0.02)
    return False


def _drive(scene: Scene, task: str, ask_forge: bool, taken: list[Taken]) -> Decision:
    """Take one task's steps, each on a look under its lock, and return what it then waits for."""
    settings, root = scene.settings, scene.root
    view, decision = _decided(scene, task, ask_forge, holding=False)
    while is_automatic(view, decision):
        if sum(each.task == task for each in taken) >= _MOST_STEPS:
            raise OverseerError(f"{task} does not come any closer to its end", f"See `overseer why {task}`")
        with ExitStack() as held:
            held.enter_context(hold_work(root, task))
            view, decision = _decided(Scene(settings), task, ask_forge, holding=True)
            if not (decision.step and is_automatic(view, decision)):
                break
            step, reason, failure = decision.step, decision.reason, None
            try:
                if step.kind in _AT_THE_GATE and view.work:
                    held.enter_context(hold_queue(root))
                    view = look_afresh(settings, view.work)
                    decision = decide(view, settings.config, time.time())
                    if not (decision.step and is_automatic(view, decision)):
                        break
                    step, reason = decision.step, decision.reason
                if step.kind == "prune":
                    held.close()  # Pruning takes the task's lock itself.
                    _prune(settings, task)
                else:
                    apply(settings, view, step)
            except (OverseerError, OSError) as error:
                failure = error
        _log.info("%s: %s. %s", task, step.kind, describe(failure) if failure else reason)
        taken.append(Taken(task, step.kind, reason, describe(failure) if failure else None))
        ask_forge = False
        view, decision = _after(settings, view, step, failure)
    if view.handover and isinstance(decision, Over):
        end_handover(root, task, "cancelled" if decision.phase == "cancelled" else "done")
    return decision


def _decided(scene: Scene, task: str, ask_forge: bool, holding: bool) -> tuple[View, Decision]:
    view = view_of(scene, task, holding=holding)
    view = replace(view, forge_is_old=view.forge_is_old or ask_forge)
    if ask_forge and view.notes.failure and view.notes.failure.step == "merge":  # Someone may have cleared its way.
        view = replace(view, notes=replace(view.notes, failure=None))
    return view, decide(view, scene.settings.config, time.time())


def _after(
    settings: Settings, before: View, step: Step, failure: OverseerError | OSError | None
) -> tuple[View, Decision]:
    """Record how a step went, and look again."""
    root, task, last = settings.root, before.task, before.notes.failure
    kind = "launch" if step.kind == "begin" else step.kind
    if not failure and last and last.step == kind and kind != "launch":  # A launch may yet fail in its setup.
        with hold_work(root, task):
            change_notes(root, task, failure=None)
    view, decision = _decided(Scene(settings), task, ask_forge=False, holding=False)
    # A step that lost a race, as for the last free slot, is not due any more, and has not failed.
    if failure and decision.step and is_automatic(view, decision):
        with hold_work(root, task):
            failed = "launch" if decision.step.kind == "begin" else decision.step.kind
            note_failure(settings, task, failed, subject_of(view), failure)
        return _decided(Scene(settings), task, ask_forge=False, holding=False)
    return view, decision


def _prune(settings: Settings, task: str) -> None:
    """First close the questions that the task's coworkers have left behind."""
    root = settings.root
    for case in Scene(settings).cases:
        if case.task == task and case.asked_by not in ("", "overseer") and case.type != "report" and not case.closed:
            with suppress(OverseerError):  # Then `prune` names it.
                if case.answer:
                    questions.apply(root, case.id)
                else:
                    questions.cancel(root, case.id, "Its task is done.")
    verdict = pruning.prune(root, task)
    if verdict.status == "kept":
        raise OverseerError(" ".join(reason.message for reason in verdict.reasons))
