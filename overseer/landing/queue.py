"""The merge queue's steps: verify a task's merge with its base, and land exactly that. The caller holds the work."""

import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

from lab import jobs, state
from lab.errors import OverseerError
from lab.forges.model import Details
from lab.lifecycle import gate, steps
from lab.lifecycle.look import look
from lab.lifecycle.scene import Scene
from lab.lifecycle.turns import job_of
from lab.lifecycle.view import Queued, View
from lab.roots import make_state_dir
from lab.settings import Settings
from lab.system.files import locked
from lab.work import Work, save_work
from lab.work.flags import Inspection
from lab.work.half_checkouts import MOVE_BASE
from lab.work.notes import Trial, add_flags, answer_of, change_notes, load_notes
from lab.work.shipment import Merge
from observe.routine import seen_of_pull
from overseer.landing import Outdated, forge_steps, local, note
from overseer.landing.approval import close_cases
from overseer.landing.forge import read_pull, target_of
from overseer.landing.pushing import recovered
from overseer.work.base import fetch_branch
from overseer.work.failures import note_failure
from overseer.work.inspecting import inspect
from overseer.work.strays import ungated
from overseer.work.verifying import start_verify


def hold_queue(root: Path) -> AbstractContextManager[None]:
    """The lock to hold from looking at the base until a merge into it has begun its trial, or has landed."""
    return locked(make_state_dir(root) / "merge.lock", timeout=900)


def look_afresh(settings: Settings, work: Work, dry_run: bool = False) -> View:
    """Read a view for the gate, with the forge asked and the base fetched. The autopilot keeps the forge's answer."""
    root, scene, target = settings.root, Scene(settings), target_of(settings, work)
    details = None
    if target:
        seen = seen_of_pull(root, work)  # First, so that a change during the read is not taken for known.
        work, id = recovered(work, target)
        if id:
            details = read_pull(settings, work, target, id)
        else:
            fetch_branch(root, str(work.base), target.base)
        if details and not dry_run:
            forge_steps.confirm_queue(root, work, details)
        notes, now = load_notes(root, work.task), time.time()
        if details and scene.handover(work.task) and not dry_run:
            refusal = notes.refusal if notes.refusal and now < notes.refusal.until else None
            change_notes(root, work.task, forge=answer_of(details, seen, notes.forge, now), refusal=refusal)
    else:
        for each in scene.works.values():  # A move may have outlived the command that began it.
            if each.shipment.merge and not each.shipment.merged:
                jobs.settled(root, each.key, MOVE_BASE)
    return look(scene, work.task, work, forge=details or "it has no pull request", holding=True, gate=True)


def inspect_head(settings: Settings, view: View) -> tuple[Work, Inspection]:
    assert view.work and view.heads
    return inspect(settings, view.work, view.heads.head, view.heads.base)


def verify_head(settings: Settings, view: View, again: bool) -> jobs.Job:
    return start_verify(settings, *inspect_head(settings, view), again)


def begin_trial(settings: Settings, view: View, step: steps.BeginTrial) -> jobs.Job:
    """Take the turn, and run `verify` on the front of the queue, merged into the base as that is now."""
    root, scene, batch = settings.root, Scene(settings), view.queue[: step.count]
    views = [each.view for each in batch] or [view]
    work, found = inspect_head(settings, views[-1])
    if batch:
        found = replace(found, tree=batch[-1].tree, check=batch[-1].check)
    tasks, now = tuple(each.task for each in views), time.time()
    with state.transaction(root):
        for each in views:
            assert each.heads
            wasted = 0 if step.again else _wasted_turns(scene, each)
            trial = Trial(each.heads.head, found.base, "", found.check, tasks, now, wasted)
            change_notes(root, each.task, trial=trial)
    return start_verify(settings, work, found, commit=batch[-1].commit if len(batch) > 1 else "")


def _wasted_turns(scene: Scene, view: View) -> int:
    assert view.work and view.heads
    last, renewed_at = view.notes.trial, view.handover.renewed_at if view.handover else 0
    if not last or last.head != view.heads.head or last.at < renewed_at:
        return 0
    job = job_of(scene, view.work, last)
    return last.wasted + bool(job and job.status == "passed" and last.base != view.heads.base)


def land(settings: Settings, view: View, step: steps.Merge) -> Work:
    """Merge a pull request, or the front of the queue. The caller holds the queue, and took the view under it."""
    work, heads = view.work, view.heads
    assert work and heads
    if isinstance(view.forge, Details):
        merge = forge_steps.land(settings, view, view.forge, Merge(heads.head, gate.conditions(view, settings.config)))
        return record_merge(settings, work, merge) if merge else work
    root, base, batch = settings.root, heads.base or local.base_tip(settings.root, work), view.queue[: step.count]
    if not batch:
        raise OverseerError(heads.error or f"it cannot be merged into {work.base}", "Run this again")
    intents = list(_intents(settings, base, batch))
    with state.transaction(root):
        works = [note(root, each, merge=intent) for each, intent in intents]
    try:
        local.move_base(settings, works[0], str(intents[-1][1].commit))
    except OverseerError as error:
        for each in works:
            note(root, each, merge=None)
        if local.base_tip(root, work) != base:
            raise Outdated(f"{work.base} has just moved") from error
        for other in (each for each in batch if each.view.task != view.task):  # So that they try again together.
            note_failure(settings, other.view.task, other.step, other.view.subject, error)
        raise
    landed = [record_merge(settings, each, intent) for each, (_, intent) in zip(works, intents, strict=True)]
    return next((each for each in landed if each.task == work.task), work)


def _intents(settings: Settings, base: str, batch: Sequence[Queued]) -> Iterator[tuple[Work, Merge]]:
    """Make the commits that are to land, each with the tree that the queue has worked out."""
    commits = [base]
    for each in batch:
        assert each.view.work and each.view.heads
        commits.append(local.merged_commit(settings, each.view.work, each.view.heads.head, commits[-1], each.tree))
    for each, commit in zip(batch, commits[1:], strict=True):
        assert each.view.work and each.view.heads
        conditions = gate.conditions(replace(each.view, trial=batch[-1].job), settings.config)
        tip = commits[-1] if commit != commits[-1] else None
        yield each.view.work, Merge(each.view.heads.head, conditions, commit=commit, batch_tip=tip)


def record_landed(settings: Settings, view: View) -> Work:
    """Record a merge that the view found. Someone else's is kept with the gate as it stood."""
    assert view.work and view.heads and view.heads.landed
    merge = view.heads.landed
    if merge.by_hand:
        merge = replace(merge, conditions=gate.conditions(view, settings.config))
        if not (isinstance(view.forge, Details) and view.forge.pull.state == "merged"):
            add_flags(settings.root, view.task, ungated(str(view.work.base)))
    return record_merge(settings, view.work, merge)


def record_merge(settings: Settings, work: Work, merge: Merge) -> Work:
    launched = tuple(each for each in work.assignments if each.state != "planned" or each.reserved_at)
    shipment = replace(work.shipment, merge=replace(merge, at=time.time()))
    work = save_work(settings.root, replace(work, assignments=launched, shipment=shipment))
    change_notes(settings.root, work.task, enqueued=None, refusal=None)
    close_cases(settings.root, work)
    return work
