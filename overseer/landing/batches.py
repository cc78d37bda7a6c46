"""Lining up the tasks that can land on one local base. The caller holds the queue."""

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace

from lab.errors import OverseerError
from lab.lifecycle import gate, steps
from lab.lifecycle.assignments import check_job
from lab.lifecycle.decide import course, decide, lasting_failure
from lab.lifecycle.decisions import Do
from lab.lifecycle.look import look
from lab.lifecycle.scene import Scene
from lab.lifecycle.turns import job_of
from lab.lifecycle.view import Queued, View
from lab.repository import merges
from lab.settings import Settings
from lab.system.stamps import modified_at
from lab.verifying.results import check_name, load_result
from lab.work import Work, hold_work, load_work
from lab.work.flags import of_counts
from lab.work.notes import Trial
from lab.work.ship_rules import settings_for
from overseer.work.inspecting import inspect

_LOCK_SECONDS = 2

_Ready = tuple[View, steps.Step]


def with_queue(settings: Settings, view: View, step: steps.Step, locks: ExitStack) -> View:
    """Add the queue to the view of a task whose `step` is to verify its merge or to land it. All in it are locked.

    A task that moves only when told goes alone, but never ahead of one that has had its turn and passed.
    """
    work, heads, found = view.work, view.heads, view.notes.inspection
    assert work and heads and heads.base and found
    scene, ready = Scene(settings), [(view, step)]
    trials = [trial for other, trial in scene.trials if (other.base, trial.base) == (work.base, heads.base)]
    front = _passed(scene, work, max(trials, key=lambda trial: trial.at)) if trials else ()
    if not _has_trouble(view, step):
        others = (each for each in scene.works.values() if each.base == work.base and each.task != work.task)
        joining = [each for each in others if each.task in front or (view.handover and scene.handover(each.task))]
        ready += filter(None, (_if_ready(scene, each, heads.base, locks) for each in joining))
    places = {task: number for number, task in enumerate(front)}  # They keep them, whoever has joined since.
    ready.sort(key=lambda each: (places.get(each[0].task, len(front)), _approved_at(each[0])))
    base = load_result(settings.root, found.base_check)
    queue = tuple(_merged_in_turn(settings_for(settings, work), heads.base, ready))
    return replace(view, queue=queue, base_is_red=bool(base and base.is_red))


def _passed(scene: Scene, work: Work, trial: Trial) -> tuple[str, ...]:
    job = job_of(scene, work, trial)
    return trial.tasks if job and job.status == "passed" else ()


def _has_trouble(view: View, step: steps.Step) -> bool:
    """A step that keeps failing is tried for each task alone, since one of them may be the cause."""
    failure = lasting_failure(view, step)
    return failure is not None and failure.count > 1


def _approved_at(view: View) -> float:
    assert view.work
    case = gate.standing_approval(view)
    return max([(case and modified_at(case.path)) or 0, *(each.ended_at or 0 for each in view.work.assignments)])


def _if_ready(scene: Scene, work: Work, base: str, locks: ExitStack) -> _Ready | None:
    """Lock another task that can land too. Whatever is wrong with it shows when its own turn comes."""
    settings, task = scene.settings, work.task
    if not (work.finished and work.branch) or work.shipment.merged or work.shipment.pull:
        return None
    with ExitStack() as lock, suppress(OverseerError, OSError):
        lock.enter_context(hold_work(settings.root, task, _LOCK_SECONDS))
        view, step = _due(scene, task)
        if isinstance(step, steps.Inspect) and view.work and view.heads:
            inspect(settings_for(settings, work), view.work, view.heads.head, view.heads.base)
            view, step = _due(scene, task)
        is_held = (view.part and view.part.order.waits) or view.obstacle or not (view.heads and view.heads.base == base)
        if isinstance(step, steps.BeginTrial | steps.Merge) and not (is_held or _has_trouble(view, step)):
            locks.enter_context(lock.pop_all())
            return view, step
    return None


def _due(scene: Scene, task: str) -> tuple[View, steps.Step | None]:
    view = look(scene, task, load_work(scene.root, task), holding=True)
    decision = (decide if view.handover else course)(
        replace(view, short_of_memory=""), scene.settings.config, time.time()
    )
    return view, decision.step if isinstance(decision, Do) else None


def _merged_in_turn(settings: Settings, base: str, ready: Sequence[_Ready]) -> Iterator[Queued]:
    """One that conflicts with those ahead is left out. It goes back to a worker once they have landed."""
    root, config, commit = settings.root, settings.config, base
    for view, step in ready:
        assert view.work and view.heads and view.notes.inspection
        head, result = view.heads.head, merges.merged(root, commit, view.heads.head)
        is_first = commit == base
        if not result.tree or (not is_first and result.tree == result.base_tree):
            continue
        parents = (commit,) if config.ship.method == "squash" else (commit, head)
        commit = head if result.has_base and len(parents) > 1 else merges.draft_commit(root, result.tree, *parents)
        check = check_name(config.work, result.tree)
        queued = Queued(view, step.name, result.tree, commit, check, check_job(root, view.work, check))
        if not check:
            yield replace(queued, result="green")
        elif queued.job and queued.job.status == "passed":
            ours, theirs = (load_result(root, each) for each in (check, view.notes.inspection.base_check))
            has_fewer_tests = not is_first and ours and theirs and any(of_counts(ours.tests, theirs.tests))
            yield replace(queued, result="red" if has_fewer_tests else "green")
        else:
            yield replace(queued, result="red" if queued.job and queued.job.status == "failed" else "unknown")
